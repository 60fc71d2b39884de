#pragma once

// The embedded language: running C++ code against a Builder traces a Program. See docs/language.md.
// A wrong program throws tilepp::Error, with the caller's line.

#include <tilepp/dsl/arguments.h>
#include <tilepp/dsl/control.h>
#include <tilepp/dsl/library_operand.h>
#include <tilepp/dsl/standard_library.h>
#include <tilepp/program.h>

// The math functions, by their number of operands. Each is the operation of the same name in the IR.
// clang-format off
#define TILEPP_UNARY_FUNCTIONS(X)                                                                                   \
  X(abs) X(ceil_log2) X(popcount) X(exp) X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sqrt) X(rsqrt) X(cbrt) \
  X(erf) X(erfc) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(floor) X(ceil) X(trunc)     \
  X(round) X(rint) X(clz)
#define TILEPP_BINARY_FUNCTIONS(X) \
  X(min) X(max) X(floordiv) X(floormod) X(ceildiv) X(pow) X(atan2) X(hypot) X(fmod) X(copysign) X(mulhi)

// X(function, combiner in the IR)
#define TILEPP_SCANS(X) X(cumsum, sum) X(cumprod, product) X(cummax, max) X(cummin, min)
#define TILEPP_REDUCTIONS(X)                                                                                  \
  X(reduce_sum, sum) X(reduce_prod, product) X(reduce_max, max) X(reduce_min, min) X(reduce_absmax, absmax) \
  X(reduce_argmax, argmax)
// X(function, operation in the IR)
#define TILEPP_ATOMICS(X)                                                                 \
  X(atomic_add, add) X(atomic_max, max) X(atomic_min, min) X(atomic_exchange, exchange) \
  X(atomic_and, bit_and) X(atomic_or, bit_or) X(atomic_xor, bit_xor)
#define TILEPP_SHUFFLES(X) X(shuffle, index) X(shuffle_up, up) X(shuffle_down, down) X(shuffle_xor, butterfly)
// clang-format on

namespace tilepp {

/// A combiner of any number of values: it takes the left and the right operands.
using CombineValues = Callback<std::vector<Expr>(const std::vector<Expr>&, const std::vector<Expr>&)>;

class Builder {
 public:
  explicit Builder(std::string_view name, Location where = TILEPP_CALLER);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// Ends the trace. The Builder and its handles take no further use.
  Program finish(Location where = TILEPP_CALLER);

  // Parameters, in the order of the module's arguments.

  /// A size that the arguments decide.
  Expr dynamic(std::string_view name, Location where = TILEPP_CALLER);
  Expr scalar(std::string_view name, DType dtype, Location where = TILEPP_CALLER);
  Region input(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options = {});
  Region output(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options = {});
  Region inout(TextOperand name, const Extents& shape, DType dtype, const TensorOptions& options = {});
  /// Ends the run with `why` and the values involved, unless `condition` holds.
  void require(const Operand& condition, std::string_view why = {});

  // Storage. All but a variable starts uninitialized.

  Var alloc_var(DType dtype, const Expr& value = 0, std::string_view name = {}, Location where = TILEPP_CALLER);
  /// Evaluates `value` here, once, under a name.
  Expr let(const Operand& value, std::string_view name = {});
  Region alloc_global(const Extents& shape, DType dtype, std::string_view name = {}, Location where = TILEPP_CALLER);
  Region alloc_shared(const Extents& shape, DType dtype, std::string_view name = {}, Location where = TILEPP_CALLER);
  Region alloc_fragment(const Extents& shape, DType dtype, std::string_view name = {}, Location where = TILEPP_CALLER);
  Region alloc_local(const Extents& shape, DType dtype, std::string_view name = {}, Location where = TILEPP_CALLER);
  void annotate_layout(const Region& fragment, const Blocked& layout, Location where = TILEPP_CALLER);
  void annotate_layout(const Region& shared, const Swizzle& layout, Location where = TILEPP_CALLER);
  /// `function` takes an element's indices. It gives the thread that holds it, or its place in a shared tile.
  void annotate_layout(const Region& tile, Callback<Expr(Expr)> function, Location where = TILEPP_CALLER);
  void annotate_layout(const Region& tile, Callback<Expr(Expr, Expr)> function, Location where = TILEPP_CALLER);
  void annotate_layout(const Region& tile, Callback<Expr(Expr, Expr, Expr)> function, Location where = TILEPP_CALLER);
  /// The same, for a function of `rank` indices in a vector.
  void layout_values(const Region& tile, int rank, Callback<Expr(const std::vector<Expr>&)> function,
                     Location where = TILEPP_CALLER);

