#include "frontend/operations.h"

#include <algorithm>

#include "dsl/access.h"
#include "frontend/options.h"
#include "frontend/pointers.h"
#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

using LoopKind = dsl::LoopHeader::Kind;

/// Gives a call's operands and options the Builder's types.
class Arguments {
 public:
  explicit Arguments(const Invocation& call) : T(call.builder), where(call.where), call_(call) {}

  size_t size() const { return call_.operands.size(); }
  const Value& object(size_t i) const { return call_.operands.at(i); }
  Value value(size_t i) const { return call_.memory.read(object(i), where); }
  DType dtype() const { return call_.dtype.value(); }
  std::optional<DType> dtype_if_any() const { return call_.dtype; }
  const std::string& name() const { return call_.name; }

  Operand scalar(size_t i) const { return {scalar_in(value(i), where), where}; }
  /// Converted to the result's dtype, as the header promises.
  Operand common(size_t i) const { return {Builder::cast(scalar(i), dtype()), where}; }
  std::string text(size_t i) const { return text_in(value(i), where); }
  Region region(size_t i) const { return region_in(value(i)); }

  std::vector<Expr> scalars_in(const Value& list) const {
    std::vector<Expr> scalars;
    for (const Value& part : parts_of(call_.memory.read(list, where))) {
      for (const Value& field : parts_of(part)) scalars.push_back(scalar_in(field, where));
    }
    return scalars;
  }
  std::vector<Expr> scalars(size_t i) const { return scalars_in(object(i)); }
  std::vector<Expr> all_scalars() const { return scalars_in(record_of(call_.operands)); }

  std::vector<Region> regions(size_t i) const {
    std::vector<Region> regions;
    for (const Value& part : parts_of(value(i))) regions.push_back(region_in(part));
    return regions;
  }

  std::vector<ScalarOrRegion> mixed(const std::vector<Value>& objects) const {
    std::vector<ScalarOrRegion> result;
    for (const Value& object : objects) {
      const Value value = call_.memory.read(object, where);
      result.push_back(value.as<Region>() ? ScalarOrRegion(*value.as<Region>()) : scalar_in(value, where));
    }
    return result;
  }
  std::vector<Value> objects_from(size_t first) const { return {call_.operands.begin() + first, call_.operands.end()}; }

  Element element_in(const Value& object) const {
    const auto* place = object.as<Place>();
    if (!place) fail(where, "this operation needs an element of a tensor or a tile, written as `a(i)`, not a variable");
    return place->region.at(place->indices, where);
  }
  Element element(size_t i) const { return element_in(object(i)); }
  bool is_region(size_t i) const { return !object(i).as<Place>() && value(i).as<Region>(); }
  RegionOrStart region_or_start(size_t i) const { return is_region(i) ? RegionOrStart(region(i)) : element(i); }

  bool has_option(const char* name) const { return call_.options.contains(name); }
  template <class Options>
  Options options() const {
    Options options;
    for (const auto& [name, object] : call_.options) set_option(options, {name, scalars_in(object), where});
    took_options_ = true;
    return options;
  }
  bool dropped_options() const { return !call_.options.empty() && !took_options_; }

  /// All operands, with `function` in the place of the one that is a function.
  template <class Apply>
  std::vector<LibraryOperand> library_operands(const Apply& function) const {
    std::vector<LibraryOperand> operands;
    for (size_t i = 0; i < size(); ++i) {
      if (object(i).as<Function>()) {
        operands.emplace_back(operands, function);
      } else if (object(i).as<Aggregate>()) {
        const std::vector<Region> zipped = regions(i);
        operands.emplace_back(std::vector<RegionOrStart>(zipped.begin(), zipped.end()));
      } else {
        operands.emplace_back(std::vector{region_or_start(i)});
      }
    }
    return operands;
  }
  Expr apply(const std::vector<Expr>& element) const { return scalars_in(call_.combine(packed(element), {})).at(0); }

  std::vector<Expr> combine(const std::vector<Expr>& left, const std::vector<Expr>& right) const {
    std::vector<Expr> results = scalars_in(call_.combine(packed(left), packed(right)));
    if (results.size() != left.size())
      fail(where, "the combiner returns {} values, but it combines {}; return one for each region", results.size(),
           left.size());
    return results;
  }

  /// Calls the operand that is a layout's function, which takes a tuple of three.
  Expr locate(std::vector<Expr> indices) const {
    indices.resize(3, integer(0));
    return scalars_in(call_.combine(record_of({indices.begin(), indices.end()}), {})).at(0);
  }

  Builder& T;
  const Location& where;

 private:
  /// A function takes tuples if the first operand is zipped.
  Value packed(const std::vector<Expr>& values) const {
    return object(0).as<Aggregate>() ? record_of({values.begin(), values.end()}) : Value(values.front());
  }

