#pragma once

// What steps draw on while a program is traced: new parameters, and the tiles and scalars in scope. scene.cpp has the
// scopes and scalars, tiles.cpp the matrices, and regions.cpp the parameters and the regions of any rank.
//
// Draw from the dice once in an expression, or in braces: C++ leaves the order of a call's arguments open.

#include <tilepp/dsl.h>

#include <list>

#include "tests/random/dice.h"
#include "tests/random/generate.h"

namespace tilepp::fuzz {

enum class Memory : uint8_t { parameter, temporary, shared, fragment, local };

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
  bool is_tidy;    ///< Shapes and offsets mostly suit the tensor cores and TMA.
  bool is_signed;  ///< Otherwise the data start at 0, and may have unsigned dtypes.
  bool is_misaligned;
  bool has_empty_tensors;
  bool is_host_program;     ///< Otherwise it is one kernel.
  DType operand;            ///< Of most gemms.
  bool has_scales = false;  ///< Its pipelined loops are mostly scaled gemms.
  bool is_tall = false;     ///< Results often have the 128 rows of tcgen05.
};

/// One of several turns, such as a block or a loop's trip, from 0.
struct Turn {
  Expr index;
  index_t count;
};

enum class Use : uint8_t { read, write, both };

/// What a step needs of new memory.
struct Needs {
  DType dtype;
  Memory memory = Memory::parameter;
  Use use = Use::both;
  bool is_dense = false;
  bool may_be_empty = false;  ///< It will be sliced, so a parameter's extents do not matter.
  bool is_whole = false;      ///< Under no views or slices, but for the one that gives a visit its part.
  index_t magnitude = 3;      ///< Of a parameter's data.
  bool is_positive = false;   ///< Its data start at 1.
};

class Scene {
 public:
  Scene(Builder& builder, const Recipe& recipe, const Style& chosen, uint64_t seed);

  // Steps and scopes.

  /// Traces that many random steps, but for the dropped ones.
  void steps(index_t count);
  /// Traces `body` as a step that can be dropped.
  void step(Callback<void()> body);
  /// `size`, unless the recipe halves it.
  index_t shrinkable(index_t size);
  /// Traces `body`, then shows the tiles that it made and changed, and forgets them.
  void scope(Callback<void()> body);
  /// The same, for a loop's body.
  void trip(const Turn& turn, Callback<void()> body);
  /// The same, for a kernel's body. The host's tiles are read-only in it, but for one that the blocks may divide up.
  void block(const KernelOptions& options, const Turn& turn, const std::vector<Expr>& indices, Callback<void()> body);

  bool in_kernel() const { return kernel_.has_value(); }
  KernelOptions kernel() const { return kernel_ ? kernel_->options : KernelOptions(); }
  /// How often the code at hand may run, in all blocks.
  index_t visits() const { return visit_.count; }
  /// Of scopes, in the kernel or on the host.
  int depth() const { return depth_; }

  // Scalars. Those in scope are small integers.

  /// A new parameter.
  Expr number(Number value, DType type = i64);
  /// `value`, as a constant or as something that the compiler cannot know.
  Expr maybe_hidden(index_t value, int chance);
  Expr scalar();
  void offer(const Expr& value) { scalars_.push_back(value); }
  /// One that this level may assign; perhaps a new one.
  Var& variable();
  /// From 0 to `count - 1`, and seldom known at compile time.
  Expr below(index_t count);
  Expr condition();
  /// Brings any number back into the range of the data.
  Expr folded(const Expr& value) const;

  // Regions of any rank.

  DType dtype();
  Memory memory();
  index_t extent();
  /// A new parameter.
  Region tensor(Shape shape, const Needs& needs);
  /// New memory under random views and slices. Each visit writes a part of a parameter of its own.
  Region region(const Shape& shape, Needs needs);

  // Matrices.

  /// Part of a tensor that nothing here writes, perhaps over its edge. It moves with `walk`, if that is given.
  Region source(index_t rows, index_t columns, DType type, const std::optional<Turn>& walk = {});
  /// This visit's part of a new output.
  Region result(index_t rows, index_t columns, DType type);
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
  /// Notes that the caller writes `tile`, and returns it.
  Tile changed(const Tile& tile);
  /// Traces a loop over the elements of `tile`, in which they may be written.
  void each(const Tile& tile, Callback<void(const Expr&, const Expr&)> body);
  /// Shows a tile whose values have grown, and folds them.
  void settle(const Tile& tile);

  const decltype(test::Trial::arguments)& arguments() const { return arguments_; }
  std::vector<uint64_t> possible_cuts() const;

  Builder& T;
  const Style style;
  Dice dice;  ///< The current step's.

 private:
  struct OpenKernel {
    KernelOptions options;
    size_t host_tiles;
    size_t host_variables;
    uint64_t divided = 0;  ///< The id of the host's tile that the blocks write.
  };

  void divide_host_tile();
  Expr extent_of_parameter(index_t size);
  Region storage(const Shape& shape, const Needs& needs);
  Region disguised(const Shape& shape, const Needs& needs, int layers);
  Region slice_of_larger(const Shape& shape, Needs needs, int layers);
  Region view_of_other(const Shape& shape, Needs needs, int layers);
  void annotate(const Region& tile, Memory where);
  index_t ragged(index_t size);
  Region destination(index_t rows, index_t columns, const Needs& needs, const Turn& turn);
  /// Among the tiles of this level, or of the host.
  std::optional<Tile> choose(Callback<bool(const Tile&)> suits, bool of_host = false);
  Tile cut(Tile tile, index_t rows, index_t columns);
  Slice range(index_t size, index_t within);

  const Recipe& recipe_;
  decltype(test::Trial::arguments) arguments_;
  std::optional<OpenKernel> kernel_;
  Turn block_ = {0, 1};
  Turn visit_ = {0, 1};
  int depth_ = 0;
  std::vector<Expr> scalars_;
  std::list<Var> variables_;
  std::vector<Tile> tiles_;
  std::set<uint64_t> changed_;
  std::vector<uint64_t> step_keys_;
  std::vector<uint64_t> size_keys_;
};

index_t count_of(const Shape& shape);

}  // namespace tilepp::fuzz