  static Region view(const Region& base, const Extents& shape, std::optional<DType> dtype = {},
                     Location where = TILEPP_CALLER);
  static Region transposed(const Region& base, Location where = TILEPP_CALLER);

  // Control flow. Loops go in a range-`for`.

  TracedLoop<1> Kernel(const Operand& x, const KernelOptions& options = {});
  TracedLoop<2> Kernel(const Operand& x, const Operand& y, const KernelOptions& options = {});
  TracedLoop<3> Kernel(const Operand& x, const Operand& y, const Operand& z, const KernelOptions& options = {});
  template <class... Rest>
  TracedLoop<1 + sizeof...(Rest)> Parallel(const Operand& extent, const Rest&... rest) {
    return {*trace_,
            {dsl::LoopHeader::Kind::parallel, {extent.value, Operand(rest, extent.where).value...}, extent.where}};
  }
  TracedLoop<1> Serial(const Operand& stop);
  TracedLoop<1> Serial(const Operand& start, const Operand& stop, const Operand& step = 1);
  TracedLoop<1> Unroll(const Operand& stop);
  TracedLoop<1> Unroll(const Operand& start, const Operand& stop, const Operand& step = 1);
  TracedLoop<1> Pipelined(const Operand& stop, const PipelineOptions& options = {});
  TracedLoop<1> Pipelined(const Operand& start, const Operand& stop, const PipelineOptions& options = {});
  TracedLoop<1> Threads(Location where = TILEPP_CALLER);

  Branch If(const Operand& condition, Callback<void()> body);
  void While(Callback<Expr()> condition, Callback<void()> body, Location where = TILEPP_CALLER);
  void Break(Location where = TILEPP_CALLER);
  /// Also ends a block, or an iteration of Parallel or Threads.
  void Continue(Location where = TILEPP_CALLER);

  // Operations on regions. On the host they use the whole device.

  void copy(const RegionOrStart& source, const RegionOrStart& destination, const CopyOptions& options = {},
            Location where = TILEPP_CALLER);
  void fill(const Region& destination, const Operand& value);
  void clear(const Region& destination, Location where = TILEPP_CALLER);

#define TILEPP_DECLARE(function, kind)                                                                  \
  void function(const Region& values, const ScanOptions& options = {}, Location where = TILEPP_CALLER); \
  void function(const Region& source, const Region& destination, const ScanOptions& options = {},       \
                Location where = TILEPP_CALLER);
  TILEPP_SCANS(TILEPP_DECLARE)
#undef TILEPP_DECLARE

#define TILEPP_DECLARE(function, kind)                                                                     \
  void function(const Region& source, const RegionOrStart& destination, const ReduceOptions& options = {}, \
                Location where = TILEPP_CALLER);
  TILEPP_REDUCTIONS(TILEPP_DECLARE)
#undef TILEPP_DECLARE

  // `combine(left, right)` is associative. It takes and returns an Expr, or a Tuple where the regions are zipped.

  void scan(const Region& values, Callback<Expr(Expr, Expr)> combine, const ScanOptions& options = {},
            Location where = TILEPP_CALLER);
  void scan(const Region& source, const Region& destination, Callback<Expr(Expr, Expr)> combine,
            const ScanOptions& options = {}, Location where = TILEPP_CALLER);
  template <size_t N, class Combine>
  void scan(const Zip<N>& values, const Combine& combine, const ScanOptions& options = {},
            Location where = TILEPP_CALLER) {
    scan(values, values, combine, options, where);
  }
  template <size_t N, class Combine>
  void scan(const Zip<N>& sources, const Zip<N>& destinations, const Combine& combine, const ScanOptions& options = {},
            Location where = TILEPP_CALLER) {
    scan_values(sources.regions, destinations.regions, over_vectors<N>(combine), options, where);
  }
  void reduce(const Region& source, const RegionOrStart& destination, Callback<Expr(Expr, Expr)> combine,
              const ReduceOptions& options = {}, Location where = TILEPP_CALLER);
  template <size_t N, class Combine>
  void reduce(const Zip<N>& sources, const Zip<N>& destinations, const Combine& combine,
              const ReduceOptions& options = {}, Location where = TILEPP_CALLER) {
    reduce_values(sources.regions, {destinations.regions.begin(), destinations.regions.end()}, over_vectors<N>(combine),
                  options, where);
  }
  /// The same, for code in which the number of regions is not fixed.
  void scan_values(const std::vector<Region>& sources, const std::vector<Region>& destinations, CombineValues combine,
                   const ScanOptions& options = {}, Location where = TILEPP_CALLER);
  void reduce_values(const std::vector<Region>& sources, const std::vector<RegionOrStart>& destinations,
                     CombineValues combine, const ReduceOptions& options = {}, Location where = TILEPP_CALLER);

