#pragma once

// What a C++ expression stands for while a kernel is translated.
//
// Structs, arrays, references and pointers exist only here: the program gets their scalars. A Value is a cheap handle.
// As an object, its leaves may be written; as the result of reading one, they are Exprs and other things that never
// change, so it also serves as an object that is never modified.

#include <tilepp/dsl.h>

#include <variant>

namespace clang {
class FunctionDecl;
}

namespace tilepp::frontend {

struct Value;
using Box = std::shared_ptr<Value>;

struct Nothing {};

struct Mutable {
  std::shared_ptr<Var> variable;
};

/// An element of a region.
struct Place {
  Region region;
  std::vector<Expr> indices;
};

/// An array of scalars in local memory or, with `indices`, one of its rows.
struct LocalArray {
  Region region;
  std::vector<Expr> indices;
};

/// A struct's bases and fields, a lambda's captures, or an array's elements.
struct Aggregate {
  std::shared_ptr<std::vector<Value>> parts;
  bool is_array = false;
};

/// A field that is a reference.
struct Reference {
  Box target;
};

/// Its offset may change at run time, but never its array. A pointer that was never set has Nothing for an array.
struct Pointer {
  Box array;
  Box offset;
};

/// The object `condition ? first : second`.
struct Choice {
  Expr condition;
  Box first;
  Box second;
};

/// An object without a value yet, of a type that exists only at compile time. It can be given one value.
struct Slot {
  Box held;
};

struct Function {
  const clang::FunctionDecl* declaration;
};

struct Value : std::variant<Nothing, Expr, Mutable, Place, LocalArray, Aggregate, Reference, Pointer, Choice, Slot,
                            Function, Region, Slice, dsl::LoopHeader> {
  using variant::variant;

  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
};

Box box(Value value);
Value record_of(std::vector<Value> parts);
Value array_of(std::vector<Value> elements);
Expr integer(int64_t value, DType dtype = i64);

/// The scalar that `value` must be.
const Expr& scalar_in(const Value& value, const Location& where);
/// An aggregate's parts, or else the value alone.
std::vector<Value> parts_of(const Value& value);
/// The characters that a pointer to a constant string shows.
std::string text_in(const Value& pointer, const Location& where);
/// The number of elements in an array.
index_t length_of(const Value& array);
/// Whether the two are known to be one object, or one value.
bool identical(const Value& a, const Value& b);

// From an object to another. None of these reads or writes it.

Value member(const Value& record, size_t position, const Location& where);
Value subscript(const Value& array, const Expr& index, const Location& where);
Value choose(const Expr& condition, const Value& first, const Value& second);
Value pointer_into(const Value& array, const Expr& offset);
Value pointer_to(const Value& object);
Value dereference(const Value& pointer, const Location& where);
/// The length of an array that may be one of several, as an i64.
Expr chosen_length(const Value& array, const Location& where);

/// `pointer + distance`.
Value advance(const Value& pointer, const Expr& distance, const Location& where);
/// `a - b`.
Expr distance_between(const Value& a, const Value& b, const Location& where);

}  // namespace tilepp::frontend
