#pragma once

// The types of the annotated language. Every translation parses this, so it includes no heavy standard header.

#if __cplusplus < 202002L
#error "Tilepp kernels need C++20: compile with -std=c++20"
#endif

#include <cstdint>
#include <initializer_list>

#ifdef __TILEPP__
#pragma clang system_header
#endif

namespace tilepp::annotated {

/// Sizes, indices and loop variables.
using index_t = int64_t;

/// A size that the arguments decide, declared as `constexpr Dim Rows{"Rows"};`. Dims of one name are one size.
struct Dim {
  char name[64];

  /// Only in a kernel's body.
  operator index_t() const;
};

/// A dtype as a value.
template <class E>
struct Type {
  using type = E;
};
template <class A, class B>
constexpr bool operator==(Type<A>, Type<B>) {
  return __is_same(A, B);
}

struct All {};
/// As a subscript, the whole axis.
inline constexpr All all;

/// As a subscript, part of an axis. `slice` makes one.
class Slice {
  Slice();
};

/// What kernels use without naming it.
namespace builtin {

template <bool Condition, class A, class B>
struct Pick {
  using type = A;
};
template <class A, class B>
struct Pick<false, A, B> {
  using type = B;
};

/// A number, an unscoped enumerator, or a Dim.
template <class E>
concept Scalar = requires(E value, void (*take)(double)) { take(value); };

enum class Format { f16, bf16, f8e4m3, f8e5m2, f4e2m1, f8e8m0, i4, u4 };

/// A float of 16 or 8 bits. Two of one type give that type; with anything else it acts as a `float`.
template <Format F>
class NarrowFloat {
 public:
  NarrowFloat() = default;
  NarrowFloat(Scalar auto value);
  operator float() const;

  NarrowFloat& operator+=(Scalar auto other) { return *this = *this + other; }
  NarrowFloat& operator-=(Scalar auto other) { return *this = *this - other; }
  NarrowFloat& operator*=(Scalar auto other) { return *this = *this * other; }
  NarrowFloat& operator/=(Scalar auto other) { return *this = *this / other; }

 private:
  [[maybe_unused]] typename Pick<F == Format::f16 || F == Format::bf16, uint16_t, uint8_t>::type bits_;
};
template <Format F>
NarrowFloat<F> operator-(NarrowFloat<F> a);
template <Format F>
NarrowFloat<F> operator+(NarrowFloat<F> a, NarrowFloat<F> b);
template <Format F>
NarrowFloat<F> operator-(NarrowFloat<F> a, NarrowFloat<F> b);
template <Format F>
NarrowFloat<F> operator*(NarrowFloat<F> a, NarrowFloat<F> b);
template <Format F>
NarrowFloat<F> operator/(NarrowFloat<F> a, NarrowFloat<F> b);

/// A type that only holds values. In arithmetic it acts as a `Wide`, which is `float` or `int`.
template <Format F, class Wide>
class StorageOnly {
 public:
  StorageOnly() = default;
  StorageOnly(Scalar auto value);
  operator Wide() const;

  StorageOnly& operator+=(Scalar auto other) { return *this = Wide(*this) + other; }
  StorageOnly& operator-=(Scalar auto other) { return *this = Wide(*this) - other; }
  StorageOnly& operator*=(Scalar auto other) { return *this = Wide(*this) * other; }
  StorageOnly& operator/=(Scalar auto other) { return *this = Wide(*this) / other; }

