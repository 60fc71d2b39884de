// Scans and reductions.

#include "dsl/regions.h"
#include "dsl/segments.h"
#include "dsl/values.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

using CombinerKind = ir::Combiner::Kind;

/// What scans and reductions have in common.
struct Operation {
  Trace& trace;
  std::string_view name;
  CombinerKind kind;
  Location where;
  const CombineValues* combine = nullptr;
  std::vector<ir::View> sources;
  std::vector<ir::View> destinations;
  std::vector<ir::View> offsets;

  void take_sources(const std::vector<Region>& regions, size_t destination_count) {
    if (regions.empty() || regions.size() != destination_count)
      fail(where, "{} has {} sources and {} destinations; give it as many of each, and at least one", name,
           regions.size(), destination_count);
    for (const Region& region : regions) {
      sources.push_back(segmented_view(trace, region, offsets, where));
      check_same_shape(trace, name, sources.front(), sources.back(), where);
    }
  }

  DType accumulator(size_t i) const { return accumulator_type(kind, sources[i]->dtype, destinations[i]->dtype); }

  void check_destination_type() const {
    const ir::View& to = destinations[0];
    if (kind == CombinerKind::argmax && !is_integer(to->dtype))
      fail(where, "{} writes indices to {}, which is {}; give it an integer dtype", name, describe(to),
           name_of(to->dtype));
    if (to->dtype == boolean &&
        (kind == CombinerKind::sum || kind == CombinerKind::product || kind == CombinerKind::absmax))
      fail(where,
           "{} cannot accumulate into {}, which is boolean; use an integer dtype, or max and min for any and all", name,
           describe(to));
  }

  /// One value for each region, in its accumulator's type.
  std::vector<ir::Expr> accumulated(const std::vector<Expr>& values, std::string_view what) const {
    if (values.size() != sources.size())
      fail(where, "{} of {} has {} values for {} regions; give one for each", what, name, values.size(),
           sources.size());
    std::vector<ir::Expr> exprs;
    for (size_t i = 0; i < values.size(); ++i) {
      exprs.push_back(ir::cast(trace.fixed(values[i], where), accumulator(i)));
      trace.keep(exprs.back(), where);
    }
    return exprs;
  }

  std::vector<Expr> bind_operands(std::vector<ir::Binding<ir::Variable>>& bindings, const char* side) const {
    std::vector<Expr> handles;
    for (size_t i = 0; i < sources.size(); ++i) {
      const ir::Variable& variable = bindings.emplace_back(ir::make_variable(side, accumulator(i)));
      handles.push_back(trace.handle(variable, where));
    }
    return handles;
  }

  ir::Combiner combiner(const Identity& identity) const {
    for (const ir::View& destination : destinations) expect_accumulator(name, destination, where);
    ir::Combiner result{kind};
    if (kind != CombinerKind::custom) {
      check_destination_type();
      if (!identity.values.empty()) fail(where, "{} has an identity of its own; leave out .identity", name);
      return result;
    }
    if (!identity.values.empty()) result.identity = accumulated(identity.values, "the .identity");
    const Unwinder unwinder(trace);
    trace.open({Construct::Kind::combiner, "combiner", where, Level::combiner});
    const std::vector<Expr> left = bind_operands(result.left, "left");
    const std::vector<Expr> right = bind_operands(result.right, "right");
    result.results = accumulated((*combine)(left, right), "the combiner's result");
    result.body = trace.take_body();
    return result;
  }
};

void scan(Operation op, const std::vector<Region>& sources, const std::vector<Region>& destinations,
          const ScanOptions& options) {
  const Location& where = op.where;
  op.trace.expect_level({Level::block, Level::host}, op.name, where);
  op.take_sources(sources, destinations.size());
  const ir::View& first = op.sources[0];
  for (const Region& region : destinations) {
    op.destinations.push_back(destination_view(op.trace, region, where));
    check_same_shape(op.trace, op.name, first, op.destinations.back(), where);
  }
  if (!options.dim && first->rank() > 1)
    fail(where, "{} needs a .dim for {}, whose shape is {}; {{.dim = -1}} scans the last axis", op.name,
         describe(first), describe(first->shape));
  const int axis = axis_of(first, options.dim.value_or(0), where);
  if (op.kind == CombinerKind::custom && options.exclusive && options.identity.values.empty())
    fail(where, "an exclusive T.scan needs a value for the first element; give the combiner's .identity");
  op.trace.emit(where, ir::Scan{op.sources, op.destinations, axis, options.reverse, options.exclusive,
                                op.combiner(options.identity), op.offsets});
}

ir::View totals_of_segments(const Operation& op, const RegionOrStart& destination) {
  const ir::Expr count = op.offsets[0]->shape[0] - 1;
  ir::View to = destination_view(op.trace, region_from(op.trace, destination, {count}, op.where), op.where);
  Message message;
  message << op.name << " of " << count << " segments needs a destination with an element for each, but "
          << describe(to) << " has shape " << to->shape;
  op.trace.check(shapes_equal({count}, to->shape), message, op.where);
  return to;
}

