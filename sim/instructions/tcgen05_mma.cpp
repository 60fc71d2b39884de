// tcgen05.mma, which one thread issues. Element (m, n) of D takes one cell, even if it is an f16:
//
//   M    blocks  block    lane                            column
//   128  1                m                               n
//   64   1                m / 16 * 32 + m % 16            n            the address may add 16 lanes
//   256  2       m / 128  m % 128                         n
//   128  2       m / 64   m % 64 + n / (N / 2) * 64       n % (N / 2)
//
// Each block of a pair has its own rows of A, and half of B in its shared memory: the even block the first N / 2.
//
// A in tensor memory has each row's 32 bytes in 8 columns, in every lane that has that row of D. Under f8f6f4 and
// mxf8f6f4, an e2m1 is there bits 2 to 5 of a byte; in shared memory, 16 of them are packed in a chunk's first half.
//
// Scales are bytes, with those of one row side by side in a cell. Each quarter of the lanes reads only its own copy:
// the scales of its block's row r, or of the n that it holds in D's column r, are at its lane r % 32 and column r / 32.
#include <algorithm>
#include <cstring>

#include "sim/instructions/float_format.h"
#include "sim/instructions/matrix.h"
#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/instructions/tcgen05.h"
#include "sim/instructions/tcgen05_descriptor.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

constexpr uint32_t kMaxMmaDepth = 64;
constexpr uint32_t kMaxMmaColumns = 256;
constexpr uint32_t kMaxRowScales = 4;

// An instruction's operands, with the values that one thread gave them.
struct MmaOperands {
  uint32_t cta_group = 1;
  uint32_t scales = 0;  // in each row
  TensorAddress d;
  std::optional<TensorAddress> a;
  uint64_t a_descriptor = 0;
  uint64_t b_descriptor = 0;
  TensorAddress a_scales;
  TensorAddress b_scales;
  std::array<uint32_t, 8> disabled_lanes{};
  bool keeps_d = false;
  float d_factor = 1;
};

class TensorProduct {
 public:
  TensorProduct(Warp& warp, int lane, const MmaDescriptor& form, const MmaOperands& given)
      : form_(form),
        given_(given),
        operation_(TensorOperation::mma, warp, lane, given.cta_group),
        block_rows_(form.rows / given.cta_group),
        is_folded_(given.cta_group == 2 && block_rows_ == 64),
        width_(is_folded_ ? form.columns / 2 : form.columns),
        a_(size_t{block_rows_} * kMaxMmaDepth),
        b_(size_t{form.depth} * form.columns) {}

  void issue() && {
    const bool takes_half_the_lanes = form_.rows == 64;
    if (given_.d.lane > (takes_half_the_lanes ? kStripLanes : 0) || (given_.a && given_.a->lane != given_.d.lane)) {
      fail(FaultKind::misaligned,
           "misaligned tensor memory: D and A must both start at lane 0, or if M is 64 at lane 16");
    }
    const uint32_t block_columns = form_.columns / given_.cta_group;
    for (uint32_t i = 0; i < given_.cta_group; ++i)
      load(i, given_.b_descriptor, form_.b, block_columns, &b_[size_t{i} * block_columns], 1, form_.columns);
    for (uint32_t i = 0; i < given_.cta_group; ++i) {
      if (!given_.a) load(i, given_.a_descriptor, form_.a, block_rows_, a_.data(), kMaxMmaDepth, 1);
      for (uint32_t lane = given_.d.lane; lane < kTensorLanes; lane += takes_half_the_lanes ? kLanes : kStripLanes)
        multiply_strip(i, lane, takes_half_the_lanes ? lane / kLanes * kStripLanes : lane % block_rows_);
    }
    std::move(operation_).issue();
  }

 private:
  using Scales = std::array<std::array<float, kMaxMmaColumns>, kMaxRowScales>;
  using Sums = std::array<float, kMaxMmaColumns>;

  void load(uint32_t block, uint64_t descriptor, const MmaDescriptor::Operand& operand, uint32_t extent, float* values,
            uint32_t i_step, uint32_t k_step) {
    SharedMatrix matrix = operation_.matrix(*operation_.blocks()[block], descriptor);
    if (matrix.has_wide_atoms() != (operand.is_transposed && operand.type.bits == 32)) {
      fail(FaultKind::illegal_instruction, "the swizzle with atoms of 32 bytes is for MN-major tf32, which needs it");
    }
    matrix.load(operand.type, static_cast<int>(extent), operand.is_transposed, values, static_cast<int>(i_step),
                static_cast<int>(k_step), form_.is_padded && operand.type.bits == 4);
  }

