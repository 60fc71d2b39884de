#include "ir/fail.h"
#include "lower/matrix/operand.h"
#include "lower/region.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Longer loops over K are not unrolled.
constexpr int64_t max_unrolled_steps = 16;

Stmt unrolled_loop(const Location& where, const Variable& index, int64_t count, Block body) {
  return counted_loop(where, index, constant(count), std::move(body), For::Kind::unrolled);
}

Expr word_at(const Buffer& words, const Expr& index) { return load(pointer_to(words, index)); }

/// The four words of A for row tile `tile`, in the instruction's order.
void add_a_words(const Buffer& words, const Expr& tile, std::vector<Expr>& inputs) {
  for (const int word : {0, 2, 1, 3}) inputs.push_back(word_at(words, tile * 4 + word));
}

/// Keeps the compiler from moving work on `array` past `text`.
Instruction settle_registers(std::string text, const Buffer& array) {
  Instruction instruction{std::move(text)};
  instruction.reads_outputs = true;
  for (int64_t i = 0; i < element_count(array); ++i) instruction.outputs.push_back(pointer_to(array, constant(i)));
  return instruction;
}

class GemmDistributor {
 public:
  GemmDistributor(const Stmt& stmt, const Registers& registers, Lowering& lowering)
      : where_(stmt.where()),
        gemm_(*stmt.as<TileGemm>()),
        lowering_(lowering),
        array_(registers.at(gemm_.accumulator)),
        share_(gemm_, registers, lowering),
        loader_(where_, gemm_, registers, lowering),
        steps_(*as_integer(ceildiv(gemm_.a->shape[1], step_elements(gemm_.operand_type)))) {}