  Region region_in(const Value& value) const {
    if (!value.as<Region>()) fail(where, "expected a region here");
    return *value.as<Region>();
  }

  const Invocation& call_;
  mutable bool took_options_ = false;
};

/// One function for each operation, under its name.
namespace translate {

dsl::LoopHeader counted(const Arguments& a, LoopKind kind) {
  std::vector<Expr> bounds = a.all_scalars();
  if (bounds.size() == 1) bounds.insert(bounds.begin(), integer(0));
  if (bounds.size() == 2) bounds.push_back(integer(1));
  return {kind, bounds, a.where};
}

Value Kernel(const Arguments& a) {
  return dsl::LoopHeader{LoopKind::kernel, a.all_scalars(), a.where, a.options<KernelOptions>()};
}
Value Parallel(const Arguments& a) { return dsl::LoopHeader{LoopKind::parallel, a.all_scalars(), a.where}; }
Value Threads(const Arguments& a) { return dsl::LoopHeader{LoopKind::threads, {}, a.where}; }
Value Serial(const Arguments& a) { return counted(a, LoopKind::serial); }
Value Unroll(const Arguments& a) { return counted(a, LoopKind::unrolled); }
Value Pipelined(const Arguments& a) {
  const std::vector<Expr> bounds = counted(a, LoopKind::pipelined).bounds;
  return a.T.Pipelined({bounds[0], a.where}, {bounds[1], a.where}, a.options<PipelineOptions>()).header();
}

void require(const Arguments& a) { a.T.require(a.scalar(0), a.text(1)); }
void print(const Arguments& a) { a.T.print_values({a.text(0), a.where}, a.mixed(a.objects_from(1))); }

Value alloc_global(const Arguments& a) { return a.T.alloc_global(a.scalars(0), a.dtype(), a.name(), a.where); }
Value alloc_shared(const Arguments& a) { return a.T.alloc_shared(a.scalars(0), a.dtype(), a.name(), a.where); }
Value alloc_fragment(const Arguments& a) { return a.T.alloc_fragment(a.scalars(0), a.dtype(), a.name(), a.where); }
Value alloc_local(const Arguments& a) { return a.T.alloc_local(a.scalars(0), a.dtype(), a.name(), a.where); }
Value view(const Arguments& a) { return Builder::view(a.region(0), a.scalars(1), a.dtype(), a.where); }
Value transposed(const Arguments& a) { return Builder::transposed(a.region(0), a.where); }

void annotate_layout(const Arguments& a) {
  if (a.has_option("bits")) return a.T.annotate_layout(a.region(0), a.options<Swizzle>(), a.where);
  a.T.annotate_layout(a.region(0), a.options<Blocked>(), a.where);
}

void layout_values(const Arguments& a) {
  const auto rank = static_cast<int>(a.scalar(1).value.constant().value());
  a.T.layout_values(a.region(0), rank, [&](const std::vector<Expr>& indices) { return a.locate(indices); }, a.where);
}

Value slice(const Arguments& a) { return Slice{a.scalar(0), a.scalar(1), a.scalar(2)}; }
Value shape(const Arguments& a) {
  const std::optional<index_t> axis = a.scalar(1).value.constant();
  if (!axis) fail(a.where, "the axis of `shape` must be known at compile time");
  return a.region(0).shape(static_cast<int>(*axis), a.where);
}

/// `a(i, j)` and `a(i, all)`.
Value subscripts(const Arguments& a) {
  std::vector<Subscript> subscripts;
  std::vector<Expr> indices;
  for (size_t i = 1; i < a.size(); ++i) {
    const Value value = a.value(i);
    if (const auto* index = value.as<Expr>()) {
      indices.push_back(*index);
      subscripts.emplace_back(Operand(*index, a.where));
    } else {
      subscripts.emplace_back(value.as<Slice>() ? *value.as<Slice>() : Slice(all, a.where));
    }
  }
  if (indices.size() == subscripts.size()) return Place{a.region(0), indices};
  return a.region(0).sliced(subscripts, a.where);
}

void copy(const Arguments& a) {
  const RegionOrStart source = a.region_or_start(0);
  a.T.copy(source, a.region_or_start(1), a.options<CopyOptions>(), a.where);
}
void fill(const Arguments& a) { a.T.fill(a.region(0), a.scalar(1)); }
void clear(const Arguments& a) { a.T.clear(a.region(0), a.where); }

#define TILEPP_DEFINE(function, kind)                                                     \
  void function(const Arguments& a) {                                                     \
    a.T.function(a.region(0), a.region(a.size() - 1), a.options<ScanOptions>(), a.where); \
  }
TILEPP_SCANS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

#define TILEPP_DEFINE(function, kind)                                                     \
  void function(const Arguments& a) {                                                     \
    a.T.function(a.region(0), a.region_or_start(1), a.options<ReduceOptions>(), a.where); \
  }
TILEPP_REDUCTIONS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

Value zip(const Arguments& a) { return record_of(a.objects_from(0)); }

void scan_values(const Arguments& a) {
  const auto combine = [&](const auto& left, const auto& right) { return a.combine(left, right); };
  if (a.object(1).as<Place>()) fail(a.where, "the destination of a scan must be a region, not an element");
  a.T.scan_values(a.regions(0), a.regions(1), combine, a.options<ScanOptions>(), a.where);
}

void reduce_values(const Arguments& a) {
  const auto combine = [&](const auto& left, const auto& right) { return a.combine(left, right); };
  std::vector<RegionOrStart> destinations;
  if (a.object(1).as<Aggregate>()) {
    for (const Region& region : a.regions(1)) destinations.emplace_back(region);
  } else {
    destinations.push_back(a.region_or_start(1));
  }
  a.T.reduce_values(a.regions(0), destinations, combine, a.options<ReduceOptions>(), a.where);
}

void gemm(const Arguments& a) { a.T.gemm(a.region(0), a.region(1), a.region(2), a.options<GemmOptions>(), a.where); }
Value scaled(const Arguments& a) { return Builder::scaled(a.region(0), a.region(1), a.where); }

Value segments(const Arguments& a) {
  std::vector<Value> parts;
  for (const Region& region : a.regions(0)) parts.emplace_back(Builder::segments(region, a.region(1), a.where));
  return a.value(0).as<Aggregate>() ? record_of(std::move(parts)) : parts[0];
}

#define TILEPP_DEFINE(name, Options, ...)                                                     \
  void name##_values(const Arguments& a) {                                                    \
    const auto function = [&](const std::vector<Expr>& element) { return a.apply(element); }; \
    library::name(a.T, a.library_operands(function), a.options<Options>(), a.where);          \
  }
