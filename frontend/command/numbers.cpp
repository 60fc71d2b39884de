#include "frontend/command/numbers.h"

#include <charconv>

namespace tilepp::frontend {
namespace {

/// Holds every 64-bit integer and every double exactly.
long double exact(ir::Scalar value) {
  if (is_float(value.dtype)) return value.to_double();
  return value.dtype == u64 ? static_cast<long double>(value.bits) : static_cast<long double>(value.integer());
}

template <class Number>
std::optional<ir::Scalar> parse_as(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return ir::Scalar::read(&number, type_of<Number>);
}

}  // namespace

std::optional<ir::Scalar> fit(ir::Scalar value, DType dtype) {
  const ir::Scalar converted = ir::convert(value, dtype);
  if (is_float(dtype) || exact(converted) == exact(value)) return converted;
  return std::nullopt;
}

std::optional<ir::Scalar> parse_number(std::string_view text) {
  if (text == "true" || text == "false") return ir::Scalar::from_integer(text == "true", boolean);
  if (text.starts_with('+')) text.remove_prefix(1);
  if (auto number = parse_as<int64_t>(text)) return number;
  if (auto number = parse_as<uint64_t>(text)) return number;
  return parse_as<double>(text);
}

}  // namespace tilepp::frontend
