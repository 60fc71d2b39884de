#pragma once

// The annotated language: kernels are ordinary C++, and the `tilepp` command translates them. See docs/annotated.md.
//
// Any C++20 compiler or editor can check a kernel against these declarations; only `tilepp` gives them a meaning.
// A region's rank and shape are no part of its type, so `tilepp` checks those.

#include <tilepp/annotated/numeric_limits.h>
#include <tilepp/annotated/types.h>
#include <tilepp/library.h>
#include <tilepp/operation_options.h>

#ifdef __clang__
#define TILEPP_KERNEL __attribute__((annotate("tilepp_kernel")))
#else
#define TILEPP_KERNEL
// A block's index often goes unused, and GCC has no way to excuse only that.
#pragma GCC diagnostic ignored "-Wunused-variable"
#endif

#ifdef __TILEPP__
#pragma clang system_header
#endif

namespace tilepp::annotated {

// Parameters. Each extent is an integer or a Dim.

template <class E, auto... Extents>
using In = builtin::Tensor<builtin::Role::input, E, builtin::List<Extents...>>;
template <class E, auto... Extents>
using Out = builtin::Tensor<builtin::Role::output, E, builtin::List<Extents...>>;
template <class E, auto... Extents>
using InOut = builtin::Tensor<builtin::Role::inout, E, builtin::List<Extents...>>;

/// Elements `start + i * step` for i in [0, size). A size below 0 is 0.
Slice slice(index_t start, index_t size, index_t step = 1);

using tilepp::Blocked;
using tilepp::Cache;
using tilepp::GemmOptions;
using tilepp::KernelOptions;
using tilepp::MemoryOrder;
using tilepp::no_block;
using tilepp::PipelineOptions;
using tilepp::Role;
using tilepp::Swizzle;
#define TILEPP_OPTIONS(name, Options, ...) using tilepp::Options;
TILEPP_LIBRARY(TILEPP_OPTIONS)
#undef TILEPP_OPTIONS
using CopyOptions = BasicCopyOptions<builtin::Number>;
using ScanOptions = BasicScanOptions<builtin::Optional, builtin::Values>;
using ReduceOptions = BasicReduceOptions<builtin::Values>;
using AtomicOptions = BasicAtomicOptions<builtin::Optional>;
using CallOptions = BasicCallOptions<index_t>;

namespace builtin {

/// The type of `T`.
struct Language {
  // Loops, for a range-`for`. With several indices, take them by a structured binding.
  // Where options could stand, a bound is a deduced parameter, so that a braced list such as `{3}` means options.

  static Loop Kernel(index_t x, KernelOptions options = {});
  static Loops<2> Kernel(index_t x, Scalar auto y, KernelOptions options = {}) {
    return Kernel<2>(x, static_cast<index_t>(y), options);
  }
  static Loops<3> Kernel(index_t x, index_t y, Scalar auto z, KernelOptions options = {}) {
    return Kernel<3>(x, y, static_cast<index_t>(z), options);
  }
  static Loop Parallel(index_t extent);
  template <Scalar... Rest>
  static Loops<2 + sizeof...(Rest)> Parallel(index_t first, index_t second, Rest... rest);
  static Loop Serial(index_t stop);
  static Loop Serial(index_t start, index_t stop, index_t step = 1);
  static Loop Unroll(index_t stop);
  static Loop Unroll(index_t start, index_t stop, index_t step = 1);
  static Loop Pipelined(index_t stop, PipelineOptions options = {});
  static Loop Pipelined(index_t start, Scalar auto stop, PipelineOptions options = {}) {
    return Pipelined<2>(start, static_cast<index_t>(stop), options);
  }
  static Loop Threads();

  /// Ends the run with `why` and the values involved, unless `condition` holds.
  static void require(bool condition, const char* why = "");
  /// Prints a line, with a value for each `{}`. With a region among the values, it prints a line for each element.
  template <class... Arguments>
  static void print(const char* format, const Arguments&... values);

