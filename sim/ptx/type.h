// PTX's scalar and packed types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilepp::sim {

struct Type {
  enum Kind : uint8_t {
    predicate,
    untyped,
    unsigned_integer,
    signed_integer,
    f64,
    f32,
    tf32,
    f16,
    bf16,
    e4m3,
    e5m2,
    e2m1,
    ue8m0,
    ue4m3
  };

  Kind kind = untyped;
  uint8_t bits = 32;  // of one element
  uint8_t count = 1;  // 2 in packed types such as f16x2

  bool operator==(const Type&) const = default;
  bool is_floating() const { return kind >= f64; }
  bool is_signed() const { return kind == signed_integer; }
  unsigned bytes() const { return bits * count / 8; }
  uint64_t mask() const { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; }
  uint64_t top_bit() const { return mask() ^ (mask() >> 1); }
};

inline constexpr Type kU32{Type::unsigned_integer, 32};
inline constexpr Type kU64{Type::unsigned_integer, 64};

// `name` has no leading dot.
std::optional<Type> find_type(std::string_view name);

// Widens the low bits of a register to the 64-bit value that they mean in an integer type.
class Extend {
 public:
  explicit Extend(Type type) : mask_(type.mask()), sign_(type.is_signed() ? type.top_bit() : 0) {}
  uint64_t operator()(uint64_t value) const { return rank(value) - sign_; }
  // An unsigned number that orders as the value does.
  uint64_t rank(uint64_t value) const { return (value & mask_) ^ sign_; }

 private:
  uint64_t mask_;
  uint64_t sign_;
};

}  // namespace tilepp::sim
