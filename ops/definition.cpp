#include "ops/definition.h"

#include "dsl/regions.h"
#include "dsl/segments.h"
#include "ir/fail.h"

namespace tilepp::ops {

using dsl::describe;
using dsl::Level;

CallRecorder::CallRecorder(Builder& T, const Definition& definition, const std::vector<LibraryOperand>& operands,
                           const Location& location)
    : trace(T.trace()),
      name(fmt::format("T.{}", definition.name)),
      where(location),
      operands_(operands),
      call_{&definition} {
  trace.expect_level({definition.in_block ? Level::block : Level::host, Level::host}, name, where);
}

const std::vector<RegionOrStart>& CallRecorder::regions_at(size_t position) const {
  if (operands_.at(position).regions.empty()) fail(where, "operand {} of {} must be a region", position + 1, name);
  return operands_[position].regions;
}

const Region& CallRecorder::region_of(const RegionOrStart& operand) const {
  if (operand.start)
    fail(where, "{} takes a region here, not an element of {}; slice it", name, describe(operand.region.node()->view));
  return operand.region;
}

std::vector<ir::View> CallRecorder::sources(size_t position, bool may_be_segments) {
  std::vector<ir::View> views;
  for (const RegionOrStart& operand : regions_at(position)) {
    views.push_back(may_be_segments ? dsl::segmented_view(trace, region_of(operand), call_.offsets, where)
                                    : dsl::source_view(trace, region_of(operand), where));
    dsl::check_same_shape(trace, name, views.front(), views.back(), where);
    call_.sources.push_back(views.back());
  }
  return views;
}

std::vector<ir::View> CallRecorder::destinations(size_t position, size_t count) {
  if (regions_at(position).size() != count)
    fail(where, "operand {} of {} has {} regions where {} are needed; zip as many results as sources", position + 1,
         name, regions_at(position).size(), count);
  std::vector<ir::View> views;
  for (const RegionOrStart& operand : regions_at(position)) {
    views.push_back(dsl::destination_view(trace, region_of(operand), where));
    dsl::check_same_shape(trace, name, views.front(), views.back(), where);
    call_.destinations.push_back(views.back());
  }
  return views;
}

void CallRecorder::expect_integers(const ir::View& view, std::string_view what) const {
  if (!is_integer(view->dtype) || size_of(view->dtype) < size_of(i32))
    fail(where, "{} writes {} to {}, which is {}; make it i32 or i64", name, what, describe(view),
         name_of(view->dtype));
}

ir::View CallRecorder::integer_destination(size_t position, std::string_view what) {
  ir::View view = destinations(position, 1)[0];
  expect_integers(view, what);
  return view;
}

ir::View CallRecorder::count_destination(size_t position) {
  const ir::View view =
      dsl::destination_view(trace, dsl::region_from(trace, regions_at(position)[0], {}, where), where);
  expect_integers(view, "its count");
  dsl::Message message;
  message << name << " writes one count, but " << describe(view) << " has shape " << view->shape
          << "; pass one element";
  trace.check(eq(ir::product(view->shape), 1), message, where);
  return call_.destinations.emplace_back(
      view->rank() == 0 ? view : ir::sliced(view, std::vector<ir::Cut>(view->rank(), {ir::constant(0)})));
}

void CallRecorder::predicate(size_t position) {
  ir::Combiner& function = call_.combiner;
  const dsl::Unwinder unwinder(trace);
  trace.open({dsl::Construct::Kind::combiner, "predicate", where, Level::combiner});
  Values element;
  for (const ir::View& source : call_.sources)
    element.push_back(
        trace.handle(ir::Variable(function.left.emplace_back(ir::make_variable("element", source->dtype))), where));
  function.results = {ir::cast(trace.fixed(operands_[position](element), where), boolean)};
  trace.keep(function.results[0], where);
  function.body = trace.take_body();
}

void CallRecorder::expect_vector(const ir::View& view) const {
  if (view->rank() != 1)
    fail(where, "{} takes regions of rank 1, but {} has shape {}; use T.view", name, describe(view),
         describe(view->shape));
}

void CallRecorder::finish(std::vector<int64_t> options) {
  call_.options = std::move(options);
  trace.emit(where, std::move(call_));
}

}  // namespace tilepp::ops