  // Storage, uninitialized.

  template <class E>
  static Region<E> alloc_global(Values shape, Type<E> dtype);
  template <class E>
  static Region<E> alloc_shared(Values shape, Type<E> dtype);
  template <class E>
  static Region<E> alloc_fragment(Values shape, Type<E> dtype);
  template <class E>
  static Region<E> alloc_local(Values shape, Type<E> dtype);
  static void annotate_layout(const AnyRegion& fragment, Blocked layout);
  static void annotate_layout(const AnyRegion& shared, Swizzle layout);
  /// `function` takes an element's indices. It gives the thread that holds it, or its place in a shared tile.
  template <class Function>
    requires(indices_of<Function> > 0)
  static void annotate_layout(const AnyRegion& tile, Function function) {
    layout_values(tile, indices_of<Function>, [&](Tuple<index_t, index_t, index_t> at) -> index_t {
      if constexpr (indices_of<Function> == 1) {
        return function(at.a);
      } else if constexpr (indices_of<Function> == 2) {
        return function(at.a, at.b);
      } else {
        return function(at.a, at.b, at.c);
      }
    });
  }

  template <class E>
  static Region<E> view(const Region<E>& base, Values shape);
  template <class E>
  static Region<E> view(const AnyRegion& base, Values shape, Type<E> dtype);
  template <class E>
  static Region<E> transposed(const Region<E>& base);

  // Operations on regions. On the host they use the whole device.

  static void copy(const RegionOrStart auto& source, const RegionOrStart auto& destination, CopyOptions options = {});
  static void fill(const AnyRegion& destination, Scalar auto value);
  static void clear(const AnyRegion& destination);

#define TILEPP_SCAN(function)                                              \
  static void function(const AnyRegion& values, ScanOptions options = {}); \
  static void function(const AnyRegion& source, const IsRegion auto& destination, ScanOptions options = {});
  TILEPP_SCAN(cumsum)
  TILEPP_SCAN(cumprod)
  TILEPP_SCAN(cummax)
  TILEPP_SCAN(cummin)
#undef TILEPP_SCAN

#define TILEPP_REDUCTION(function) \
  static void function(const AnyRegion& source, const RegionOrStart auto& destination, ReduceOptions options = {});
  TILEPP_REDUCTION(reduce_sum)
  TILEPP_REDUCTION(reduce_prod)
  TILEPP_REDUCTION(reduce_max)
  TILEPP_REDUCTION(reduce_min)
  TILEPP_REDUCTION(reduce_absmax)
  TILEPP_REDUCTION(reduce_argmax)
#undef TILEPP_REDUCTION

  // `combine(left, right)` is associative. It takes and returns a scalar, or a tuple where the regions are zipped.

  template <class Source, class Destination, class Combine, class V = Combined<Source, Destination>>
  static void scan(const Source& source, const Destination& destination, Combine combine, ScanOptions options = {}) {
    scan_values(source, destination, [&](V left, V right) { return combine(left, right); }, options);
  }
  template <class Source, class Combine, class = Combined<Source, Source>>
  static void scan(const Source& values, Combine combine, ScanOptions options = {}) {
    scan(values, values, combine, options);
  }
  template <class Source, class Destination, class Combine, class V = Combined<Source, Destination>>
  static void reduce(const Source& source, const Destination& destination, Combine combine,
                     ReduceOptions options = {}) {
    reduce_values(source, destination, [&](V left, V right) { return combine(left, right); }, options);
  }
  template <class... E>
  static Zip<E...> zip(const Region<E>&... regions);
  template <Scalar... E>
  static constexpr Tuple<Plain<E>...> tuple(E... values) {
    return {values...};
  }

