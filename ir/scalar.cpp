#include "ir/scalar.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/fail.h"
#include "ir/float_format.h"

namespace tilepp::ir {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are read and written as the GPU lays them out");

constexpr double infinity = std::numeric_limits<double>::infinity();

uint64_t mask_of(DType dtype) { return ~uint64_t{0} >> (64 - width_in_bits(dtype)); }
uint64_t top_bit_of(DType dtype) { return uint64_t{1} << (width_in_bits(dtype) - 1); }

/// The value whose pattern is the low bits of `bits`.
Scalar wrap(uint64_t bits, DType dtype) {
  bits &= mask_of(dtype);
  if (dtype == boolean) return {dtype, bits != 0};
  if (is_signed_integer(dtype) && (bits & top_bit_of(dtype))) bits |= ~mask_of(dtype);
  return {dtype, bits};
}

Scalar scalar_of(float value) { return {f32, std::bit_cast<uint32_t>(value)}; }
Scalar scalar_of(double value) { return {f64, std::bit_cast<uint64_t>(value)}; }

float float_of(Scalar value) {
  if (value.dtype == f32) return std::bit_cast<float>(static_cast<uint32_t>(value.bits));
  return static_cast<float>(decode_narrow(value.bits, value.dtype));
}

bool is_negative(Scalar value) { return is_signed_integer(value.dtype) && value.integer() < 0; }
uint64_t magnitude_of(Scalar value) { return is_negative(value) ? -value.bits : value.bits; }

template <class Float>
Float rounded(Scalar integer) {
  return is_negative(integer) ? static_cast<Float>(integer.integer()) : static_cast<Float>(integer.bits);
}

Scalar convert_integer(Scalar value, DType to) {
  if (to == boolean) return {to, value.bits != 0};
  if (to == f32) return scalar_of(rounded<float>(value));
  if (to == f64) return scalar_of(rounded<double>(value));
  if (is_float(to)) return {to, encode_narrow(is_negative(value), magnitude_of(value), to)};
  return wrap(value.bits, to);
}

Scalar saturate(double value, DType to) {
  if (std::isnan(value)) return {to, 0};
  // A highest value that a double cannot hold rounds up, to the first value out of range.
  if (value >= Scalar::highest(to).to_double()) return Scalar::highest(to);
  if (value <= Scalar::lowest(to).to_double()) return Scalar::lowest(to);
  return {to, value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value)};
}

template <class Number>
bool compare(Op op, Number a, Number b) {
  return op == Op::eq ? a == b : op == Op::ne ? a != b : op == Op::lt ? a < b : a <= b;
}

bool compare_scalars(Op op, Scalar a, Scalar b) {
  if (is_float(a.dtype)) return compare(op, a.to_double(), b.to_double());
  return is_signed_integer(a.dtype) ? compare(op, a.integer(), b.integer()) : compare(op, a.bits, b.bits);
}

Scalar extremum(Op op, Scalar a, Scalar b) {
  bool less = compare_scalars(Op::lt, a, b);
  if (is_float(a.dtype)) {
    const double x = a.to_double();
    const double y = b.to_double();
    if (std::isnan(x)) return a;
    if (std::isnan(y)) return b;
    if (x == y) less = std::signbit(x);
  }
  return less == (op == Op::min) ? a : b;
}

/// Works on magnitudes, so that nothing overflows.
uint64_t divide(Op op, Scalar a, Scalar b) {
  const bool negative = is_negative(a) != is_negative(b);
  const uint64_t whole = magnitude_of(a) / magnitude_of(b);
  const uint64_t quotient = negative ? -whole : whole;
  const uint64_t remainder = a.bits - quotient * b.bits;
  switch (op) {
    case Op::div: return quotient;
    case Op::mod: return remainder;
    case Op::floordiv: return quotient - (remainder != 0 && negative);
    case Op::floormod: return remainder != 0 && negative ? remainder + b.bits : remainder;
    default: return quotient + (remainder != 0 && !negative);
  }
}