/// The destination without the reduced axis.
ir::View reduced_view(const Operation& op, const RegionOrStart& destination, int axis) {
  const ir::View& from = op.sources[0];
  std::vector<ir::Expr> expected = from->shape;
  expected.erase(expected.begin() + axis);
  ir::View to = destination_view(op.trace, region_from(op.trace, destination, expected, op.where), op.where);
  const bool keeps_axis = to->rank() == from->rank();
  std::vector<ir::Expr> kept = from->shape;
  kept[axis] = ir::constant(1);
  Message message;
  message << op.name << fmt::format(" along dim {} of ", axis) << describe(from) << " with shape " << from->shape
          << " needs a destination of shape " << expected << " or " << kept << ", but " << describe(to) << " has shape "
          << to->shape;
  op.trace.check(shapes_equal(keeps_axis ? kept : expected, to->shape), message, op.where);
  if (!keeps_axis) return to;
  std::vector<ir::Cut> cuts;
  for (const ir::Expr& extent : to->shape) cuts.push_back({ir::constant(0), extent, {}});
  cuts[axis].size = {};
  return ir::sliced(to, std::move(cuts));
}

void reduce(Operation op, const std::vector<Region>& sources, const std::vector<RegionOrStart>& destinations,
            const ReduceOptions& options) {
  const Location& where = op.where;
  op.trace.expect_level({Level::block, Level::host}, op.name, where);
  op.take_sources(sources, destinations.size());
  const int axis = axis_of(op.sources[0], options.dim, where);
  for (const RegionOrStart& destination : destinations)
    op.destinations.push_back(op.offsets.empty() ? reduced_view(op, destination, axis)
                                                 : totals_of_segments(op, destination));
  ir::Combiner combiner = op.combiner(options.identity);
  if (op.kind == CombinerKind::argmax) {
    if (!options.clear) fail(where, "{} cannot go on from an old index; leave out .clear", op.name);
    check_index_range(op.trace, op.name, op.sources[0], axis, op.destinations[0], where);
  }
  op.trace.emit(where, ir::Reduce{op.sources, op.destinations, axis, options.clear, std::move(combiner), op.offsets});
}

auto over_single_values(const Callback<Expr(Expr, Expr)>& combine) {
  return [&combine](const std::vector<Expr>& left, const std::vector<Expr>& right) {
    return std::vector{combine(left[0], right[0])};
  };
}

}  // namespace
}  // namespace dsl

#define TILEPP_DEFINE(function, kind)                                                                       \
  void Builder::function(const Region& values, const ScanOptions& options, Location where) {                \
    function(values, values, options, where);                                                               \
  }                                                                                                         \
  void Builder::function(const Region& source, const Region& destination, const ScanOptions& options,       \
                         Location where) {                                                                  \
    dsl::scan({*trace_, "T." #function, dsl::CombinerKind::kind, where}, {source}, {destination}, options); \
  }
TILEPP_SCANS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

#define TILEPP_DEFINE(function, kind)                                                                          \
  void Builder::function(const Region& source, const RegionOrStart& destination, const ReduceOptions& options, \
                         Location where) {                                                                     \
    dsl::reduce({*trace_, "T." #function, dsl::CombinerKind::kind, where}, {source}, {destination}, options);  \
  }
TILEPP_REDUCTIONS(TILEPP_DEFINE)
#undef TILEPP_DEFINE

void Builder::scan(const Region& values, Callback<Expr(Expr, Expr)> combine, const ScanOptions& options,
                   Location where) {
  scan(values, values, combine, options, where);
}

void Builder::scan(const Region& source, const Region& destination, Callback<Expr(Expr, Expr)> combine,
                   const ScanOptions& options, Location where) {
  scan_values({source}, {destination}, dsl::over_single_values(combine), options, where);
}

void Builder::reduce(const Region& source, const RegionOrStart& destination, Callback<Expr(Expr, Expr)> combine,
                     const ReduceOptions& options, Location where) {
  reduce_values({source}, {destination}, dsl::over_single_values(combine), options, where);
}

void Builder::scan_values(const std::vector<Region>& sources, const std::vector<Region>& destinations,
                          CombineValues combine, const ScanOptions& options, Location where) {
  dsl::scan({*trace_, "T.scan", dsl::CombinerKind::custom, where, &combine}, sources, destinations, options);
}

void Builder::reduce_values(const std::vector<Region>& sources, const std::vector<RegionOrStart>& destinations,
                            CombineValues combine, const ReduceOptions& options, Location where) {
  dsl::reduce({*trace_, "T.reduce", dsl::CombinerKind::custom, where, &combine}, sources, destinations, options);
}

}  // namespace tilepp