  /// `c += a * b`, for shapes (M, K), (K, N) and (M, N) after any transposition. On the host, leading axes are a batch.
  static void gemm(const AnyRegion& a, const AnyRegion& b, const AnyRegion& c, GemmOptions options = {});
  /// An operand of `gemm`: each group of neighbours along K times its scale. `scales` has the shape of `values`, with K
  /// divided by the group's length.
  template <class E>
  static Region<E> scaled(const Region<E>& values, const AnyRegion& scales);

  /// On the host, a source for scans, reductions and sorts: segment `s` of `x` is `offsets(s)` up to `offsets(s + 1)`.
  template <class E>
  static Region<E> segments(const Region<E>& x, const AnyRegion& offsets);
  template <class... E>
  static Zip<E...> segments(const Zip<E...>& x, const AnyRegion& offsets);

  // The library. <tilepp/library.h> lists each operation's operands.

#define TILEPP_DECLARE(name, Options, fewest, most)                                              \
  template <class A, class B>                                                                    \
    requires((fewest) <= 2)                                                                      \
  static void name(const A& a, const B& b, Options options = {}) {                               \
    name##_values(options, a, operand_beside<A>(b));                                             \
  }                                                                                              \
  template <class A, class B, class C>                                                           \
    requires((fewest) <= 3 && 3 <= (most) && !__is_same(C, Options))                             \
  static void name(const A& a, const B& b, const C& c, Options options = {}) {                   \
    name##_values(options, a, operand_beside<A>(b), operand_beside<A>(c));                       \
  }                                                                                              \
  template <class A, class B, class C, class D>                                                  \
    requires(4 <= (most) && !__is_same(D, Options))                                              \
  static void name(const A& a, const B& b, const C& c, const D& d, Options options = {}) {       \
    name##_values(options, a, operand_beside<A>(b), operand_beside<A>(c), operand_beside<A>(d)); \
  }
  TILEPP_LIBRARY(TILEPP_DECLARE)  // NOLINT(bugprone-macro-parentheses)
#undef TILEPP_DECLARE

#define TILEPP_DECLARE(name, type) static Tuple<type, type, type, type> name(uint64_t seed, uint64_t counter);
  TILEPP_RANDOM(TILEPP_DECLARE)
#undef TILEPP_DECLARE

  // Atomics. On an element they return its old value.

#define TILEPP_ATOMIC(function)                                                                  \
  template <Scalar E>                                                                            \
  static E function(E& target, Scalar auto value, AtomicOptions options = {});                   \
  static void function(Scalar auto& start, const AnyRegion& source, AtomicOptions options = {}); \
  static void function(const AnyRegion& destination, const RegionOrStart auto& source, AtomicOptions options = {});
  TILEPP_ATOMIC(atomic_add)
  TILEPP_ATOMIC(atomic_max)
  TILEPP_ATOMIC(atomic_min)
  TILEPP_ATOMIC(atomic_exchange)
  TILEPP_ATOMIC(atomic_and)
  TILEPP_ATOMIC(atomic_or)
  TILEPP_ATOMIC(atomic_xor)
#undef TILEPP_ATOMIC
  template <Scalar E>
  static E atomic_cas(E& target, Scalar auto expected, Scalar auto desired, AtomicOptions options = {});
  template <Scalar E>
  static E atomic_load(const E& source, AtomicOptions options = {});
  static void atomic_store(Scalar auto& target, Scalar auto value, AtomicOptions options = {});

  /// On the host: waits for the device, and gives the element, which must be inside its region.
  template <Scalar E>
  static E read(const E& source);

  // Math. Operands convert to their common type, and for a function of floats an integer converts to double.