uint64_t high_product(Scalar a, Scalar b) {
  __extension__ using Wide = __int128;
  __extension__ using UnsignedWide = unsigned __int128;
  const auto widened = [](Scalar value) { return is_negative(value) ? Wide{value.integer()} : Wide{value.bits}; };
  return static_cast<uint64_t>(static_cast<UnsignedWide>(widened(a)) * widened(b) >> width_in_bits(a.dtype));
}

uint64_t dot_of_bytes(Scalar a, Scalar b) {
  const DType byte = integer_type(1, is_signed_integer(a.dtype));
  uint64_t sum = 0;
  for (const int shift : {0, 8, 16, 24}) sum += wrap(a.bits >> shift, byte).bits * wrap(b.bits >> shift, byte).bits;
  return sum;
}

std::optional<uint64_t> integer_operation(Op op, Scalar a, Scalar b, Scalar c) {
  switch (op) {
    case Op::neg: return -a.bits;
    case Op::abs: return magnitude_of(a);
    case Op::add: return a.bits + b.bits;
    case Op::sub: return a.bits - b.bits;
    case Op::mul: return a.bits * b.bits;
    case Op::div:
    case Op::mod:
    case Op::floordiv:
    case Op::floormod:
    case Op::ceildiv: return b.bits == 0 ? std::nullopt : std::optional(divide(op, a, b));
    case Op::ceil_log2: return is_negative(a) || a.bits == 0 ? 0 : std::bit_width(a.bits - 1);
    case Op::popcount: return std::popcount(a.bits & mask_of(a.dtype));
    case Op::clz: return width_in_bits(a.dtype) - std::bit_width(a.bits & mask_of(a.dtype));
    case Op::mulhi: return high_product(a, b);
    case Op::dp4a: return dot_of_bytes(a, b) + c.bits;
    case Op::bit_not: return ~a.bits;
    case Op::logical_not: return a.bits ^ 1;
    case Op::bit_and:
    case Op::logical_and: return a.bits & b.bits;
    case Op::bit_or:
    case Op::logical_or: return a.bits | b.bits;
    case Op::bit_xor: return a.bits ^ b.bits;
    case Op::shl:
    case Op::shr:
      if (b.bits >= static_cast<uint64_t>(width_in_bits(a.dtype))) return std::nullopt;
      if (op == Op::shl) return a.bits << b.bits;
      return is_negative(a) ? ~(~a.bits >> b.bits) : a.bits >> b.bits;
    default: throw InternalError(fmt::format("{} does not take {}", info(op).name, name_of(a.dtype)));
  }
}

