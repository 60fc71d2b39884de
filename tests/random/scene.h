#pragma once

// What steps draw on while a kernel is traced: new tensors, the tiles in scope, and run-time scalars.

#include <tilepp/dsl.h>

#include "tests/random/dice.h"
#include "tests/random/generate.h"

namespace tilepp::fuzz {

enum class Memory : uint8_t { global, shared, fragment };

/// A matrix, or part of one. Between steps, each element is initialized and from -3 to 3.
struct Tile {
  Region region;
  index_t rows;
  index_t columns;
  Memory memory;
  uint64_t id;  ///< The same for all parts of an allocation.
};

/// What holds for a whole program.
struct Style {
  bool is_tidy;  ///< Shapes and offsets mostly suit the tensor cores and TMA.
  bool is_signed;
  bool is_misaligned;
  bool has_empty_tensors;
  DType operand;  ///< Of most gemms.
  int threads;
};

/// One of several turns, such as a block or a loop's trip, from 0.
struct Turn {
  Expr index;
  index_t count;
};

class Scene {
 public:
  /// `declare` turns each tensor that a step asks for into a parameter.
  Scene(Builder& builder, const Recipe& recipe, const Style& chosen, std::function<Region(const TensorPlan&)> declare)
      : T(builder), style(chosen), dice(recipe.seed), recipe_(recipe), declare_(std::move(declare)) {}

  /// Traces that many random steps, but for the dropped ones.
  void steps(index_t count);
  /// Traces `body` as a step that can be dropped.
  void step(Callback<void()> body);
  /// Traces `body`, then shows the tiles that it made and changed, and forgets them.
  void scope(Callback<void()> body);
  /// The same, for a loop's body.
  void trip(const Turn& turn, Callback<void()> body);

  DType dtype();
  Memory memory() {
    return dice.among({Memory::global, Memory::shared, Memory::shared, Memory::fragment, Memory::fragment});
  }
  index_t extent();
  /// From 0 to `count - 1`, and seldom known at compile time.
  Expr below(index_t count);
  Expr condition();
  /// Brings any number back into the range of the data.
  static Expr folded(const Expr& value) { return Builder::cast(value, i32) % 4; }

  /// Part of a new input, perhaps over its edge. It moves with `walk`, if that is given.
  Region source(index_t rows, index_t columns, DType type, const std::optional<Turn>& walk = {});
  /// Copies `tile` to a new output.
  void show(const Tile& tile);
  /// Uninitialized, and unknown to other steps.
  Tile allocate(index_t rows, index_t columns, DType type, Memory where);
  /// Lets later steps in this scope use `tile`.
  void offer(const Tile& tile) { tiles_.push_back(tile); }
  /// A tile of any shape.
  Tile any();
  /// Part of a tile in scope other than `avoided`, or else a new one.
  Tile part(index_t rows, index_t columns, std::optional<DType> type = {}, uint64_t avoided = 0);
  /// A new tile with an input's data, or part of one.
  Tile fresh(index_t rows, index_t columns, DType type, Memory where);
  void note_change(const Tile& tile) { changed_.insert(tile.id); }
  /// Shows a tile whose values have grown, and folds them.
  void settle(const Tile& tile);

  /// How often the code at hand may run, in all blocks.
  index_t visits() const { return visit_.count; }
  int depth() const { return depth_; }
  const std::vector<uint64_t>& traced() const { return traced_; }
  /// Starts the kernel's body.
  void enter_block(const Turn& block, std::vector<Expr> scalars);

  Builder& T;
  const Style style;
  Dice dice;  ///< The current step's.

 private:
  Region tensor(Shape shape, DType type, bool is_written);
  Region destination(index_t rows, index_t columns, DType type, const Turn& turn);
  void annotate(const Region& tile, Memory where);
  index_t ragged(index_t size);
  std::optional<Tile> choose(Callback<bool(const Tile&)> suits);
  Tile cut(Tile tile, index_t rows, index_t columns);
  Slice range(index_t size, index_t within);

  const Recipe& recipe_;
  std::function<Region(const TensorPlan&)> declare_;
  Turn block_;
  Turn visit_;
  int depth_ = 0;
  std::vector<Expr> scalars_;
  std::vector<Tile> tiles_;
  std::set<uint64_t> changed_;
  std::vector<uint64_t> traced_;
};

/// Traces one step of a random kind.
void random_step(Scene& scene);
void gemm_step(Scene& scene);
void pipeline_step(Scene& scene);
// These two work on `source`, whose values may have grown.
void scan_of(Scene& scene, const Tile& source);
void reduction_of(Scene& scene, const Tile& source);
/// Perhaps leaves the trip or the loop at hand.
void maybe_leave(Scene& scene, int chance);

}  // namespace tilepp::fuzz
