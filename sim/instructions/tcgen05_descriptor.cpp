#include "sim/instructions/tcgen05_descriptor.h"

#include "sim/fault.h"

namespace tilepp::sim {
namespace {

std::optional<Type> operand_type_of(MmaKind kind, uint32_t code) {
  constexpr std::string_view kByKind[][8] = {{"f16", "bf16"},
                                             {"", "", "tf32"},
                                             {"e4m3", "e5m2", "", "", "", "e2m1"},
                                             {"u8", "s8"},
                                             {"e4m3", "e5m2", "", "", "", "e2m1"},
                                             {"", "e2m1"},
                                             {"", "e2m1"}};
  return find_type(kByKind[static_cast<int>(kind)][code]);
}

// What N must be a multiple of.
uint32_t column_step(const MmaDescriptor& form, MmaKind kind, uint32_t cta_group) {
  const bool is_wide =
      (kind == MmaKind::i8 && (form.columns > 32 || cta_group == 2)) || (form.b.is_transposed && form.b.type.bits <= 8);
  return (is_wide ? 16 : 8) * cta_group;
}

}  // namespace

MmaDescriptor::MmaDescriptor(uint32_t bits, MmaKind kind, uint32_t cta_group, uint32_t scales)
    : rows((bits >> 24) % 32 * 16),
      columns((bits >> 17) % 64 * 8),
      negates((bits >> 13 ^ bits >> 14) % 2 != 0),
      saturates((bits >> 3) % 2 != 0) {
  const auto require = [&](bool condition, std::string_view rule) {
    if (!condition)
      fail(FaultKind::illegal_instruction, "the instruction descriptor {:#010x} is invalid: {}", bits, rule);
  };
  const auto operand = [&](int type_bit, int transpose_bit, int scale_bit) {
    const std::optional<Type> type = operand_type_of(kind, (bits >> type_bit) % 8);
    require(type.has_value(), "an operand's type is not one of this .kind, or has 6 bits, which the simulator lacks");
    const Operand result{type.value_or(kU32), (bits >> transpose_bit) % 2 != 0,
                         scales == 0 ? 0 : (bits >> scale_bit) % 4};
    require(!result.is_transposed || kind < MmaKind::mxf4, "the mxf4 kinds take only K-major operands");
    require(scales == 0 || result.first_scale % scales == 0, "a row's scales must start at a multiple of their number");
    return result;
  };
  require((bits >> 2) % 2 == 0 && (scales == 0 || bits >> 31 == 0), "the simulator has neither sparsity nor K = 96");
  a = operand(7, 15, 29);
  b = operand(10, 16, 4);
  is_padded = kind == MmaKind::f8f6f4 || kind == MmaKind::mxf8f6f4;
  depth = is_padded ? 32 : 256 / a.type.bits;
  require(rows == 128 * cta_group || (rows == 64 * cta_group && (scales == 0 || cta_group == 2)),
          "M must be 64 or 128 for each block, and with scales at least 128 in all");
  require(columns >= 8 && columns <= 256 && columns % column_step(*this, kind, cta_group) == 0,
          "N must be at most 256, and a multiple of 8 for each block, or of 16 for i8 and an MN-major B of 8 bits");
  if (scales != 0) {
    scale_type = {(bits >> 23) % 2 != 0 ? Type::ue8m0 : Type::ue4m3, 8};
    require(scale_type.kind == Type::ue8m0 || scales == 4, "ue4m3 scales are for groups of 16");
    return;
  }
  const uint32_t d_code = (bits >> 4) % 4;
  const bool may_be_half = kind == MmaKind::f8f6f4 || (a.type.kind == Type::f16 && b.type.kind == Type::f16);
  require(kind == MmaKind::i8 ? d_code == 2 : d_code == 1 || (d_code == 0 && may_be_half),
          "the accumulator's type does not suit the operands'");
  require(kind != MmaKind::i8 || (bits >> 13) % 4 == 0, "integers cannot be negated");
  if (d_code != 1) d_type = d_code == 0 ? Type{Type::f16, 16} : Type{Type::signed_integer, 32};
}

}  // namespace tilepp::sim