TILEPP_LIBRARY(TILEPP_DEFINE)
#undef TILEPP_DEFINE

#define TILEPP_DEFINE(name, type)                                \
  Value name(const Arguments& a) {                               \
    const Tuple<4> numbers = a.T.name(a.scalar(0), a.scalar(1)); \
    return record_of({numbers.begin(), numbers.end()});          \
  }
TILEPP_RANDOM(TILEPP_DEFINE)
#undef TILEPP_DEFINE

#define TILEPP_DEFINE(function, op)                                                       \
  Value function(const Arguments& a) {                                                    \
    if (!a.is_region(0) && !a.is_region(1))                                               \
      return a.T.function(a.element(0), a.scalar(1), a.options<AtomicOptions>());         \
    const RegionOrStart destination = a.region_or_start(0);                               \
    a.T.function(destination, a.region_or_start(1), a.options<AtomicOptions>(), a.where); \
    return {};                                                                            \
  }
TILEPP_ATOMICS(TILEPP_DEFINE)
#undef TILEPP_DEFINE
Value atomic_cas(const Arguments& a) {
  return a.T.atomic_cas(a.element(0), a.scalar(1), a.scalar(2), a.options<AtomicOptions>());
}
Value atomic_load(const Arguments& a) { return a.T.atomic_load(a.element(0), a.options<AtomicOptions>(), a.where); }
void atomic_store(const Arguments& a) { a.T.atomic_store(a.element(0), a.scalar(1), a.options<AtomicOptions>()); }

Value read(const Arguments& a) { return a.T.read(a.element(0), a.where); }

/// C++ expects exactly the type that the header declares.
Value as_declared(const Arguments& a, const Expr& result) { return Builder::cast({result, a.where}, a.dtype()); }

Operand only_operand(const Arguments& a, std::string_view function) {
  return counts_bits(*ir::op_named(function)) ? a.scalar(0) : a.common(0);
}

