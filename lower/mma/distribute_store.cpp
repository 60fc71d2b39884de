// Each warp sends its part of a fragment out in pieces of 16 rows and up to 128 bytes: into a staging buffer of its
// own, and from there by TMA or in vectors along the rows. No warp waits for another.

#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "analysis/simplify.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/layout/position.h"
#include "lower/shared/tensor_copy.h"
#include "lower/thread/distribute.h"
#include "lower/thread/interior.h"
#include "lower/thread/vectorize.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int piece_rows = FragmentStore::piece_rows;
/// Longer loops over a piece's vectors are not unrolled while they have guards.
constexpr int max_unrolled_passes = 4;

class StoreDistributor {
 public:
  StoreDistributor(const Stmt& stmt, const Registers& registers, Lowering& lowering)
      : where_(stmt.where()),
        store_(*stmt.as<FragmentStore>()),
        lowering_(lowering),
        analyzer_(lowering.analyzer),
        array_(registers.at(store_.values)),
        size_(size_of(array_->dtype)),
        transposes_(store_.transposes),
        columns_(static_cast<int>(*as_integer(store_.staging->shape[transposes_ ? 1 : 2]))),
        buffers_(static_cast<int>(*as_integer(store_.staging->shape[0])) * warp_size / lowering.group.size),
        lane_(lowering.group.lane),
        corner_(lowering.fragment_layouts.at(store_.values), lowering.group) {}

  Stmt distribute() {
    const Analyzer::Scope scope(analyzer_);
    const Variable piece = make_variable("piece");
    const int pieces = corner_.layout().registers() * warp_size / (piece_rows * columns_);
    analyzer_.declare(piece, {0, pieces - 1});
    locate(piece);
    buffer_ = sliced(whole(store_.staging), {{Expr(lowering_.group.warp) * buffers_ + Expr(piece) % buffers_},
                                             {constant(0), store_.staging->shape[1]},
                                             {constant(0), store_.staging->shape[2]}});
    const TensorCopyPlan plan = plan_boxes();
    const bool has_stmatrix = size_ == 2 && lowering_.target.has(feature::stmatrix);
    const Stmt sync = make(where_, SyncWarp{});
    Block body;
    // The first piece does not know which buffer the last store took.
    const auto await_boxes = [&](int pending) {
      return Block{make(where_, Wait{AsyncUnit::bulk, pending, {store_.staging}})};
    };
    if (lowering_.target.has(feature::tma))
      body.push_back(make(where_, If{eq(piece, 0), await_boxes(0), await_boxes(buffers_ - 1)}));
    body.push_back(sync);
    append(body, has_stmatrix ? stage_matrices() : transposes_ ? stage_elements() : stage_pairs());
    Block all;
    if (plan.objection.empty()) {
      const Variable elected = make_variable("elected", u32);
      all.push_back(make(where_, Elect{elected}));
      Block irregular = as_integer(plan.condition) == 1 ? Block() : by_vectors(For::Kind::serial);
      irregular.push_back(make(where_, Fence{Fence::Kind::proxy}));
      append(body,
             {make(where_, Fence{Fence::Kind::shared_proxy}), sync,
              make(where_, If{plan.condition, {guarded(where_, ne(elected, 0), plan.boxes)}, std::move(irregular)}),
              make(where_, Commit{AsyncUnit::bulk})});
    } else {
      body.push_back(sync);
      append(body, by_vectors_without_guards());
    }
    all.push_back(counted_loop(where_, piece, constant(pieces), std::move(body), For::Kind::unrolled));
    return in_each_thread(where_, {guarded(where_, corner_.is_first_copy(), std::move(all))});
  }

 private:
  /// Points `corner_` at the piece's first element.
  void locate(const Expr& piece) {
    Expr rest = piece;
    for (const int axis : {1, 0}) {
      const std::vector<Digit> digits = corner_.layout().axes[axis];
      for (int level = 0; level < std::ssize(digits); ++level) {
        const int together = axis == 1 && level == 2 ? columns_ / 8 : 1;
        if (level < 2) corner_ = corner_.with(axis, level, constant(0));
        if (level < 2 || !digits[level].in_registers()) continue;
        corner_ = corner_.with(axis, level, rest % (digits[level].size / together) * together);
        rest = rest / (digits[level].size / together);
      }
    }
  }

