#pragma once

// Expressions and the storage that they name. Nodes are immutable and shared, and check themselves when built.
// Variables and buffers are identified by their handles; names are only for people.

#include <tilepp/error.h>

#include <memory>
#include <variant>
#include <vector>

#include "ir/scalar.h"

namespace tilepp::ir {

struct VariableNode {
  std::string name;
  DType dtype;
  bool is_mutable;
};
using Variable = std::shared_ptr<const VariableNode>;
Variable make_variable(std::string name, DType dtype = i64, bool is_mutable = false);

struct ExprNode;

/// A typed scalar expression without side effects. The default one is null.
class Expr {
 public:
  Expr() = default;
  Expr(Scalar value);
  Expr(Variable variable);
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode* get() const { return node_.get(); }
  inline DType dtype() const;
  /// The node as a Scalar, Variable, Call, Load or AddressOf; null when it is another.
  template <class T>
  const T* as() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

enum class Space : uint8_t {
  global,
  shared,
  fragment,  ///< Registers, spread over the block.
  local,     ///< An array that behaves like so many mutable scalars.
  tensor,    ///< Columns of tensor memory. Only lowering makes these.
};
std::string_view name_of(Space space);

/// An allocation. Only a global one has a shape or strides that are not constants; they are host values.
struct BufferNode {
  std::string name;
  Space space;
  DType dtype;
  std::vector<Expr> shape;
  std::vector<Expr> strides;  ///< In elements. Row-major unless the tensor was declared strided.
  Location where;
};
using Buffer = std::shared_ptr<const BufferNode>;
/// With no `strides`, the buffer is dense and row-major.
Buffer make_buffer(std::string name, Space space, DType dtype, std::vector<Expr> shape, Location where,
                   std::vector<Expr> strides = {});

/// How a slice takes one axis: elements `start + i * step` for i in [0, size). With no `size` it takes `start` alone
/// and drops the axis. `size` is never negative, and `step` never 0.
struct Cut {
  Expr start;
  Expr size;
  Expr step;
};

struct ViewNode;
using View = std::shared_ptr<const ViewNode>;

/// A region as the user wrote it: a buffer under any number of slices, reshapes and transposes. An element is inside
/// only if it is inside at every level. The expressions here are i64 and never read state.
struct ViewNode {
  enum class Kind : uint8_t {
    whole,
    slice,
    reshape,    ///< The base's bytes in row-major order, with this shape and dtype. The base is contiguous.
    transpose,  ///< The last two axes swapped.
  };
  Kind kind;
  Buffer buffer;
  DType dtype;
  std::vector<Expr> shape;
  View base;              ///< Null for `whole`.
  std::vector<Cut> cuts;  ///< For `slice`: one for each axis of the base.
  /// Off where the library vouches that it touches only elements that are inside. That counts only in T.Threads,
  /// because passes move other loads out of their conditions. Views made from this one are guarded.
  bool is_guarded = true;