#define TILEPP_DEFINE(function) \
  Value function(const Arguments& a) { return as_declared(a, Builder::function(only_operand(a, #function))); }
TILEPP_UNARY_FUNCTIONS(TILEPP_DEFINE)
#undef TILEPP_DEFINE
#define TILEPP_DEFINE(function) \
  Value function(const Arguments& a) { return as_declared(a, Builder::function(a.common(0), a.common(1))); }
TILEPP_BINARY_FUNCTIONS(TILEPP_DEFINE)
#undef TILEPP_DEFINE
Value fma(const Arguments& a) { return Builder::fma(a.common(0), a.common(1), a.common(2)); }
Value dp4a(const Arguments& a) { return as_declared(a, Builder::dp4a(a.scalar(0), a.scalar(1), a.scalar(2))); }
Value clamp(const Arguments& a) { return Builder::clamp(a.common(0), a.common(1), a.common(2)); }
Value isnan(const Arguments& a) { return Builder::isnan(a.scalar(0)); }
Value isinf(const Arguments& a) { return Builder::isinf(a.scalar(0)); }
Value if_then_else(const Arguments& a) { return Builder::if_then_else(a.scalar(0), a.common(1), a.common(2)); }
Value cast(const Arguments& a) { return a.common(0).value; }
Value reinterpret(const Arguments& a) { return Builder::reinterpret(a.scalar(0), a.dtype()); }
Value infinity(const Arguments& a) { return Builder::infinity(a.dtype(), a.where); }

#define TILEPP_DEFINE(function, mode) \
  Value function(const Arguments& a) { return as_declared(a, a.T.function(a.scalar(0), a.scalar(1))); }
TILEPP_SHUFFLES(TILEPP_DEFINE)
#undef TILEPP_DEFINE
Value vote_any(const Arguments& a) { return a.T.vote_any(a.scalar(0)); }
Value vote_all(const Arguments& a) { return a.T.vote_all(a.scalar(0)); }
Value ballot(const Arguments& a) { return a.T.ballot(a.scalar(0)); }
void sync_threads(const Arguments& a) { a.T.sync_threads(a.where); }
void sync_warp(const Arguments& a) { a.T.sync_warp(a.where); }
void mbarrier_init(const Arguments& a) { a.T.mbarrier_init(a.element(0), a.scalar(1)); }
void mbarrier_arrive(const Arguments& a) { a.T.mbarrier_arrive(a.element(0), a.where); }
void mbarrier_wait(const Arguments& a) { a.T.mbarrier_wait(a.element(0), a.scalar(1)); }
void try_cancel(const Arguments& a) { a.T.try_cancel(a.region(0), a.element(1), a.where); }
Value query_cancel(const Arguments& a) { return a.T.query_cancel(a.region(0), a.where); }
Value address_of(const Arguments& a) { return Builder::address_of(a.element(0)); }

void ptx(const Arguments& a) {
  std::vector<PtxOutput> outputs;
  for (const Value& target : parts_of(a.object(1))) {
    if (const auto* variable = target.as<Mutable>()) {
      outputs.emplace_back(*variable->variable);
    } else if (target.as<Place>()) {
      outputs.emplace_back(a.element_in(target));
    } else if (const Region packed = a.mixed({target})[0].region; packed.node()) {
      outputs.emplace_back(packed);
    } else {
      fail(a.where, "output %{} of T.ptx must name one variable or element that is not const", outputs.size());
    }
  }
  a.T.ptx({a.text(0), a.where}, outputs, a.mixed(parts_of(a.object(2))));
}

Value call_device(const Arguments& a) {
  const std::optional<DType> type = a.dtype_if_any();
  const Expr result =
      a.T.call_device_values({a.text(0), a.where}, a.text(1), type, a.mixed(a.objects_from(type ? 3 : 2)));
  return type ? Value(result) : Value();
}

void call_kernel_with(const Arguments& a) {
  a.T.call_kernel_with({a.text(0), a.where}, a.text(1), a.scalars(2), a.scalars(3), a.mixed(parts_of(a.object(4))),
                       a.options<CallOptions>());
}

}  // namespace translate

template <auto function>
Value invoke(const Invocation& call) {
  const Arguments arguments(call);
  Value result;
  if constexpr (std::is_void_v<decltype(function(arguments))>) {
    function(arguments);
  } else {
    result = function(arguments);
  }
  ensure(!arguments.dropped_options(), "an operation passes its options on");
  return result;
}

}  // namespace

Operation operation_named(std::string_view name) {
#define TILEPP_ENTRY(function, ...) {#function, invoke<translate::function>},
#define TILEPP_LIBRARY_ENTRY(name, ...) TILEPP_ENTRY(name##_values)
  // clang-format off
  static const std::map<std::string_view, Operation> operations = {
      TILEPP_OPERATIONS(TILEPP_ENTRY) TILEPP_LIBRARY(TILEPP_LIBRARY_ENTRY) TILEPP_ENTRY(slice) TILEPP_ENTRY(shape)
      {"operator()", invoke<translate::subscripts>}};
  // clang-format on
#undef TILEPP_LIBRARY_ENTRY
#undef TILEPP_ENTRY
  const auto found = operations.find(name);
  return found == operations.end() ? nullptr : found->second;
}

bool is_pure_operation(std::string_view name) {
  constexpr std::string_view others[] = {"clamp", "isnan", "isinf", "if_then_else", "infinity", "shape"};
  return ir::op_named(name) || std::ranges::count(others, name) > 0;
}

}  // namespace tilepp::frontend
