#include "lower/mma/operand.h"

#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/fail.h"

namespace tilepp::lower {

using namespace ir;

namespace {

int registers_along(const Layout& layout, int axis) { return layout.select({axis}).registers(); }

std::optional<SharedOperand> operand_in(const std::optional<SwizzleAtoms>& atoms, const View& operand, int64_t x_step,
                                        Lowering& lowering) {
  const Region region = normalize(operand);
  const int size = size_of(operand->dtype);
  if (!atoms || size != size_of(operand->buffer->dtype) || region.unit != size) return std::nullopt;
  const bool is_k_major = as_integer(region.strides[1]) == 1;
  const int along_rows = is_k_major ? 1 : 0;
  if (as_integer(region.strides[along_rows]) != 1 || as_integer(region.strides[1 - along_rows]) != atoms->columns())
    return std::nullopt;

  // A piece starts at a group of rows; along them, at a step of K or at an atom.
  const int64_t column_step = (is_k_major ? step_bytes : atoms->bytes()) / size;
  if (!atoms->starts_block(operand, extent_of(operand, 1 - along_rows), extent_of(operand, along_rows), column_step,
                           lowering.analyzer))
    return std::nullopt;
  if (!is_k_major && x_step % column_step != 0) return std::nullopt;
  return SharedOperand{*atoms, is_k_major};
}

}  // namespace

std::optional<SharedOperand> SharedOperand::of(const View& operand, int64_t x_step, Lowering& lowering) {
  for (const int bytes : {128, 64, 32})
    if (auto found = operand_in(SwizzleAtoms::of(operand->buffer, lowering, bytes), operand, x_step, lowering))
      return found;
  return std::nullopt;
}

const char* objection_to_tf32(const Gemm& gemm, const Lowering& lowering) {
  if (gemm.a->dtype != f32 || gemm.b->dtype != f32) return "operands of one dtype, such as bf16";
  for (const View& operand : {gemm.a, transposed(gemm.b)})
    if (operand->buffer->space != Space::shared || as_integer(normalize(operand).strides[1]) != 1)
      return "f32 operands in shared tiles with K along their rows";
  return lowering.kernel().options.fast_math ? nullptr
                                             : "'.fast_math' for f32, as it truncates to tf32 instead of rounding";
}

std::string what_tiles_need(const View& operand) {
  return fmt::format(
      "'{}' to have rows of a multiple of 32 bytes, no layout of the program's own, and a part that starts at a "
      "multiple of 8 rows and of the tile's swizzle",
      operand->buffer->name);
}

void adopt_operands(const View& a, int rows, const View& b, int columns, Lowering& lowering) {
  const auto left = a->buffer->space == Space::shared ? SharedOperand::of(a, rows, lowering) : std::nullopt;
  const SwizzleAtoms right = SharedOperand::of(transposed(b), columns, lowering).value().atoms;
  right.adopt(lowering);
  // Where both are of one tile, the narrower atoms suit both.
  if (left && (a->buffer != b->buffer || left->atoms.bytes() < right.bytes())) left->atoms.adopt(lowering);
}

Expr descriptor_start(const Buffer& tile) {
  const Expr address = address_of(pointer_to(tile, constant(0)), reads | by_async_proxy);
  return call(Op::bit_and, {address, constant(0x3FFFF, u32)}) / 16;
}

/// A descriptor counts in 16 bytes. Its low word has the start and the distance between columns of atoms; its high
/// word the distance between atoms in a column, and the swizzle.
MatrixDescriptor describe_operand(const View& operand, const Expr& x, const Expr& k, const Lowering& lowering) {
  // The proof that accepted the operand may not have survived the rewriting of its offsets.
  const SwizzleAtoms atoms = SwizzleAtoms::of(operand->buffer, lowering).value();
  const bool is_k_major = as_integer(normalize(operand).strides[1]) == 1;
  const Pointer start = AccessPtr(operand, reads).pointer({x, k});
  const int64_t between_columns = is_k_major ? 1 : atoms.rows() * atoms.bytes() / 16;
  const int64_t mode = atoms.bytes() == 128 ? 1 : atoms.bytes() == 64 ? 2 : 3;
  return {descriptor_start(start.buffer) + (between_columns << 16) +
              cast(atoms.place(start.offset / (16 / start.unit), 16), u32),
          constant(mode << 30 | atom_rows * atoms.bytes() / 16, u32), !is_k_major};
}

AccumulatorShare::AccumulatorShare(const TileGemm& gemm, const Lowering& lowering) {
  const Position position(lowering.fragment_layouts.at(gemm.accumulator), lowering.group);
  row_tiles = registers_along(position.layout(), 0) / 2;
  column_tiles = registers_along(position.layout(), 1) / 2;
  const bool splits_depth = position.layout().axes.size() > 2;
  steps = *as_integer(ceildiv(gemm.a->shape[1], step_elements(gemm.operand_type))) /
          (splits_depth ? position.layout().span(2) : 1);
  parts_[2] = splits_depth ? position.coordinate(2) : constant(0);
  for (const int axis : {0, 1}) {
    const std::vector<Digit>& digits = position.layout().axes[axis];
    const bool is_split = digits.back().stride >= (gemm.columns > 0 ? warpgroup_size : warp_size);
    parts_[axis] = is_split ? position.digit(axis, static_cast<int>(digits.size()) - 1) : constant(0);
  }
}

std::vector<Pointer> AccumulatorShare::tile(const Buffer& array, int columns, const Expr& row_tile,
                                            const Expr& column_tile) {
  std::vector<Pointer> elements;
  for (int i = 0; i < 4; ++i)
    elements.push_back(pointer_to(array, (row_tile * 2 + i / 2) * (2 * columns) + column_tile * 2 + i % 2));
  return elements;
}

struct OperandLoader::Request {
  View operand;
  Expr first_x;
  int blocks;
  Expr step;
  bool is_a;
};

Buffer OperandLoader::load_a(const Expr& first_x, int blocks, const Expr& step, Block& out) {
  return load({gemm_.a, first_x, blocks, step, true}, out);
}

Buffer OperandLoader::load_b(const Expr& first_x, int blocks, const Expr& step, Block& out) {
  return load({transposed(gemm_.b), first_x, blocks, step, false}, out);
}

/// A fragment holds pairs along K. For 16-bit types that is the instruction's own order; for others B adopts it.
bool OperandLoader::takes_k_from_registers() const { return gemm_.a->buffer->space == Space::fragment; }

Buffer OperandLoader::load(const Request& request, Block& out) {
  const View& operand = request.operand;
  const int size = size_of(gemm_.operand_type);
  const DType word = size == 8 ? f64 : u32;
  const Buffer words =
      allocate(where_, operand->buffer->name + "_words", Space::local, word, {8 / size_of(word) * request.blocks}, out);
  const bool moves_as_it_is =
      operand->buffer->space == Space::shared && operand->dtype == multiplied_type(gemm_, operand) && size <= 2 &&
      (size == 2 || !takes_k_from_registers()) && extent_of(operand, 1) % step_elements(gemm_.operand_type) == 0;
  if (moves_as_it_is && is_wide_along(operand, 1)) {
    load_matrices(request, false, words, out);
  } else if (moves_as_it_is && size == 2 && extent_of(operand, 0) % 8 == 0 && is_wide_along(operand, 0)) {
    load_matrices(request, true, words, out);
  } else {
    gather(request, words, out);
  }
  return words;
}

/// Whether every 16 bytes along `axis` are together and aligned.
bool OperandLoader::is_wide_along(const View& operand, int axis) {
  const Indices probe(2);
  return contiguous_alignment(AccessPtr(operand, reads).pointer(probe.values), probe.variables[axis], lowering_) == 16;
}

void OperandLoader::load_matrices(const Request& request, bool transposing, const Buffer& words, Block& out) const {
  const int half_step = step_elements(gemm_.operand_type) / 2;
  const Expr lane = lowering_.group.lane;
  const auto instruction = [&](const Expr& first_block, int count) {
    // Eight lanes give the rows of each matrix, in the order in which mma wants its registers.
    const Expr matrix = lane / 8 % count;
    const Expr block = first_block + (request.is_a ? matrix % 2 : matrix / 2);
    const Expr half = request.is_a ? matrix / 2 : matrix % 2;
    // Places past the end repeat the last, and feed only padding.
    const Expr x = min(request.first_x + block * 8 + (transposing ? constant(0) : lane % 8),
                       extent_of(request.operand, 0) - (transposing ? 8 : 1));
    const Expr k = (request.step * 2 + half) * half_step + (transposing ? lane % 8 : constant(0));
    MoveMatrices result{false, transposing, address_of(AccessPtr(request.operand, reads).pointer({x, k}), reads, 16)};
    for (int i = 0; i < count; ++i)
      result.words.push_back(pointer_to(words, first_block * 2 + (request.is_a ? i % 2 * 2 + i / 2 : i)));
    return make(where_, std::move(result));
  };
  const Variable pair = make_variable("pair");
  if (request.blocks > 1)
    out.push_back(counted_loop(where_, pair, constant(request.blocks / 2), {instruction(Expr(pair) * 2, 4)},
                               For::Kind::unrolled));
  if (request.blocks % 2 != 0) out.push_back(instruction(constant(request.blocks - 1), 2));
}

void OperandLoader::gather(const Request& request, const Buffer& words, Block& out) const {
  const View& operand = request.operand;
  const DType type = multiplied_type(gemm_, operand);
  const int per_word = std::max(4 / size_of(type), 1);
  const int per_block = 8 / size_of(type);
  const Variable block = make_variable("block");
  const Variable place = make_variable("e");
  const Expr e = place;
  const Expr quad = Expr(lowering_.group.lane) % 4;
  const Expr k = request.step * step_elements(type) +
                 (takes_k_from_registers() ? e / 2 * 8 + quad * 2 + e % 2
                                           : e / per_word * (4 * per_word) + quad * per_word + e % per_word);
  const Expr zero = constant(0, type);
  Expr value;
  if (operand->buffer->space == Space::fragment) {
    const int held_along_k = registers_along(lowering_.fragment_layouts.at(operand->buffer), 1);
    const Expr index = Expr(block) * held_along_k + request.step * per_block + e;
    value = cast(ir::load(pointer_to(registers_.at(operand->buffer), index)), type);
  } else {
    const Expr x = request.first_x + Expr(block) * 8 + Expr(lowering_.group.lane) / 4;
    value = select(x < operand->shape[0], AccessPtr(operand, reads).load({x, k}, zero), zero);
  }
  const Pointer target{words, Expr(block) * per_block + e, size_of(type), type};
  value = select(k < operand->shape[1], value, zero);
  const Stmt set = type == f32 ? make(where_, RoundToWord{f32, {value}, pointer_to(words, target.offset)})
                               : make(where_, Store{target, value});
  const Stmt inner = counted_loop(where_, place, constant(per_block), {set}, For::Kind::unrolled);
  out.push_back(counted_loop(where_, block, constant(request.blocks), {inner}, For::Kind::unrolled));
}

}  // namespace tilepp::lower
