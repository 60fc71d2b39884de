// A Parallel loop becomes, in each thread: serial loops where the layout repeats; a test for an interior tile, which
// needs no guards; unrolled loops over the thread's registers; and innermost a vector.

#include <numeric>

#include "analysis/contiguity.h"
#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/layout/memory_access.h"
#include "lower/thread/find_registers.h"
#include "lower/thread/interior.h"
#include "lower/thread/vectorize.h"
#include "lower/thread/vectorize_serial.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A thread loads up to this much before it uses any of it.
constexpr int max_bytes_in_flight = 128;
constexpr int max_vectors_in_batch = 8;

/// Copies a loop's body for one position, with `only_copy` guarding what must not happen once for each copy.
class Placer : public Cloner {
 public:
  Placer(Substitution coordinates, Expr only_copy) : Cloner(std::move(coordinates)), only_copy_(std::move(only_copy)) {}

  void rewrite_stmt(const Stmt& original, Block& out) override {
    const Stmt stmt = rewrite_fields(original);
    const auto* store = stmt.as<Store>();
    const auto* atomic = stmt.as<Atomic>();
    const bool is_visible = stmt.as<Print>() || (stmt.as<CallDevice>() && own_effects(stmt).prints) ||
                            (store && is_memory(buffer_of(store->place))) ||
                            (atomic && is_memory(buffer_of(atomic->place)));
    out.push_back(is_visible && !as_integer(only_copy_) ? guarded(stmt.where(), only_copy_, {stmt}) : stmt);
  }

 private:
  Expr only_copy_;
};

class LoopDistributor {
 public:
  LoopDistributor(const Stmt& stmt, const Registers& registers, Lowering& lowering)
      : stmt_(stmt),
        where_(stmt.where()),
        loop_(*stmt.as<Parallel>()),
        layout_(*loop_.layout),
        registers_(stmt, registers, lowering),
        lowering_(lowering),
        analyzer_(lowering.analyzer),
        trips_(loop_.extents.size()) {}

  Stmt distribute() {
    const std::vector<Ownership> owned =
        ownerships_of(stmt_, !writes_fragments() || layout_.distinct_threads() == lowering_.group.size,
                      lowering_.constant_tensors, analyzer_);
    const Analyzer::Scope scope(analyzer_);
    Block body = one_tile();
    const Expr interior = layout_.registers() > 1 ? interior_condition(body, tile_indices(), analyzer_) : truth(true);
    body = as_integer(interior)
               ? version(body, interior)
               : Block{make(where_, If{interior, version(body, interior), version(body, truth(true))})};
    for (size_t axis = counts_.size(); axis-- > 0;)
      if (counts_[axis]) body = {counted_loop(where_, trips_.variables[axis], counts_[axis], std::move(body))};
    // Without fragments to keep up to date, the other copies have nothing to do.
    const Expr is_first = Position(layout_, lowering_.group).is_first_copy();
    if (!writes_fragments() && !as_integer(is_first)) body = {guarded(where_, is_first, std::move(body))};
    Stmt result = in_each_thread(where_, std::move(body));
    lowering_.ownerships[result.as<Threads>()->thread] = owned;
    return result;
  }

 private:
  std::vector<Variable> tile_indices() const { return {loop_.indices.begin(), loop_.indices.end()}; }

  bool writes_fragments() const {
    return std::ranges::any_of(effects_of(loop_.body).buffers, [](const auto& use) {
      return use.first->space == Space::fragment && (use.second & writes) != 0;
    });
  }

  /// The body for one pass of the layout. From here on the loop's indices count within that tile.
  Block one_tile() {
    Substitution shifted;
    Expr exists = truth(true);
    for (int axis = 0; axis < std::ssize(loop_.extents); ++axis) {
      const Expr& extent = loop_.extents[axis];
      const int64_t span = layout_.span(axis);
      const int64_t capacity = analyzer_.range(extent).high;
      tile_.push_back(std::clamp<int64_t>(capacity, 1, span));
      analyzer_.declare(loop_.indices[axis], {0, tile_.back() - 1});
      Expr index = Variable(loop_.indices[axis]);
      counts_.push_back(capacity > span ? ceildiv(extent, span) : Expr());
      if (counts_.back()) {
        analyzer_.declare_index(trips_.variables[axis], counts_.back());
        shifted[loop_.indices[axis]] = index = trips_.values[axis] * span + index;
      }
      exists = both(exists, index < extent);
    }
    return simplify(Block{guarded(where_, exists, Cloner(shifted).rewrite_block(registers_.body))}, analyzer_);
  }