  template <class... Regions>
  static Zip<sizeof...(Regions)> zip(const Regions&... regions) {
    return {{regions...}};
  }
  template <class... Values>
  static Tuple<sizeof...(Values)> tuple(const Values&... values) {
    return {Operand(values, Location()).value...};
  }

  /// `c += a * b`, for shapes (M, K), (K, N) and (M, N) after any transposition. On the host, leading axes are a batch.
  void gemm(const Region& a, const Region& b, const Region& c, const GemmOptions& options = {},
            Location where = TILEPP_CALLER);
  /// An operand of `gemm`: each group of neighbours along K times its scale. `scales` has the shape of `values`, with K
  /// divided by the group's length.
  static Region scaled(const Region& values, const Region& scales, Location where = TILEPP_CALLER);

  /// On the host, a source for scans, reductions and sorts: segment `s` of `x` is `offsets(s)` up to `offsets(s + 1)`.
  static Region segments(const Region& x, const Region& offsets, Location where = TILEPP_CALLER);
  template <size_t N>
  static Zip<N> segments(Zip<N> x, const Region& offsets, Location where = TILEPP_CALLER) {
    x.regions[0] = segments(x.regions[0], offsets, where);
    return x;
  }

  /// On the host: waits for the device, and gives the element, which must be inside its region.
  Expr read(const Element& source, Location where = TILEPP_CALLER);

  // The library. <tilepp/library.h> lists each operation's operands.

  // NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and numbers.
#define TILEPP_DECLARE(name, Options, fewest, most)                                                            \
  template <class A, class B>                                                                                  \
    requires(fewest <= 2)                                                                                      \
  void name(const A& a, const B& b, const Options& options = {}, Location where = TILEPP_CALLER) {             \
    library::name(*this, {{a, a}, {a, b}}, options, where);                                                    \
  }                                                                                                            \
  template <class A, class B, class C>                                                                         \
    requires(fewest <= 3 && 3 <= most && !std::is_same_v<C, Options>)                                          \
  void name(const A& a, const B& b, const C& c, const Options& options = {}, Location where = TILEPP_CALLER) { \
    library::name(*this, {{a, a}, {a, b}, {a, c}}, options, where);                                            \
  }                                                                                                            \
  template <class A, class B, class C, class D>                                                                \
    requires(4 <= most && !std::is_same_v<D, Options>)                                                         \
  void name(const A& a, const B& b, const C& c, const D& d, const Options& options = {},                       \
            Location where = TILEPP_CALLER) {                                                                  \
    library::name(*this, {{a, a}, {a, b}, {a, c}, {a, d}}, options, where);                                    \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  TILEPP_LIBRARY(TILEPP_DECLARE)
#undef TILEPP_DECLARE

#define TILEPP_DECLARE(name, type) Tuple<4> name(const Operand& seed, const Operand& counter);
  TILEPP_RANDOM(TILEPP_DECLARE)
#undef TILEPP_DECLARE

  // Atomics. On an element they return its old value.

#define TILEPP_DECLARE(function, op)                                                                              \
  Expr function(const Element& target, const Operand& value, const AtomicOptions& options = {});                  \
  void function(const RegionOrStart& destination, const RegionOrStart& source, const AtomicOptions& options = {}, \
                Location where = TILEPP_CALLER);
  TILEPP_ATOMICS(TILEPP_DECLARE)
#undef TILEPP_DECLARE
  /// A `target` outside its region is an error when the program runs.
  Expr atomic_cas(const Element& target, const Operand& expected, const Operand& desired,
                  const AtomicOptions& options = {});
  Expr atomic_load(const Element& source, const AtomicOptions& options = {}, Location where = TILEPP_CALLER);
  void atomic_store(const Element& target, const Operand& value, const AtomicOptions& options = {});

  // Math.

#define TILEPP_DECLARE(function) static Expr function(const Operand& x);
  TILEPP_UNARY_FUNCTIONS(TILEPP_DECLARE)
#undef TILEPP_DECLARE
#define TILEPP_DECLARE(function) static Expr function(const Operand& a, const Operand& b);
  TILEPP_BINARY_FUNCTIONS(TILEPP_DECLARE)
#undef TILEPP_DECLARE
  static Expr fma(const Operand& a, const Operand& b, const Operand& c);
  /// `sum` plus the products of the bytes of `a` and `b`, which are both i32 or both u32.
  static Expr dp4a(const Operand& a, const Operand& b, const Operand& sum);
  static Expr clamp(const Operand& x, const Operand& low, const Operand& high);
  static Expr isnan(const Operand& x);
  static Expr isinf(const Operand& x);
  /// Reads the elements only of the operand that it picks. Like `&&`, it refuses an atomic in those operands.
  static Expr if_then_else(const Operand& condition, const Operand& if_true, const Operand& if_false);
  static Expr cast(const Operand& value, DType dtype);
  /// The same bits as another dtype of the same size.
  static Expr reinterpret(const Operand& value, DType dtype);
  static Expr infinity(DType dtype, Location where = TILEPP_CALLER);

  /// Prints a line, with a value for each `{}`. With a region among the values, it prints a line for each element.
  template <class... Values>
  void print(TextOperand format, const Values&... values) {
    print_values(format, {ScalarOrRegion(values)...});
  }
  void print_values(TextOperand format, const std::vector<ScalarOrRegion>& values);

  // Inside Threads. All 32 lanes of a warp take part in a shuffle, a vote or `sync_warp`.

#define TILEPP_DECLARE(function, mode) Expr function(const Operand& value, const Operand& lane);
  TILEPP_SHUFFLES(TILEPP_DECLARE)
#undef TILEPP_DECLARE
  Expr vote_any(const Operand& condition);
  Expr vote_all(const Operand& condition);
  /// A u32 with a bit for each lane.
  Expr ballot(const Operand& condition);
  void sync_threads(Location where = TILEPP_CALLER);
  void sync_warp(Location where = TILEPP_CALLER);
  /// `barrier` is a u64 in shared memory. A phase ends after `count` arrivals.
  void mbarrier_init(const Element& barrier, const Operand& count);
  void mbarrier_arrive(const Element& barrier, Location where = TILEPP_CALLER);
  /// Waits for the end of the phase with this parity: 0 for the first, then 1, and so on.
  void mbarrier_wait(const Element& barrier, const Operand& parity);
  /// From sm_100a on: asks to cancel a block that has not started, and arrives on `barrier`, whose phase does not end
  /// before `answer`, a shared tile of 16 bytes, is written. The grid has one extent.
  void try_cancel(const Region& answer, const Element& barrier, Location where = TILEPP_CALLER);
  /// The index of the block that was cancelled, as a u32; or `no_block`, after which this block must not ask again.
  Expr query_cancel(const Region& answer, Location where = TILEPP_CALLER);

  // Inside Parallel or Threads.

  /// `%0`, `%1`, ... in `text` stand for the outputs and then the inputs. A region's few elements share one register.
  void ptx(TextOperand text, const std::vector<PtxOutput>& outputs = {}, const PtxInputs& inputs = {});
  /// For `ptx`: a u64 for a global element, a u32 for a shared one.
  static Expr address_of(const Element& element);

  /// Calls the `__device__` function `name` of `source`. A region is passed as a pointer to its start.
  template <class... Arguments>
  Expr call_device(TextOperand source, std::string_view name, DType result, const Arguments&... arguments) {
    return call_device_values(source, name, result, {ScalarOrRegion(arguments)...});
  }
  template <class... Arguments>
  void call_device(TextOperand source, std::string_view name, const Arguments&... arguments) {
    call_device_values(source, name, std::nullopt, {ScalarOrRegion(arguments)...});
  }
  /// The same, with the arguments in a vector.
  Expr call_device_values(TextOperand source, std::string_view name, std::optional<DType> result,
                          const std::vector<ScalarOrRegion>& arguments);

  /// On the host: launches the `__global__` function `name` of `source`. A region is passed as a pointer to its start.
  template <class... Arguments>
  void call_kernel(TextOperand source, std::string_view name, const Extents& grid, const Extents& block,
                   const Arguments&... arguments) {
    call_kernel_with(source, name, grid, block, {ScalarOrRegion(arguments)...});
  }
  void call_kernel_with(TextOperand source, std::string_view name, const Extents& grid, const Extents& block,
                        const std::vector<ScalarOrRegion>& arguments, const CallOptions& options = {});

  /// For Tilepp's own front ends.
  dsl::Trace& trace() { return *trace_; }

 private:
  template <size_t N, class Combine>
  static auto over_vectors(const Combine& combine) {
    return [&combine](const std::vector<Expr>& left, const std::vector<Expr>& right) {
      Tuple<N> a;
      Tuple<N> b;
      for (size_t i = 0; i < N; ++i) a[i] = left[i], b[i] = right[i];
      const Tuple<N> results = combine(a, b);
      return std::vector<Expr>(results.begin(), results.end());
    };
  }

  std::unique_ptr<dsl::Trace> trace_;
};

}  // namespace tilepp
