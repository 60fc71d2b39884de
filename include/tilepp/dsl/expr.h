#pragma once

// Run-time scalars of the embedded language.

#include <tilepp/dtype.h>
#include <tilepp/error.h>

#include <array>
#include <concepts>
#include <memory>
#include <optional>
#include <vector>

/// A default argument that names the caller's line.
#define TILEPP_CALLER std::source_location::current()

namespace tilepp {

class Expr;

namespace dsl {
struct Value;
class Trace;
/// Of traced loops and branches so far. It tells whether a handle is older than one of them.
uint64_t count_of_bodies();

/// What an Expr or a Region needs to notice that a traced loop or branch changes it.
struct Age {
  uint64_t born = count_of_bodies();
  bool has_moved = false;  ///< Another handle took its place, as when a vector grows.
};

void swap_handles(std::vector<Expr>& a, std::vector<Expr>& b) noexcept;
/// The line that made the value.
Location origin_of(const Value* value);

/// Makes a static_assert fail only when its template is used.
template <class...>
inline constexpr bool is_allowed = false;

/// Turns `if (value)` into an error that names the remedy.
struct NoCondition {
  template <std::same_as<bool> Bool>
  explicit operator Bool() const {
    static_assert(is_allowed<Bool>, "C++ cannot branch on a traced value: use T.If, T.While or T.if_then_else");
    return false;
  }
};
}  // namespace dsl

template <class T>
concept PlainNumber = std::is_arithmetic_v<T> && sizeof(T) <= 8;

/// A value that is known when the program runs. It never changes: assigning to an `Expr` names another value,
/// and is an error inside a traced loop or branch that the `Expr` is older than. It does not convert to `bool`; branch
/// on it with `T.If`.
class Expr : public dsl::NoCondition {
 public:
  Expr() = default;
  template <PlainNumber T>
  Expr(T number)
      : Expr(std::is_floating_point_v<T> ? from_double(static_cast<double>(number), type_of<T>)
                                         : from_integer(static_cast<int64_t>(number), type_of<T>)) {}
  explicit Expr(std::shared_ptr<const dsl::Value> node) : node_(std::move(node)) {}
  Expr(const Expr& other);
  Expr(Expr&& other) noexcept;
  Expr& operator=(const Expr& other) &;
  ~Expr();

  DType dtype(Location where = TILEPP_CALLER) const;
  /// The value of an integer that is known while tracing.
  std::optional<index_t> constant() const;
  const dsl::Value* node() const { return node_.get(); }

 private:
  friend struct Operand;
  friend void dsl::swap_handles(std::vector<Expr>& a, std::vector<Expr>& b) noexcept;

  static Expr from_integer(int64_t number, DType dtype);
  static Expr from_double(double number, DType dtype);

  std::shared_ptr<const dsl::Value> node_;
  dsl::Age age_;
};

template <size_t N>
using Tuple = std::array<Expr, N>;

class Var;

/// An argument that is any scalar, with the line that passed it.
struct Operand {
  Expr value;
  Location where;

  Operand(const Expr& expr, Location caller = TILEPP_CALLER);
  Operand(Expr&& temporary, Location caller = TILEPP_CALLER);
  Operand(const Var& variable, Location caller = TILEPP_CALLER);
  template <PlainNumber T>
  Operand(T number, Location caller = TILEPP_CALLER) : value(number), where(caller) {}
};

// X(operator, name in the IR)
#define TILEPP_ARITHMETIC_OPERATORS(X) \
  X(+, add) X(-, sub) X(*, mul) X(/, div) X(%, mod) X(&, bit_and) X(|, bit_or) X(^, bit_xor) X(<<, shl) X(>>, shr)

#define TILEPP_DECLARE(symbol, name) Expr operator symbol(const Operand& a, const Operand& b);
TILEPP_ARITHMETIC_OPERATORS(TILEPP_DECLARE)
#undef TILEPP_DECLARE
Expr operator==(const Operand& a, const Operand& b);
Expr operator!=(const Operand& a, const Operand& b);
Expr operator<(const Operand& a, const Operand& b);
Expr operator<=(const Operand& a, const Operand& b);
Expr operator>(const Operand& a, const Operand& b);
Expr operator>=(const Operand& a, const Operand& b);
/// These two read the elements in `b` only where `a` leaves the result open. They refuse a call in `b` that changes
/// something, such as an atomic, since C++ has made that call already.
Expr operator&&(const Operand& a, const Operand& b);
Expr operator||(const Operand& a, const Operand& b);
Expr operator+(const Operand& a);
Expr operator-(const Operand& a);
Expr operator~(const Operand& a);
Expr operator!(const Operand& a);

/// A mutable scalar, from `T.alloc_var`. Like an `int`, a copy is a new variable that starts with the same value.
class Var : public dsl::NoCondition {
 public:
  explicit Var(const Expr& handle) : handle_(handle) {}
  Var(const Var& other, Location where = TILEPP_CALLER);
  /// Takes the place of the copy assignment, which could not learn the caller's line.
  Var& operator=(const Var&) && = delete;

  Var& operator=(const Operand& value) &;
#define TILEPP_DECLARE(symbol, name) Var& operator symbol##=(const Operand & value)&;
  TILEPP_ARITHMETIC_OPERATORS(TILEPP_DECLARE)
#undef TILEPP_DECLARE

  /// Its value now.
  Expr read(Location where = TILEPP_CALLER) const;
  operator Expr() const { return read(Location()); }
  DType dtype() const { return handle_.dtype(); }
  const dsl::Value* node() const { return handle_.node(); }

 private:
  Expr handle_;
};

namespace dsl {
/// An Expr, an Element or a Var.
template <class T>
concept Traced = std::is_base_of_v<NoCondition, std::remove_reference_t<T>>;
}  // namespace dsl

// C++'s own logical operators would reach for NoCondition, so these match more exactly.
template <dsl::Traced A>
Expr operator!(A&& a) {
  const Location where = dsl::origin_of(a.node());
  return !Operand(std::forward<A>(a), where);
}
#define TILEPP_DEFINE(symbol)                                   \
  template <dsl::Traced A>                                      \
  Expr operator symbol(A&& a, const Operand& b) {               \
    return Operand(std::forward<A>(a), b.where) symbol b;       \
  }                                                             \
  template <dsl::Traced A>                                      \
  Expr operator symbol(A&& a, PlainNumber auto b) {             \
    const Operand right(b, dsl::origin_of(a.node()));           \
    return std::forward<A>(a) symbol right;                     \
  }                                                             \
  template <dsl::Traced B>                                      \
  Expr operator symbol(PlainNumber auto a, B&& b) {             \
    const Operand left(a, dsl::origin_of(b.node()));            \
    return left symbol Operand(std::forward<B>(b), left.where); \
  }
TILEPP_DEFINE(&&)
TILEPP_DEFINE(||)
#undef TILEPP_DEFINE

/// An argument that is a variable to change, with the line that passed it.
struct VarOperand {
  Var& variable;
  Location where;

  VarOperand(Var& target, Location caller = TILEPP_CALLER) : variable(target), where(caller) {}
};
Var& operator++(VarOperand a);
Var& operator--(VarOperand a);
Expr operator++(VarOperand a, int);
Expr operator--(VarOperand a, int);

}  // namespace tilepp

/// The usual swap touches no element, so a traced loop or branch would not notice it.
template <>
constexpr void std::vector<tilepp::Expr>::swap(std::vector<tilepp::Expr>& other) noexcept {
  if (!std::is_constant_evaluated()) tilepp::dsl::swap_handles(*this, other);
}