  /// The first of a thread's two neighbours in the piece's upper or lower `half`, in its tile of 8 columns.
  Pointer pair_at(const Expr& half, const Expr& tile) const {
    return pointer_to(array_, corner_.with(0, 1, half).register_index() + tile * 2);
  }

  Pointer staged(const Expr& row, const Expr& column) const {
    return AccessPtr(buffer_, reads | writes).pointer({row, column});
  }

  Block stage_matrices() const {
    const Variable pair = make_variable("pair");
    // A lane gives one row of a matrix as it is stored, which is a column of a transposed one.
    const Expr row = transposes_ ? Expr(pair) * 16 + lane_ % 16 : lane_ % piece_rows;
    const Expr column = lane_ / 16 * 8 + (transposes_ ? constant(0) : Expr(pair) * 16);
    MoveMatrices move{true, transposes_, address_of(staged(row, column), writes, 16)};
    for (int matrix = 0; matrix < 4; ++matrix) {
      const int half = transposes_ ? matrix / 2 : matrix % 2;
      const int tile = transposes_ ? matrix % 2 : matrix / 2;
      move.words.push_back(pair_at(constant(half), Expr(pair) * 2 + tile));
      move.words.back().dtype = u32;
    }
    return {counted_loop(where_, pair, constant(columns_ / 16), {make(where_, std::move(move))}, For::Kind::unrolled)};
  }

  Block stage_pairs() const {
    // Wide stores are served a few rows at a time, and the swizzle would put two of those in the same banks. So one of
    // the two stores another tile, which lies half a row away.
    const int row_bytes = columns_ * size_;
    const bool alternates = size_ >= 4 && row_bytes >= 64 && (row_bytes == 128 || size_ == 4);
    const Expr is_other = alternates ? eq(lane_ / (row_bytes == 128 ? 4 : 8) % 2, 1) : truth(false);
    const int tiles = columns_ / 8;
    Block out;
    for (int half = 0; half < 2; ++half) {
      for (int tile = 0; tile < tiles; ++tile) {
        const int other = alternates ? tile ^ (tiles / 2) : tile;
        const Buffer pair = allocate(where_, "pair", Space::local, array_->dtype, {2}, out);
        for (int i = 0; i < 2; ++i) {
          // A choice between two elements would become one between their addresses, which registers lack.
          const auto element = [&](int from) {
            return bind_value(where_, "element",
                              load(pointer_to(array_, pair_at(constant(half), constant(from)).offset + i)), out);
          };
          const Expr own = element(tile);
          const Expr value = alternates ? select(is_other, element(other), own) : own;
          out.push_back(make(where_, Store{pointer_to(pair, constant(i)), value}));
        }
        const Expr taken = alternates ? cast(is_other, i64) * (other - tile) + tile : constant(tile);
        out.push_back(make(where_, Move{pointer_to(pair, constant(0)),
                                        staged(lane_ / 4 + 8 * half, taken * 8 + lane_ % 4 * 2), 2 * size_}));
      }
    }
    return out;
  }

  /// For a transposed piece, in which a thread's two neighbours lie in different rows.
  Block stage_elements() const {
    // Two rows of 4-byte elements span the banks once, so odd lanes take their second row first.
    const Expr swaps = size_ == 4 ? eq(lane_ % 2, 1) : truth(false);
    Block out;
    for (int half = 0; half < 2; ++half) {
      for (int tile = 0; tile < columns_ / 8; ++tile) {
        const Expr first = pair_at(constant(half), constant(tile)).offset;
        const Expr pair[] = {bind_value(where_, "element", load(pointer_to(array_, first)), out),
                             bind_value(where_, "element", load(pointer_to(array_, first + 1)), out)};
        for (int i = 0; i < 2; ++i) {
          const Expr row = tile * 8 + lane_ % 4 * 2 + (size_ == 4 ? (lane_ + i) % 2 : constant(i));
          out.push_back(make(where_, Store{staged(row, lane_ / 4 + 8 * half), select(swaps, pair[1 - i], pair[i])}));
        }
      }
    }
    return out;
  }

  TensorCopyPlan plan_boxes() {
    if (store_.outputs.empty()) return {"it is no box"};
    const View box = sliced(store_.outputs[0], {{simplify(corner_.coordinate(0), analyzer_), constant(piece_rows)},
                                                {simplify(corner_.coordinate(1), analyzer_), constant(columns_)}});
    const auto kind = contains<Atomic>(store_.body) ? TensorCopy::Kind::add : TensorCopy::Kind::store;
    TensorCopyPlan plan =
        plan_tensor_copy(where_, {kind, transposes_ ? transposed(box) : box, buffer_, {}, {}, store_.cache}, lowering_);
    if (!plan.objection.empty())
      lowering_.remarks.push_back({where_, "this store does not use TMA: " + plan.objection});
    return plan;
  }