 private:
  [[maybe_unused]] uint8_t bits_;
};

template <class E>
inline constexpr bool is_narrow = false;
template <Format F>
inline constexpr bool is_narrow<NarrowFloat<F>> = true;
template <class E>
inline constexpr bool is_integer = requires(E value) { value % value; };
template <class E>
inline constexpr bool is_dim = __is_same(E, Dim);

template <class E>
using Plain = typename Pick<is_dim<E>, index_t, E>::type;
template <class A, class B>
using Common = decltype(Plain<A>() + Plain<B>());
template <class E>
using Floating = typename Pick<is_integer<E>, double, Common<E, E>>::type;

/// What `T.address_of` gives.
struct Address {};

/// A braced list: a shape, say.
struct Values {
  Values() = default;
  template <class... E>
  Values(const E&... values);
  Values(const Values&) = default;
  Values& operator=(const Values&) = delete;
};

/// A scalar of any type.
class Number {
 public:
  /// This one lets options be `constexpr`.
  constexpr Number(int value = 0) : value_(value) {}
  Number(const Scalar auto& value);
  Number(const Number&) = default;
  Number& operator=(const Number&) = delete;

 private:
  [[maybe_unused]] int value_;
};

template <class E>
struct Optional {
  bool is_set = false;
  E value = {};

  constexpr Optional() = default;
  constexpr Optional(E given) : is_set(true), value(given) {}
};

// With the attribute, Clang does not warn of a variable that `auto` deduces from these.
typedef index_t Index __attribute__((unused));  // NOLINT(modernize-use-using)

struct [[nodiscard]] Loop {
  Loop begin() const;
  Loop end() const;
  bool operator!=(const Loop&) const;
  void operator++();
  Index operator*() const;
};

template <int N>
struct [[nodiscard]] Loops {
  typedef index_t Indices[N] __attribute__((unused));  // NOLINT(modernize-use-using)

  Loops begin() const;
  Loops end() const;
  bool operator!=(const Loops&) const;
  void operator++();
  Indices& operator*() const;
};

class AnyRegion {
 public:
  AnyRegion(const AnyRegion&) = default;
  /// `a(i, all) = b` would move no data. Use `T.copy`.
  AnyRegion& operator=(const AnyRegion&) = delete;

  /// A negative `axis` counts from the end.
  index_t shape(int axis) const;
};

template <class E>
concept IsRegion = __is_base_of(AnyRegion, E);
/// A region; or an element, which stands for the region that starts there and has the shape that the operation needs.
template <class E>
concept RegionOrStart = IsRegion<E> || Scalar<E>;

template <class E>
inline constexpr bool is_output = IsRegion<E>;
template <class E>
inline constexpr bool is_output<E&> = RegionOrStart<E>;

/// A braced list of variables, elements and regions to write.
struct Outputs {
  Outputs() = default;
  template <class... E>
    requires(is_output<E> && ...)
  Outputs(E&&... targets);
};

/// How many indices a layout's function takes; 0 if it is no such function.
template <class F>
inline constexpr int indices_of = requires(F f, index_t i) { f(i); }         ? 1
                                  : requires(F f, index_t i) { f(i, i); }    ? 2
                                  : requires(F f, index_t i) { f(i, i, i); } ? 3
                                                                             : 0;

template <class E>
concept Range = __is_same(E, All) || __is_same(E, Slice);

}  // namespace builtin

/// A tensor, a shared tile, a fragment, a local array, or a slice or view of one. Copies name the same memory.
template <class E>
class Region : public builtin::AnyRegion {
 public:
  using element_type = E;

  template <builtin::Scalar... Indices>
  E& operator()(Indices... indices) const;
  template <class... Subscripts>
    requires((builtin::Range<Subscripts> || ...) &&
             ((builtin::Range<Subscripts> || builtin::Scalar<Subscripts>) && ...))
  Region operator()(Subscripts... subscripts) const;