  void load_a_strip(Block& block, TensorAddress first, uint32_t first_row) {
    if (form_.a.is_transposed) fail(FaultKind::illegal_instruction, "A in tensor memory must be K-major");
    const uint32_t* cells = operation_.use(block, first, 8, TensorMemory::Use::read);
    const Type type{form_.a.type.kind, static_cast<uint8_t>(256 / form_.depth)};
    for (uint32_t i = 0; i < kStripLanes; ++i, cells += kTensorColumns)
      MatrixProduct::decode(type, reinterpret_cast<const std::byte*>(cells), 32, &a_[(first_row + i) * kMaxMmaDepth],
                            1);
  }

  // Those of `count` rows from `first`, both multiples of 8, as the quarter that holds `lane` sees them.
  void load_scales(Block& block, TensorAddress base, uint32_t first_byte, uint32_t lane, uint32_t first, uint32_t count,
                   Scales& scales) {
    for (uint32_t done = 0; done < count; done += kStripLanes) {
      const uint32_t row = first + done;
      const TensorAddress at{base.lane + lane / kLanes * kLanes + row % kLanes, base.column + row / kLanes};
      const uint32_t* cells = operation_.use(block, at, 1, TensorMemory::Use::read);
      for (uint32_t i = done; i < std::min(count, done + kStripLanes); ++i, cells += kTensorColumns) {
        MatrixProduct::decode(form_.scale_type, reinterpret_cast<const std::byte*>(cells) + first_byte,
                              static_cast<int>(given_.scales), &scales[0][i], kMaxMmaColumns);
      }
    }
  }

  void multiply_strip(uint32_t block_index, uint32_t lane, uint32_t first_row) {
    Block& block = *operation_.blocks()[block_index];
    if (given_.a) load_a_strip(block, {lane, given_.a->column}, first_row);
    if (given_.scales != 0) {
      load_scales(block, given_.a_scales, form_.a.first_scale, lane, first_row, kStripLanes, a_scales_);
      load_scales(block, given_.b_scales, form_.b.first_scale, lane, 0, width_, b_scales_);
    }
    uint32_t* cells = operation_.use(block, {lane, given_.d.column}, width_,
                                     given_.keeps_d ? TensorMemory::Use::sum : TensorMemory::Use::write);
    const float* b = &b_[is_folded_ ? lane / 64 * width_ : 0];
    for (uint32_t i = 0; i < kStripLanes; ++i, cells += kTensorColumns) {
      const uint32_t bit = block_index * kTensorLanes + lane + i;
      if ((given_.disabled_lanes[bit / 32] >> bit % 32) % 2 != 0) continue;
      const float* a = &a_[(first_row + i) * kMaxMmaDepth];
      accumulate(given_.scales == 0 ? dot(a, b, form_.depth) : scaled_dot(a, b, i), cells);
    }
  }

  Sums dot(const float* a, const float* b, uint32_t depth) const {
    Sums sums;
    for (uint32_t first = 0; first < width_; first += 8) {
      std::array<float, 8> eight{};
      for (uint32_t k = 0; k < depth; ++k) {
        const float* right = b + k * form_.columns + first;
#pragma GCC unroll 8
        for (int column = 0; column < 8; ++column) eight[column] += a[k] * right[column];
      }
      std::ranges::copy(eight, &sums[first]);
    }
    return sums;
  }

  // Two scales may each be out of a float's reach when their product is not.
  Sums scaled_dot(const float* a, const float* b, uint32_t row) const {
    const uint32_t group = form_.depth / given_.scales;
    Sums sums{};
    for (uint32_t j = 0; j < given_.scales; ++j) {
      const Sums part = dot(a + j * group, b + j * group * form_.columns, group);
      for (uint32_t n = 0; n < width_; ++n)
        sums[n] += static_cast<float>(double{part[n]} * a_scales_[j][row] * b_scales_[j][n]);
    }
    return sums;
  }

  void accumulate(const Sums& sums, uint32_t* cells) const {
    if (!given_.keeps_d) std::fill_n(cells, width_, 0);
    const float sign = form_.negates ? -1 : 1;
    if (form_.d_type.kind == Type::f32) {
      for (uint32_t n = 0; n < width_; ++n) cells[n] = bits_of(as_float(cells[n]) * given_.d_factor + sign * sums[n]);
    } else if (form_.d_type.kind == Type::f16) {
      const FloatFormat half(form_.d_type);
      for (uint32_t n = 0; n < width_; ++n)
        cells[n] = half.encode(half.decode(cells[n]) * given_.d_factor + sign * sums[n]);
    } else {
      for (uint32_t n = 0; n < width_; ++n) {
        const int64_t sum = static_cast<int32_t>(cells[n]) + static_cast<int64_t>(sums[n]);
        cells[n] = form_.saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
      }
    }
  }

