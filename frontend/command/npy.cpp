#include "frontend/command/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "frontend/command/numbers.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

static_assert(std::endian::native == std::endian::little, "CUDA hosts are little-endian");

constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  DType dtype = f64;
  int item_size = 0;  ///< Above the dtype's size for `longdouble`, which is read as f64.
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

/// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  HeaderParser(std::string_view text, std::string_view name) : rest_(text), name_(name) {}

  Header parse() {
    unsigned seen = 0;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        seen |= 1;
        parse_dtype();
      } else if (key == "fortran_order") {
        seen |= 2;
        header_.fortran_order = accept("True");
        if (!header_.fortran_order) expect("False");
      } else if (key == "shape") {
        seen |= 4;
        parse_shape();
      } else {
        damaged("descr, fortran_order or shape");
      }
      accept(",");
    }
    if (seen != 7) damaged("descr, fortran_order and shape");
    return header_;
  }

 private:
  [[noreturn]] void damaged(std::string_view wanted) const {
    fail({}, "{} has a damaged header: expected {}; save it again with numpy.save", name_, wanted);
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(fmt::format("'{}'", token));
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) damaged("a quoted string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void parse_shape() {
    header_.shape.clear();
    expect("(");
    while (!accept(")")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), extent);
      if (error != std::errc() || extent < 0) damaged("an extent");
      rest_.remove_prefix(end - rest_.begin());
      header_.shape.push_back(extent);
      accept("L");  // Python 2 marked its long integers.
      accept(",");
    }
  }

  [[noreturn]] void unsuitable(std::string_view contents) const {
    fail({}, "{} holds {}; save an array of integers, floats or booleans", name_, contents);
  }

  void parse_dtype() {
    if (accept("[")) unsuitable("records (a structured dtype)");
    std::string_view code = quoted();
    header_.big_endian = code.starts_with('>');
    code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
    if (code.empty()) damaged("a dtype");
    int& size = header_.item_size;
    std::from_chars(code.begin() + 1, code.end(), size);
    const bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
    const char kind = code[0];
    if (kind == 'b' && size == 1) {
      header_.dtype = boolean;
    } else if ((kind == 'i' || kind == 'u') && is_word) {
      header_.dtype = integer_type(size, kind == 'i');
    } else if (kind == 'f' && ((is_word && size > 1) || size == sizeof(long double))) {
      header_.dtype = size == 2 ? f16 : size == 4 ? f32 : f64;
    } else {
      unsuitable(describe(code));
    }
  }

  static std::string describe(std::string_view code) {
    switch (code[0]) {
      case 'c': return "complex numbers";
      case 'O': return "Python objects";
      case 'S':
      case 'U': return "strings";
      case 'm':
      case 'M': return "dates or times";
      case 'V': return "raw bytes, as NumPy saves bf16 and f8 (use .astype('float32'))";
      default: return fmt::format("elements of the unknown dtype '{}'", code);
    }
  }

  std::string_view rest_;
  std::string_view name_;
  Header header_;
};

std::string_view take(std::string_view& file, size_t count, std::string_view name) {
  if (file.size() < count) fail({}, "{} is truncated: it ends inside its header", name);
  const std::string_view taken = file.substr(0, count);
  file.remove_prefix(count);
  return taken;
}

/// Leaves `file` at the first element.
Header read_header(std::string_view& file, std::string_view name) {
  if (file.empty()) fail({}, "{} is empty; save an array there with numpy.save", name);
  if (file.starts_with("PK")) fail({}, "{} is an .npz archive; save one array with numpy.save", name);
  if (!magic.starts_with(file.substr(0, magic.size())))
    fail({}, "{} is not an .npy file; save the array with numpy.save", name);
  const int version = static_cast<unsigned char>(take(file, magic.size() + 2, name)[magic.size()]);
  if (version < 1 || version > 3) fail({}, "{} has .npy format version {}; versions 1 to 3 are known", name, version);
  const std::string_view length_bytes = take(file, version == 1 ? 2 : 4, name);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return HeaderParser(take(file, length, name), name).parse();
}

