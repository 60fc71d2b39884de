// sm_120's mma.sync with a .kind: 8-bit and 4-bit floats, with or without block scales. The fragments are those of
// any product that is 32 bytes deep (see matrix.h). An e2m1 is bits 2 to 5 of a byte if K is 32. If K is 64 a byte has
// two, the first in its low half.
//
// Each scale operand is a register and {byte, thread}. A row's scales are neighbouring bytes from `byte`, in the
// register of one lane:
//
//   row m of A     lane m % 8 * 4 + thread * 2 + m / 8
//   column n of B  lane n * 4 + thread
#include <algorithm>

#include "sim/instructions/float_format.h"
#include "sim/instructions/matrix.h"
#include "sim/instructions/symbols.h"
#include "sim/machine/warp.h"

namespace tilepp::sim {
namespace {

class ScaledMma {
 public:
  ScaledMma(Decoder& decoder, int kind) : depth_(kind <= kMxf8f6f4 ? 32 : 64) {
    if (decoder.symbols().kernel().target_version < 120) Decoder::reject("this .kind needs sm_120a or sm_121a");
    decoder.require_one({depth_ == 32 ? "m16n8k32" : "m16n8k64"});
    if (kind != kUnscaled) scales_ = decode_scale_count(decoder, depth_, kind == kMxf4nvf4);
    decoder.require_one({"f32"});
    a_type_ = operand_type(decoder);
    b_type_ = operand_type(decoder);
    decoder.require_one({"f32"});
    d_ = decoder.destinations(kU32, 4);
    a_ = decoder.sources(kU32, 4);
    b_ = decoder.sources(kU32, 2);
    c_ = decoder.sources({Type::f32, 32}, 4);
    if (scales_ == 0) return;
    scale_type_ = decoder.type();
    if (scale_type_.kind != Type::ue8m0 && (scale_type_.kind != Type::ue4m3 || scales_ != 4))
      Decoder::reject("scales are ue8m0, or for groups of 16 also ue4m3");
    for (ScaleOperand* operand : {&a_scales_, &b_scales_}) {
      operand->data = decoder.sources(kU32, 1).front();
      operand->selectors = decoder.sources({Type::unsigned_integer, 16}, 2);
    }
  }

  void operator()(Warp& warp, Mask mask) const {
    if (!warp.gather_full_warp(mask)) return;
    warp.counters().tensor_flops += uint64_t{2} * kWarpRows * 8 * depth_;
    std::array<Line, kWarpRows> rows;
    std::array<Line, 8> columns;
    for (int m = 0; m < kWarpRows; ++m) {
      rows[m] = read_line(warp, a_type_, a_[m / 8], a_[2 + m / 8], m % 8);
      if (scales_ != 0) read_scales(warp, a_scales_, m % 8 * 4 + m / 8, 2, rows[m]);
    }
    for (int n = 0; n < 8; ++n) {
      columns[n] = read_line(warp, b_type_, b_[0], b_[1], n);
      if (scales_ != 0) read_scales(warp, b_scales_, n * 4, 1, columns[n]);
    }
    std::array<Lanes, 4> results;
    for (int i = 0; i < 4; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const float product = dot(rows[i / 2 * 8 + lane / 4], columns[lane % 4 * 2 + i % 2]);
        results[i][lane] = bits_of(as_float(warp.read(c_[i])[lane]) + product);
      }
    }
    for (int i = 0; i < 4; ++i) warp.lanes(d_[i]) = results[i];
  }

 private:
  enum Kind { kUnscaled, kMxf8f6f4, kMxf4, kMxf4nvf4 };
  // A row of A or a column of B.
  struct Line {
    std::array<float, 64> values;
    std::array<float, 4> scales{1};
  };
  struct ScaleOperand {
    Register data;
    std::vector<Register> selectors;
  };

  Type operand_type(Decoder& decoder) const {
    const Type type = decoder.type();
    const bool is_float8 = type.kind == Type::e4m3 || type.kind == Type::e5m2;
    if (type.count != 1 || (type.kind != Type::e2m1 && !(is_float8 && depth_ == 32)))
      Decoder::reject("the simulator takes e2m1 here, and if K is 32 also e4m3 and e5m2");
    return {type.kind, static_cast<uint8_t>(256 / depth_)};
  }

  static Line read_line(const Warp& warp, Type type, Register first_half, Register second_half, int quad) {
    std::array<uint32_t, 8> words{};
    for (int word = 0; word < 8; ++word)
      words[word] = warp.read(word < 4 ? first_half : second_half)[quad * 4 + word % 4];
    Line line;
    MatrixProduct::decode(type, reinterpret_cast<const std::byte*>(words.data()), sizeof words, line.values.data(), 1);
    return line;
  }

  void read_scales(const Warp& warp, const ScaleOperand& operand, int first_lane, int lanes_per_thread,
                   Line& line) const {
    const uint32_t byte = static_cast<uint16_t>(warp.read(operand.selectors[0])[0]);
    const int thread = static_cast<uint16_t>(warp.read(operand.selectors[1])[0]);
    if (byte >= 4 || byte % scales_ != 0 || thread * lanes_per_thread >= 4) {
      fail(FaultKind::illegal_instruction,
           "{} selects scales with byte {} and thread {}, which do not suit {} in a row", warp.describe(), byte, thread,
           scales_);
    }
    const uint64_t word = warp.read(operand.data)[first_lane + thread * lanes_per_thread];
    MatrixProduct::decode(scale_type_, reinterpret_cast<const std::byte*>(&word) + byte, static_cast<int>(scales_),
                          line.scales.data(), 1);
  }

  float dot(const Line& row, const Line& column) const {
    const uint32_t groups = std::max(scales_, 1U);
    float sum = 0;
    for (uint32_t group = 0, k = 0; group < groups; ++group) {
      float part = 0;
      for (const uint32_t end = k + depth_ / groups; k < end; ++k) part += row.values[k] * column.values[k];
      sum += static_cast<float>(double{part} * row.scales[group] * column.scales[group]);
    }
    return sum;
  }

  uint32_t depth_;
  uint32_t scales_ = 0;  // in each row
  Type a_type_;
  Type b_type_;
  Type scale_type_;
  std::vector<Register> d_;
  std::vector<Register> a_;
  std::vector<Register> b_;
  std::vector<Register> c_;
  ScaleOperand a_scales_;
  ScaleOperand b_scales_;
};

}  // namespace

uint32_t decode_scale_count(Decoder& decoder, uint32_t depth, bool has_groups_of_16) {
  decoder.require_one({"block_scale"});
  const int named = decoder.take_one({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block32", "block16"});
  if (named < 0 && has_groups_of_16) Decoder::reject(".kind::mxf4nvf4 must name the size of its groups");
  const uint32_t count = named < 0 || named == 3 ? depth / 32 : named == 4 ? depth / 16 : 1U << named;
  if (count != depth / 32 && !(has_groups_of_16 && count == depth / 16))
    Decoder::reject("this .kind has no groups of that size");
  return count;
}

std::optional<Action> decode_mma_with_kind(Decoder& decoder) {
  const int kind = decoder.take_one({"kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  return kind < 0 ? std::nullopt : std::optional<Action>(ScaledMma(decoder, kind));
}

}  // namespace tilepp::sim