  static constexpr Type<E> dtype() { return {}; }
};

/// What `T.tuple` makes. Take it apart with a structured binding.
template <class... E>
struct Tuple;
// clang-format off
template <class A> struct Tuple<A> { A a; };
template <class A, class B> struct Tuple<A, B> { A a; B b; };
template <class A, class B, class C> struct Tuple<A, B, C> { A a; B b; C c; };
template <class A, class B, class C, class D> struct Tuple<A, B, C, D> { A a; B b; C c; D d; };
template <class A, class B, class C, class D, class E> struct Tuple<A, B, C, D, E> { A a; B b; C c; D d; E e; };
template <class A, class B, class C, class D, class E, class F>
struct Tuple<A, B, C, D, E, F> { A a; B b; C c; D d; E e; F f; };
// clang-format on

namespace builtin {

enum class Role { input, output, inout };
template <auto... Entries>
struct List {};
struct Dense {};
struct AnyStrides {};

template <Role R, class E, class Extents, class Steps = Dense>
struct Tensor : Region<E> {
  /// Takes any strides with the last equal to 1.
  using Strided = Tensor<R, E, Extents, AnyStrides>;
  /// Takes exactly these strides, in elements. The argument binds a Dim among them, which may be negative.
  template <auto... Entries>
  using Strides = Tensor<R, E, Extents, List<Entries...>>;
};

/// Regions of one shape that a combiner takes together.
template <class... E>
class Zip {
  Zip();
};

/// Narrow floats combine as `float`, and integers in the destination's type.
template <class Source, class Destination>
using Accumulator = typename Pick<is_integer<Source>, typename Pick<is_narrow<Destination>, float, Destination>::type,
                                  Common<Common<Source, float>, Destination>>::type;
template <class S, class D>
Accumulator<S, D> combined(const Region<S>&, const Region<D>&);
template <class S, Scalar D>
Accumulator<S, D> combined(const Region<S>&, const D&);
template <class... S, class... D>
Tuple<Accumulator<S, D>...> combined(const Zip<S...>&, const Zip<D...>&);
template <class E>
const E& any();
/// What a combiner takes.
template <class Source, class Destination>
using Combined = decltype(combined(any<Source>(), any<Destination>()));

template <class E>
E element_of(const Region<E>&);
template <class... E>
Tuple<E...> element_of(const Zip<E...>&);
/// An operand of a library operation. A function becomes one that is no template, and takes an element of `First`.
template <class First, class Given>
decltype(auto) operand_beside(const Given& given) {
  if constexpr (Scalar<Given> || requires { element_of(given); }) {
    return given;
  } else {
    return [&given](decltype(element_of(any<First>())) element) { return given(element); };
  }
}

}  // namespace builtin

using half = builtin::NarrowFloat<builtin::Format::f16>;
using bfloat16 = builtin::NarrowFloat<builtin::Format::bf16>;
using float8_e4m3 = builtin::NarrowFloat<builtin::Format::f8e4m3>;
using float8_e5m2 = builtin::NarrowFloat<builtin::Format::f8e5m2>;
using float4_e2m1 = builtin::StorageOnly<builtin::Format::f4e2m1, float>;
using float8_e8m0 = builtin::StorageOnly<builtin::Format::f8e8m0, float>;
using int4_t = builtin::StorageOnly<builtin::Format::i4, int>;
using uint4_t = builtin::StorageOnly<builtin::Format::u4, int>;

// Without an initializer, Clang blames its instantiation for the constants that stand before it in the same call.
template <class E>
inline constexpr Type<E> type_of = {};

inline constexpr Type<bool> boolean;
inline constexpr Type<int8_t> i8;
inline constexpr Type<int16_t> i16;
inline constexpr Type<int32_t> i32;
inline constexpr Type<int64_t> i64;
inline constexpr Type<uint8_t> u8;
inline constexpr Type<uint16_t> u16;
inline constexpr Type<uint32_t> u32;
inline constexpr Type<uint64_t> u64;
inline constexpr Type<float8_e4m3> f8e4m3;
inline constexpr Type<float8_e5m2> f8e5m2;
inline constexpr Type<half> f16;
inline constexpr Type<bfloat16> bf16;
inline constexpr Type<float> f32;
inline constexpr Type<double> f64;
inline constexpr Type<float4_e2m1> f4e2m1;
inline constexpr Type<float8_e8m0> f8e8m0;
inline constexpr Type<int4_t> i4;
inline constexpr Type<uint4_t> u4;

}  // namespace tilepp::annotated