  /// The elements that one instruction of the body can take along `axis`.
  int vector_width(int axis) const {
    int bytes = size_;
    for_each_stmt(store_.body, [&](const Stmt& stmt) {
      if (!stmt.as<Store>() && !stmt.as<Atomic>()) return;
      const auto& pointer = std::get<Pointer>(stmt.as<Store>() ? stmt.as<Store>()->place : stmt.as<Atomic>()->place);
      bytes = std::max(bytes, contiguous_alignment(pointer, store_.indices[axis], lowering_));
      if (stmt.as<Atomic>()) bytes = std::min(bytes, lowering_.target.atomic_add_bytes(pointer.dtype));
    });
    return bytes / size_;
  }

  /// A piece that lies within its tensors needs no guards. The few on an edge keep theirs, in a loop.
  Block by_vectors_without_guards() {
    const Indices within(2);
    analyzer_.declare(within.variables[0], {0, piece_rows - 1});
    analyzer_.declare(within.variables[1], {0, columns_ - 1});
    const Block placed = Cloner({{store_.indices[0], corner_.coordinate(0) + within.values[0]},
                                 {store_.indices[1], corner_.coordinate(1) + within.values[1]}})
                             .rewrite_block(store_.body);
    // A guard only predicates a store, but makes a branch around an atomic.
    const Expr interior =
        contains<Atomic>(placed)
            ? interior_condition(simplify(placed, analyzer_), {within.variables[0], within.variables[1]}, analyzer_)
            : truth(true);
    if (as_integer(interior)) return by_vectors(For::Kind::unrolled);
    If versions{interior, {}, by_vectors(For::Kind::rolled)};
    const Analyzer::Scope scope(analyzer_);
    analyzer_.assume(interior);
    versions.then_body = by_vectors(For::Kind::unrolled, INT32_MAX);
    return {make(where_, std::move(versions))};
  }

  Block by_vectors(For::Kind kind, int most_passes = max_unrolled_passes) {
    const int width = vector_width(transposes_ ? 0 : 1);
    const int passes = piece_rows * columns_ / (warp_size * width);
    const Variable pass = make_variable("pass");
    const Variable element = make_variable("v");
    analyzer_.declare(pass, {0, passes - 1});
    analyzer_.declare(element, {0, width - 1});
    const Expr vector = Expr(pass) * warp_size + lane_;
    const int in_row = (transposes_ ? piece_rows : columns_) / width;
    const Expr row = vector / in_row;
    const Expr column = vector % in_row * width;
    Block body;
    const Buffer held = allocate(where_, "held", Space::local, array_->dtype, {width}, body);
    const Pointer first = pointer_to(held, constant(0));
    body.push_back(width > 1 ? make(where_, Move{staged(row, column), first, width * size_})
                             : make(where_, Store{first, load(staged(row, column))}));

    const Expr i = corner_.coordinate(0) + (transposes_ ? column + element : row);
    const Expr j = corner_.coordinate(1) + (transposes_ ? row : column + element);
    Cloner placer({{store_.indices[0], i}, {store_.indices[1], j}, {store_.value, load(pointer_to(held, element))}});
    const Expr exists = both(i < store_.values->shape[0], j < store_.values->shape[1]);
    const Block placed = simplify({guarded(where_, exists, placer.rewrite_block(store_.body))}, analyzer_);
    append(body, width > 1 ? vectorize(where_, element, width, placed, lowering_) : placed);
    return {counted_loop(where_, pass, constant(passes), std::move(body),
                         passes <= most_passes ? kind : For::Kind::serial)};
  }

  Location where_;
  const FragmentStore& store_;
  Lowering& lowering_;
  Analyzer& analyzer_;
  Buffer array_;
  int size_;
  bool transposes_;
  int columns_;
  int buffers_;
  Expr lane_;
  Position corner_;
  View buffer_;
};

}  // namespace

void distribute_store(const Stmt& stmt, const Registers& registers, Lowering& lowering, Block& out) {
  out.push_back(StoreDistributor(stmt, registers, lowering).distribute());
}

}  // namespace tilepp::lower