  // clang-format off
#define TILEPP_UNARY(function) template <Scalar A> static Floating<A> function(A x);
  TILEPP_UNARY(exp) TILEPP_UNARY(exp2) TILEPP_UNARY(expm1) TILEPP_UNARY(log) TILEPP_UNARY(log2) TILEPP_UNARY(log10)
  TILEPP_UNARY(log1p) TILEPP_UNARY(sqrt) TILEPP_UNARY(rsqrt) TILEPP_UNARY(cbrt) TILEPP_UNARY(erf) TILEPP_UNARY(erfc)
  TILEPP_UNARY(sin) TILEPP_UNARY(cos) TILEPP_UNARY(tan) TILEPP_UNARY(asin) TILEPP_UNARY(acos) TILEPP_UNARY(atan)
  TILEPP_UNARY(sinh) TILEPP_UNARY(cosh) TILEPP_UNARY(tanh) TILEPP_UNARY(floor) TILEPP_UNARY(ceil) TILEPP_UNARY(trunc)
  TILEPP_UNARY(round) TILEPP_UNARY(rint)
#undef TILEPP_UNARY
#define TILEPP_BINARY(function) template <Scalar A, Scalar B> static Floating<Common<A, B>> function(A a, B b);
  TILEPP_BINARY(pow) TILEPP_BINARY(atan2) TILEPP_BINARY(hypot) TILEPP_BINARY(fmod) TILEPP_BINARY(copysign)
#undef TILEPP_BINARY
  template <Scalar A, Scalar B, Scalar C>
  static Floating<Common<Common<A, B>, C>> fma(A a, B b, C c);
  // clang-format on
  template <Scalar A>
  static Common<A, A> abs(A x);
  /// Like `clz`, it counts the bits of `x` in its own type.
  template <Scalar A>
  static Common<A, A> popcount(A x);
  template <Scalar A>
  static Common<A, A> clz(A x);
  /// The high half of the product.
  template <Scalar A, Scalar B>
  static Common<A, B> mulhi(A a, B b);
  /// `sum` plus the products of the bytes of `a` and `b`, which are both `int32_t` or both `uint32_t`.
  template <Scalar A, Scalar B>
  static Common<A, B> dp4a(A a, B b, Scalar auto sum);
  static bool isnan(Scalar auto x);
  static bool isinf(Scalar auto x);

  // These also compute at compile time, as in `constexpr int tiles = T.ceildiv(Width, 128)`.

  /// Like `max`, it propagates NaN.
  template <Scalar A, Scalar B, class C = Common<A, B>>
  static constexpr C min(A a, B b) {
    return C(b) < C(a) || C(b) != C(b) ? C(b) : C(a);
  }
  template <Scalar A, Scalar B, class C = Common<A, B>>
  static constexpr C max(A a, B b) {
    return C(a) < C(b) || C(b) != C(b) ? C(b) : C(a);
  }
  template <Scalar A, Scalar B, Scalar C>
  static constexpr Common<Common<A, B>, C> clamp(A x, B low, C high) {
    return min(max(x, low), high);
  }
  template <Scalar A, Scalar B, class C = Common<A, B>>
  static constexpr C floordiv(A a, B b) {
    return C(a) / C(b) - (C(a) % C(b) != 0 && (C(a) > 0) != (C(b) > 0));
  }
  template <Scalar A, Scalar B, class C = Common<A, B>>
  static constexpr C ceildiv(A a, B b) {
    return C(a) / C(b) + (C(a) % C(b) != 0 && (C(a) > 0) == (C(b) > 0));
  }
  template <Scalar A, Scalar B, class C = Common<A, B>>
  static constexpr C floormod(A a, B b) {
    const C rest = C(a) % C(b);
    return rest != 0 && (rest > 0) != (C(b) > 0) ? rest + C(b) : rest;
  }
  /// 0 at and below 1.
  template <Scalar A, class C = Common<A, A>>
  static constexpr C ceil_log2(A x) {
    return C(x) <= 1 ? 0 : 64 - __builtin_clzll(static_cast<unsigned long long>(C(x) - 1));
  }