  Block by_warps() {
    Block out;
    if (gemm_.clear) {
      const Variable index = make_variable("r");
      out.push_back(unrolled_loop(where_, index, element_count(array_),
                                  {make(where_, Store{pointer_to(array_, index), constant(0, array_->dtype)})}));
    }
    Block body;
    const Buffer a = loader_.load_a(share_.part(0) * (16 * share_.row_tiles), 2 * share_.row_tiles, step_, body);
    const Buffer b = loader_.load_b(share_.part(1) * (8 * share_.column_tiles), share_.column_tiles, step_, body);
    const Variable row = make_variable("m");
    const Variable column = make_variable("n");
    Instruction mma{fmt::format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {4};",
                                step_elements(gemm_.operand_type), sum_type(), ptx_type(gemm_, gemm_.a),
                                ptx_type(gemm_, gemm_.b), operand_list(0, 4), operand_list(4, 4), operand_list(8, 2))};
    mma.reads_outputs = true;
    add_tile(row, column, mma.outputs);
    add_a_words(a, row, mma.inputs);
    for (const int half : {0, 1}) mma.inputs.push_back(word_at(b, Expr(column) * 2 + half));
    body.push_back(unrolled_loop(where_, row, share_.row_tiles,
                                 {unrolled_loop(where_, column, share_.column_tiles, {make(where_, std::move(mma))})}));
    const bool unrolls = steps_ <= max_unrolled_steps || a_is_in_registers();
    out.push_back(counted_loop(where_, step_, constant(steps_), std::move(body),
                               unrolls ? For::Kind::unrolled : For::Kind::serial));
    return out;
  }

  /// Issues the instructions as one group, and does not wait for it.
  Block by_warpgroups() {
    Block out;
    std::vector<Buffer> a_words;
    for (int64_t step = 0; a_is_in_registers() && step < steps_; ++step) {
      a_words.push_back(loader_.load_a(constant(0), 2 * share_.row_tiles, constant(step), out));
      out.push_back(make(where_, settle_registers("", a_words.back())));
    }
    out.push_back(make(where_, settle_registers("wgmma.fence.sync.aligned;", array_)));
    if (a_words.empty()) {
      out.push_back(unrolled_loop(where_, step_, steps_, {warpgroup_step(step_, nullptr)}));
    } else {
      for (int64_t step = 0; step < steps_; ++step) out.push_back(warpgroup_step(constant(step), a_words[step]));
    }
    out.push_back(make(where_, Instruction{"wgmma.commit_group.sync.aligned;"}));
    return out;
  }

 private:
  bool a_is_in_registers() const { return gemm_.a->buffer->space == Space::fragment; }
  std::string_view sum_type() const { return array_->dtype == f32 ? "f32" : "s32"; }

  void add_tile(const Expr& row_tile, const Expr& column_tile, std::vector<Pointer>& outputs) const {
    for (int i = 0; i < 4; ++i) outputs.push_back(share_.element(row_tile, i / 2, column_tile, i % 2));
  }

  Stmt warpgroup_step(const Expr& step, const Buffer& a_words) {
    const int columns = gemm_.warpgroup_columns;
    const Variable row = make_variable("m");
    const Variable piece = make_variable("n");
    Instruction wgmma;
    wgmma.reads_outputs = true;
    for (int tile = 0; tile < columns / 8; ++tile) add_tile(row, Expr(piece) * (columns / 8) + tile, wgmma.outputs);

    const int first_input = columns / 2;
    const Expr k = step * step_elements(gemm_.operand_type);
    wgmma.inputs = {cast(gemm_.clear ? min(step, 1) : constant(1), u32)};
    std::string prelude = fmt::format("{{ .reg .pred keep; .reg .b64 a, b; setp.ne.u32 keep, %{}, 0; ", first_input);
    std::string transposes;
    const auto describe = [&](const char* name, const View& operand, const Expr& x) {
      const SharedOperand shared = SharedOperand::accepted(operand, lowering_);
      prelude +=
          fmt::format("mov.b64 {}, {{%{}, {:#x}}}; ", name, first_input + wgmma.inputs.size(), high_word(shared));
      wgmma.inputs.push_back(low_word(shared, AccessPtr(operand, reads).pointer({x, k})));
      transposes += shared.is_k_major ? ", 0" : ", 1";
    };
    if (a_words) {
      add_a_words(a_words, row, wgmma.inputs);
    } else {
      describe("a", gemm_.a, (share_.part(0) * share_.row_tiles + row) * 64);
    }
    describe("b", transposed(gemm_.b), share_.part(1) * (8 * share_.column_tiles) + Expr(piece) * columns);
    wgmma.text =
        fmt::format("{}wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, b, keep{}{}; }}", prelude, columns,
                    step_elements(gemm_.operand_type), sum_type(), ptx_type(gemm_, gemm_.a), ptx_type(gemm_, gemm_.b),
                    operand_list(0, first_input), a_words ? operand_list(first_input + 1, 4) : "a",
                    array_->dtype == f32 ? ", 1, 1" : "", size_of(gemm_.operand_type) == 2 ? transposes : "");
    const Stmt pieces =
        unrolled_loop(where_, piece, 8 * share_.column_tiles / columns, {make(where_, std::move(wgmma))});
    return unrolled_loop(where_, row, share_.row_tiles, {pieces});
  }

  // A matrix descriptor counts in 16 bytes. Its low word has the start and the distance between panels; its high word
  // the distance between groups of rows, and the swizzle.

  static Expr low_word(const SharedOperand& shared, const Pointer& start) {
    const Expr tile = address_of(pointer_to(start.buffer, constant(0)), reads);
    const Expr base = call(Op::bit_and, {tile, constant(0x3FFFF, u32)}) / 16;
    const int64_t between_panels = shared.is_k_major ? 1 : shared.panels.rows() * shared.panels.bytes() / 16;
    return base + (between_panels << 16) + cast(shared.panels.place(start.offset / (16 / start.unit), 16), u32);
  }

  static uint32_t high_word(const SharedOperand& shared) {
    const int bytes = shared.panels.bytes();
    const uint32_t mode = bytes == 128 ? 1 : bytes == 64 ? 2 : 3;
    return mode << 30 | static_cast<uint32_t>(panel_row_group * bytes / 16);
  }

  Location where_;
  const TileGemm& gemm_;
  Lowering& lowering_;
  Buffer array_;
  AccumulatorShare share_;
  OperandLoader loader_;
  int64_t steps_;
  Variable step_ = make_variable("k");
};

}  // namespace

void distribute_gemm(const Stmt& stmt, const Registers& registers, Lowering& lowering, Block& out) {
  GemmDistributor distributor(stmt, registers, lowering);
  const bool is_asynchronous = stmt.as<TileGemm>()->warpgroup_columns > 0;
  out.push_back(in_each_thread(stmt.where(), is_asynchronous ? distributor.by_warpgroups() : distributor.by_warps()));
}

}  // namespace tilepp::lower