  /// The per-thread code for tiles where `assumed` holds.
  Block version(const Block& tile, const Expr& assumed) {
    const Analyzer::Scope scope(analyzer_);
    analyzer_.assume(assumed);
    const Block logical = as_integer(assumed) ? tile : simplify(tile, analyzer_);
    const auto [axis, width] = choose_vector(logical);

    Position position(layout_, lowering_.group);
    const Variable element = make_variable("v");
    const Variable vector = make_variable("r");
    const int vectors = width > 1 ? layout_.axes[axis][0].size / width : 1;
    analyzer_.declare(element, {0, width - 1});
    if (width > 1) {
      analyzer_.declare(vector, {0, vectors - 1});
      position = position.with(axis, 0, Expr(vector) * width + element);
    }
    position.declare(analyzer_);

    const Block body = vectorize_serial(simplify(placed(logical, position), analyzer_), lowering_);
    std::vector<std::pair<Variable, int>> loops = position.register_loops();
    if (vectors > 1) loops.insert(loops.begin(), {vector, vectors});
    if (!loops.empty() && waits_for_each_load(logical))
      return in_batches(vectorize_in_phases(where_, element, width, body, lowering_), loops);
    Block nest = vectorize(where_, element, width, body, lowering_);
    for (const auto& [index, count] : loops)
      nest = {counted_loop(where_, index, constant(count), std::move(nest), For::Kind::unrolled)};
    return nest;
  }

  /// Whether the compiler would not issue one vector's loads before the last one's stores by itself: they may alias,
  /// or stand in branches. Beside accumulators there are no registers for that.
  bool waits_for_each_load(const Block& body) const {
    const Effects effects = effects_of(body);
    bool stores = false;
    bool loads = false;
    bool may_alias = false;
    for (const auto& [buffer, mask] : effects.buffers) {
      if (buffer->space != Space::global) continue;
      stores |= effects.changes(buffer);
      loads |= (mask & reads) != 0;
      may_alias |= (mask & reads) != 0 && !lowering_.constant_tensors.contains(buffer);
    }
    return stores && loads && (may_alias || contains<If>(body)) && !lowering_.uses_tensor_cores;
  }

  /// Writes out a few vectors at a time, one phase after another.
  Block in_batches(const VectorPhases& phases, const std::vector<std::pair<Variable, int>>& loops) const {
    int vectors = 1;
    for (const auto& [index, count] : loops) vectors *= count;
    int together = std::clamp(max_bytes_in_flight / std::max(phases.loaded_bytes, 1), 1, max_vectors_in_batch);
    while (vectors % together != 0 || (together > 1 && phases.loaded_bytes == 0)) --together;
    const Variable batch = make_variable("r");
    std::vector<Cloner> copies;
    for (int i = 0; i < together; ++i) {
      Substitution digits;
      Expr rest = (vectors > together ? Expr(batch) * together : constant(0)) + i;
      for (const auto& [index, count] : loops) {
        digits[index] = rest % count;
        rest = rest / count;
      }
      copies.emplace_back(std::move(digits));
    }
    Block out;
    for (const Block* phase : {&phases.positions, &phases.loads, &phases.work})
      for (Cloner& copy : copies) append(out, copy.rewrite_block(*phase));
    return vectors > together
               ? Block{counted_loop(where_, batch, constant(vectors / together), std::move(out), For::Kind::unrolled)}
               : out;
  }

  Block placed(const Block& logical, const Position& position) const {
    Substitution coordinates;
    Expr is_padding_free = truth(true);
    for (int axis = 0; axis < std::ssize(tile_); ++axis) {
      coordinates[loop_.indices[axis]] = position.coordinate(axis);
      is_padding_free = both(is_padding_free, position.coordinate(axis) < tile_[axis]);
    }
    registers_.place(position, coordinates);
    Placer placer(std::move(coordinates), writes_fragments() ? position.is_first_copy() : truth(true));
    return {guarded(where_, is_padding_free, placer.rewrite_block(logical))};
  }

  /// The axis along which a thread holds neighbours that memory holds together too, and how many to move at once.
  std::pair<int, int> choose_vector(const Block& body) const {
    std::pair<int, int> best = {0, 1};
    for (const MemoryAccess& access : memory_accesses(loop_, body, lowering_)) {
      for (int axis = 0; axis < std::ssize(layout_.axes); ++axis) {
        if (layout_.axes[axis].empty() || !layout_.axes[axis][0].in_registers() || !access.is_contiguous_along(axis))
          continue;
        const int width = std::gcd(access.axes[axis].aligned, layout_.axes[axis][0].size);
        if (width > best.second) best = {axis, width};
      }
    }
    return best;
  }

  const Stmt& stmt_;
  Location where_;
  const Parallel& loop_;
  const Layout& layout_;
  RegisterBody registers_;
  Lowering& lowering_;
  Analyzer& analyzer_;
  Indices trips_;
  std::vector<Expr> counts_;  ///< Null where the layout does not repeat.
  std::vector<int64_t> tile_;
};

}  // namespace

void distribute_loop(const Stmt& stmt, const Registers& registers, Lowering& lowering, Block& out) {
  out.push_back(LoopDistributor(stmt, registers, lowering).distribute());
}

}  // namespace tilepp::lower