  /// Reads the elements only of the operand that it picks.
  template <Scalar A, Scalar B>
  static Common<A, B> if_then_else(bool condition, A if_true, B if_false);
  template <class E>
  static E cast(Scalar auto value, Type<E> dtype);
  /// The same bits as another dtype of the same size.
  template <class E>
  static E reinterpret(Scalar auto value, Type<E> dtype);
  template <class E>
  static E infinity(Type<E> dtype);

  // Inside Threads. All 32 lanes of a warp take part in a shuffle, a vote or `sync_warp`.

#define TILEPP_SHUFFLE(function, operand) \
  template <Scalar E>                     \
  static Plain<E> function(E value, index_t operand);
  TILEPP_SHUFFLE(shuffle, lane)
  TILEPP_SHUFFLE(shuffle_up, distance)
  TILEPP_SHUFFLE(shuffle_down, distance)
  TILEPP_SHUFFLE(shuffle_xor, mask)
#undef TILEPP_SHUFFLE
  static bool vote_any(bool condition);
  static bool vote_all(bool condition);
  /// A bit for each lane.
  static uint32_t ballot(bool condition);
  static void sync_threads();
  static void sync_warp();
  /// `barrier` is in shared memory. A phase ends after `count` arrivals.
  static void mbarrier_init(uint64_t& barrier, index_t count);
  static void mbarrier_arrive(uint64_t& barrier);
  /// Waits for the end of the phase with this parity: 0 for the first, then 1, and so on.
  static void mbarrier_wait(uint64_t& barrier, index_t parity);
  /// From sm_100a on: asks to cancel a block that has not started. `answer` is a shared tile of 16 bytes.
  static void try_cancel(const AnyRegion& answer, uint64_t& barrier);
  /// Once the barrier's phase has ended: the index of the block that was cancelled, or `no_block`.
  static uint32_t query_cancel(const AnyRegion& answer);

  // Inside Parallel or Threads.

  /// `%0`, `%1`, ... in `text` stand for the outputs and then the inputs. A region's few elements share one register.
  static void ptx(const char* text, Outputs outputs = {}, Values inputs = {});
  /// An input of `ptx`: 64 bits for a global element, 32 for a shared one.
  static Address address_of(const Scalar auto& element);

  /// Calls the `__device__` function `name` of `source`. A region is passed as a pointer to its start.
  template <class E, class... Arguments>
  static E call_device(const char* source, const char* name, Type<E> result, const Arguments&... arguments);
  template <class... Arguments>
  static void call_device(const char* source, const char* name, const Arguments&... arguments);

  /// On the host: launches the `__global__` function `name` of `source`. A region is passed as a pointer to its start.
  template <class... Arguments>
  static void call_kernel(const char* source, const char* name, Values grid, Values block,
                          const Arguments&... arguments) {
    call_kernel_with(source, name, grid, block, {arguments...});
  }
  static void call_kernel_with(const char* source, const char* name, Values grid, Values block, Values arguments,
                               CallOptions options = {});

 private:
  // The loops, once their bounds are indices. Only a call that gives the number of bounds finds these.
  template <int Bounds>
  static Loops<Bounds> Kernel(index_t x, index_t y, KernelOptions options);
  template <int Bounds>
  static Loops<Bounds> Kernel(index_t x, index_t y, index_t z, KernelOptions options);
  template <int Bounds>
  static Loop Pipelined(index_t start, index_t stop, PipelineOptions options);

  // The wrappers above give these a combiner that is no template. C++ demands a body where a lambda is an argument.
  static void scan_values(const auto&, const auto&, const auto&, ScanOptions) {}
  static void reduce_values(const auto&, const auto&, const auto&, ReduceOptions) {}
  static void layout_values(const auto&, int, const auto&) {}
#define TILEPP_DECLARE(name, Options, ...) \
  static void name##_values(Options, const auto&...) {}
  TILEPP_LIBRARY(TILEPP_DECLARE)
#undef TILEPP_DECLARE
};

}  // namespace builtin

inline constexpr builtin::Language T;

}  // namespace tilepp::annotated