  int rank() const { return static_cast<int>(shape.size()); }
};
View whole(Buffer buffer);
View sliced(View base, std::vector<Cut> cuts);
View reshaped(View base, std::vector<Expr> shape, DType dtype);
View transposed(View base);
View unguarded(const View& view);

/// An element at the tile level. Outside a global view it reads as 0 and ignores writes; outside others it is an error.
struct Element {
  View view;
  std::vector<Expr> indices;  ///< i64, one for each axis.
};

/// An element after normalization: a `dtype` at `offset * unit` bytes into the buffer. It is in bounds when evaluated.
struct Pointer {
  Buffer buffer;
  Expr offset;
  int unit;
  DType dtype;
};
/// Element `offset` of the buffer's own dtype.
Pointer pointer_to(Buffer buffer, Expr offset);

using Place = std::variant<Element, Pointer>;
const Buffer& buffer_of(const Place& place);
DType dtype_of(const Place& place);

struct Call {
  Op op;
  std::vector<Expr> operands;
};

/// The element's value when the statement that holds this runs.
struct Load {
  Place place;
};

/// A mask of kinds of access.
enum Access : uint8_t {
  reads = 1,
  writes = 2,
  updates_atomically = 4,
  starts_writing = 8,   ///< Asynchronously: the data is there only after a wait.
  by_async_proxy = 16,  ///< With the others: TMA or wgmma does it, so ordinary accesses need a proxy fence.
  synchronizes = 32,    ///< It is one of the compiler's own mbarriers, which need no ordering from outside.
};

/// For hardware operations and inline PTX: a u64 global address, or a u32 address in shared or tensor memory.
struct AddressOf {
  Place place;
  /// What the instruction does there. The default is for the user's own PTX, of which nothing is known.
  unsigned access = reads | writes;
  int bytes = 0;  ///< How many it touches in each thread; 0 if that is not a few, or not known.
};

struct ExprNode {
  std::variant<Scalar, Variable, Call, Load, AddressOf> value;
  DType dtype;
  bool reads_state;  ///< It holds a load or a mutable variable, so it may not move past a statement.
  int size;          ///< Nodes in the tree; saturates.
  size_t hash;       ///< Equal for expressions that are `same`.
};

DType Expr::dtype() const { return node_->dtype; }
template <class T>
const T* Expr::as() const {
  return std::get_if<T>(&node_->value);
}

/// An integer or boolean constant, or that number as a float.
Expr constant(int64_t value, DType dtype = i64);
/// Operands must fit the operation's signature: nothing converts implicitly. Folds constant operands, and integer
/// identities such as `x + 0` and `true && x`.
Expr call(Op op, std::vector<Expr> operands);
Expr cast(Expr value, DType to);
Expr reinterpret(Expr value, DType to);
Expr load(Place place);
Expr address_of(Place place, unsigned access = reads | writes, int bytes = 0);

/// The value of an integer or boolean constant.
std::optional<int64_t> as_integer(const Expr& expr);
/// The call, if `expr` is one of `op`.
const Call* as_call(const Expr& expr, Op op);
/// Equal trees over the very same variables and buffers.
bool same(const Expr& a, const Expr& b);
bool same(const View& a, const View& b);

Expr product(const std::vector<Expr>& factors);
std::vector<Expr> row_major_strides(const std::vector<Expr>& shape);
std::vector<Expr> constants(const std::vector<int64_t>& values);
/// The extents, if all are constants.
std::optional<std::vector<int64_t>> static_shape(const std::vector<Expr>& shape);

// Shorthands for `call`. A plain number takes the dtype of the other operand. `==` and `!=` are left out so that
// nobody takes them for tests of identity.
#define TILEPP_BINARY(function, op)                                                              \
  inline Expr function(const Expr& a, const Expr& b) { return call(Op::op, {a, b}); }            \
  inline Expr function(const Expr& a, int64_t b) { return function(a, constant(b, a.dtype())); } \
  inline Expr function(int64_t a, const Expr& b) { return function(constant(a, b.dtype()), b); }
TILEPP_BINARY(operator+, add)
TILEPP_BINARY(operator-, sub)
TILEPP_BINARY(operator*, mul)
TILEPP_BINARY(operator/, div)
TILEPP_BINARY(operator%, mod)
TILEPP_BINARY(operator<, lt)
TILEPP_BINARY(operator<=, le)
TILEPP_BINARY(eq, eq)
TILEPP_BINARY(ne, ne)
TILEPP_BINARY(min, min)
TILEPP_BINARY(max, max)
TILEPP_BINARY(ceildiv, ceildiv)
#undef TILEPP_BINARY
inline Expr both(const Expr& a, const Expr& b) { return call(Op::logical_and, {a, b}); }
inline Expr either(const Expr& a, const Expr& b) { return call(Op::logical_or, {a, b}); }
inline Expr negation(const Expr& a) { return call(Op::logical_not, {a}); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) { return call(Op::select, {condition, a, b}); }
inline Expr truth(bool value) { return constant(value, boolean); }

}  // namespace tilepp::ir