size_t count_elements(const Header& header, size_t available, std::string_view name) {
  if (std::ranges::count(header.shape, 0) > 0) return 0;
  size_t bytes = header.item_size;
  for (const int64_t extent : header.shape)
    if (__builtin_mul_overflow(bytes, extent, &bytes))
      fail({}, "{} has a damaged header: its shape is too large", name);
  if (bytes > available)
    fail({}, "{} is truncated: shape ({}) needs {} bytes of data, and it has {}", name, fmt::join(header.shape, ", "),
         bytes, available);
  return bytes / header.item_size;
}

std::vector<int64_t> coordinates(size_t position, const std::vector<int64_t>& shape) {
  std::vector<int64_t> result(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) result[axis] = position % shape[axis];
  return result;
}

/// Where the file keeps the element at the row-major `position`.
size_t stored_position(size_t position, const Header& header) {
  if (!header.fortran_order) return position;
  size_t stored = 0;
  for (size_t axis = header.shape.size(); axis-- > 0; position /= header.shape[axis])
    stored = stored * header.shape[axis] + position % header.shape[axis];
  return stored;
}

ir::Scalar read_element(const char* stored, const Header& header) {
  char item[sizeof(long double)];
  std::memcpy(item, stored, header.item_size);
  if (header.big_endian) std::reverse(item, item + header.item_size);
  if (header.item_size == size_of(header.dtype)) return ir::Scalar::read(item, header.dtype);
  return ir::Scalar::from_double(static_cast<double>(std::bit_cast<long double>(item)), f64);
}

std::string dtype_code(DType dtype) {
  const char kind = dtype == boolean ? 'b' : is_float(dtype) ? 'f' : is_signed_integer(dtype) ? 'i' : 'u';
  return fmt::format("{}{}{}", size_of(dtype) == 1 ? '|' : '<', kind, size_of(dtype));
}

Array widened(const Array& array) {
  const DType wide = is_float(array.dtype) ? f32 : integer_type(1, is_signed_integer(array.dtype));
  const size_t count = std::accumulate(array.shape.begin(), array.shape.end(), size_t{1}, std::multiplies());
  Array result{wide, array.shape, std::string(count * size_of(wide), '\0')};
  for (size_t i = 0; i < count; ++i)
    ir::convert(ir::Scalar::read_at(array.bytes.data(), i, array.dtype), wide).write_at(result.bytes.data(), i);
  return result;
}

}  // namespace

Array parse_npy(std::string_view file, DType dtype, std::string_view name) {
  const Header header = read_header(file, name);
  const size_t count = count_elements(header, file.size(), name);
  const size_t bytes = (count * width_in_bits(dtype) + 7) / 8;
  if (header.dtype == dtype && header.item_size == size_of(dtype) && !header.big_endian && !header.fortran_order)
    return {dtype, header.shape, std::string(file.substr(0, bytes))};

  Array array{dtype, header.shape, std::string(bytes, '\0')};
  for (size_t i = 0; i < count; ++i) {
    const ir::Scalar value = read_element(&file[stored_position(i, header) * header.item_size], header);
    const std::optional<ir::Scalar> converted = fit(value, dtype);
    if (!converted)
      fail({}, "{} holds {} at [{}], which does not fit {}; change the data or the parameter's type", name,
           ir::to_string(value), fmt::join(coordinates(i, header.shape), ", "), name_of(dtype));
    converted->write_at(array.bytes.data(), i);
  }
  return array;
}

std::string format_npy(const Array& array) {
  if (is_packed(array.dtype) || (is_narrow_float(array.dtype) && array.dtype != f16)) return format_npy(widened(array));
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", dtype_code(array.dtype),
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  constexpr size_t alignment = 64, prefix = magic.size() + 4;
  header.append(alignment - 1 - (prefix + header.size()) % alignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(magic).append(version_and_length, sizeof(version_and_length)) + header + array.bytes;
}

}  // namespace tilepp::frontend