  const MmaDescriptor& form_;
  const MmaOperands& given_;
  PipelinedOperation operation_;
  uint32_t block_rows_;
  bool is_folded_;        // D's second half along N lies in the upper lanes
  uint32_t width_;        // the columns that D takes
  std::vector<float> a_;  // of one block, by rows
  std::vector<float> b_;  // K by N
  Scales a_scales_;
  Scales b_scales_;
};

class TensorMma {
 public:
  explicit TensorMma(Decoder& decoder)
      : kind_(static_cast<MmaKind>(decoder.require_one({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                                        "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}))),
        fixed_{.cta_group = decode_cta_group(decoder)} {
    if (kind_ == MmaKind::i8 && decoder.symbols().kernel().target_version == 103)
      Decoder::reject("sm_103 has no .kind::i8");
    if (kind_ >= MmaKind::mxf8f6f4)
      fixed_.scales = decode_scale_count(decoder, kind_ == MmaKind::mxf8f6f4 ? 32 : 64, kind_ == MmaKind::mxf4nvf4);
    // The collector only caches A.
    decoder.ignore({"collector::a::fill", "collector::a::use", "collector::a::lastuse", "collector::a::discard"});
    decoder.instruction().tally = &Counters::matrix_instructions;
    decoder.instruction().semantics.proxy = Semantics::async;
    d_ = decoder.address();
    if (decoder.peek().kind == ptx::Operand::address) {
      a_ = decoder.address();
    } else {
      a_descriptor_ = decoder.source(kU64);
    }
    b_descriptor_ = decoder.source(kU64);
    descriptor_ = decoder.source(kU32);
    if (fixed_.scales != 0) {
      a_scales_ = decoder.address();
      b_scales_ = decoder.address();
    } else if (decoder.peek().kind == ptx::Operand::vector) {
      disabled_lanes_ = decoder.sources(kU32, size_t{4} * fixed_.cta_group);
    }
    keeps_d_ = decoder.predicate();
    if (kind_ <= MmaKind::tf32 && decoder.operands_left() != 0)
      fixed_.d_factor = std::ldexp(1.0F, -static_cast<int>(decoder.immediate() % 16));
  }

  void operator()(Warp& warp, Mask mask) const {
    for (const int lane : LanesOf(mask)) {
      const MmaDescriptor form(warp.read(descriptor_)[lane], kind_, fixed_.cta_group, fixed_.scales);
      TensorProduct(warp, lane, form, evaluate(warp, lane)).issue();
      warp.counters().tensor_flops += uint64_t{2} * form.rows * form.columns * form.depth;
    }
  }

 private:
  MmaOperands evaluate(Warp& warp, int lane) const {
    const auto at = [&](const Address& address) { return TensorAddress::from(Accessor(warp, lane).evaluate(address)); };
    MmaOperands given = fixed_;
    given.d = at(d_);
    if (a_) given.a = at(*a_);
    if (!a_) given.a_descriptor = warp.read(a_descriptor_)[lane];
    given.b_descriptor = warp.read(b_descriptor_)[lane];
    if (given.scales != 0) {
      given.a_scales = at(a_scales_);
      given.b_scales = at(b_scales_);
      // CuTe leaves the byte's number in the address's top two bits, as well as in the descriptor.
      for (TensorAddress* scales : {&given.a_scales, &given.b_scales}) scales->lane %= 1 << 14;
    }
    for (size_t i = 0; i < disabled_lanes_.size(); ++i) given.disabled_lanes[i] = warp.read(disabled_lanes_[i])[lane];
    given.keeps_d = (warp.test(keeps_d_) & lane_bit(lane)) != 0;
    return given;
  }

  MmaKind kind_;
  MmaOperands fixed_;
  Address d_;
  std::optional<Address> a_;
  Register a_descriptor_;
  Register b_descriptor_;
  Register descriptor_;
  Address a_scales_;
  Address b_scales_;
  std::vector<Register> disabled_lanes_;
  Predicate keeps_d_;
};

}  // namespace

void add_tcgen05_mma(InstructionTable& table) {
  table.add("tcgen05.mma", [](Decoder& decoder) -> Action { return TensorMma(decoder); });
}

}  // namespace tilepp::sim