template <class Float>
Float float_operation(Op op, Float a, Float b, Float c) {
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return std::abs(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::exp: return std::exp(a);
    case Op::exp2: return std::exp2(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log2: return std::log2(a);
    case Op::log10: return std::log10(a);
    case Op::log1p: return std::log1p(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::cbrt: return std::cbrt(a);
    case Op::erf: return std::erf(a);
    case Op::erfc: return std::erfc(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return std::tanh(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::round: return std::round(a);
    case Op::rint: return std::rint(a);
    case Op::pow: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::hypot: return std::hypot(a, b);
    case Op::fmod: return std::fmod(a, b);
    case Op::copysign: return std::copysign(a, b);
    case Op::fma: return std::fma(a, b, c);
    default: throw InternalError(fmt::format("{} does not take floats", info(op).name));
  }
}

}  // namespace

Scalar Scalar::from_integer(int64_t value, DType dtype) {
  return convert_integer({i64, static_cast<uint64_t>(value)}, dtype);
}

Scalar Scalar::from_double(double value, DType dtype) {
  if (dtype == f64) return scalar_of(value);
  if (dtype == f32) return scalar_of(static_cast<float>(value));
  if (dtype == boolean) return {dtype, value != 0};
  return is_float(dtype) ? Scalar{dtype, encode_narrow(value, dtype)} : saturate(value, dtype);
}

Scalar Scalar::read(const void* memory, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, memory, size_of(dtype));
  return wrap(bits, dtype);
}

Scalar Scalar::read_at(const void* array, size_t position, DType dtype) {
  const auto* bytes = static_cast<const uint8_t*>(array);
  if (is_packed(dtype)) return wrap(bytes[position / 2] >> position % 2 * 4, dtype);
  return read(bytes + position * size_of(dtype), dtype);
}

Scalar Scalar::lowest(DType dtype) {
  if (dtype == f8e8m0) return {dtype, 0};
  if (is_float(dtype)) return {dtype, highest(dtype).bits | top_bit_of(dtype)};
  return wrap(is_signed_integer(dtype) ? top_bit_of(dtype) : 0, dtype);
}

Scalar Scalar::highest(DType dtype) {
  if (is_narrow_float(dtype)) return {dtype, highest_narrow(dtype)};
  if (is_float(dtype)) return from_double(infinity, dtype);
  return wrap(mask_of(dtype) >> is_signed_integer(dtype), dtype);
}

double Scalar::to_double() const {
  if (dtype == f64) return std::bit_cast<double>(bits);
  return is_float(dtype) ? float_of(*this) : rounded<double>(*this);
}

void Scalar::write(void* memory) const { std::memcpy(memory, &bits, size_of(dtype)); }

void Scalar::write_at(void* array, size_t position) const {
  auto* bytes = static_cast<uint8_t*>(array);
  if (!is_packed(dtype)) return write(bytes + position * size_of(dtype));
  const size_t shift = position % 2 * 4;
  bytes[position / 2] = static_cast<uint8_t>((bytes[position / 2] & (0xF0 >> shift)) | (bits & 0xF) << shift);
}

Scalar convert(Scalar value, DType to) {
  if (value.dtype == to) return value;
  return is_float(value.dtype) ? Scalar::from_double(value.to_double(), to) : convert_integer(value, to);
}

std::optional<Scalar> evaluate(Op op, DType result, std::span<const Scalar> operands) {
  const Scalar a = operands.front();
  const Scalar b = operands[operands.size() > 1];
  const Scalar c = operands.back();
  switch (info(op).signature) {
    case Signature::conversion: return op == Op::cast ? convert(a, result) : wrap(a.bits, result);
    case Signature::conditional: return a.bits ? b : c;
    case Signature::comparison: return Scalar{boolean, compare_scalars(op, a, b)};
    case Signature::ordering: return extremum(op, a, b);
    default: break;
  }
  if (result == f64) return scalar_of(float_operation(op, a.to_double(), b.to_double(), c.to_double()));
  if (is_float(result)) return convert(scalar_of(float_operation(op, float_of(a), float_of(b), float_of(c))), result);
  const auto bits = integer_operation(op, a, b, c);
  return bits ? std::optional(wrap(*bits, result)) : std::nullopt;
}

std::string to_string(Scalar value) {
  if (value.dtype == boolean) return value.bits ? "true" : "false";
  if (is_integer(value.dtype)) return is_negative(value) ? std::to_string(value.integer()) : std::to_string(value.bits);
  const double number = value.to_double();
  if (std::isnan(number)) return "nan";
  if (value.dtype == f32 || is_storage_only(value.dtype)) return fmt::format("{}", float_of(value));
  // Whole numbers are spelled out, as they are for f32.
  if (value.dtype == f64 || (number == std::trunc(number) && std::abs(number) < 1e5)) return fmt::format("{}", number);
  for (int digits = 1;; ++digits) {
    std::string text = fmt::format("{:.{}g}", number, digits);
    if (std::isinf(number) || Scalar::from_double(std::strtod(text.c_str(), nullptr), value.dtype) == value)
      return text;
  }
}

}  // namespace tilepp::ir
