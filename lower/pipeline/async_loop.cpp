#include "lower/pipeline/async_loop.h"

#include "ir/fail.h"
#include "lower/choose_layout.h"
#include "lower/distribute.h"
#include "lower/region.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A piece outside the tensor reads no bytes, and so fills with zeros.
Stmt start_copy(const Fetch& fetch, const View& destination, const Lowering& lowering) {
  const Location& where = fetch.stmt.where();
  const int bytes = fetch.piece_bytes;
  const int width = bytes / size_of(destination->dtype);
  std::vector<int64_t> pieces = *static_shape(destination->shape);
  pieces.back() /= width;
  const Indices indices(pieces.size());
  std::vector<Expr> at = indices.values;
  at.back() = at.back() * width;
  const AccessPtr source(fetch.copy().source, reads);
  const Instruction copy{fmt::format("cp.async.{}.shared.global [%0], [%1], {}, %2;", bytes == 16 ? "cg" : "ca", bytes),
                         {address_of(AccessPtr(destination, starts_writing).pointer(at), starts_writing, bytes),
                          address_of(source.pointer(at), reads, bytes),
                          select(source.inside(at), constant(bytes, u32), constant(0, u32))}};
  const LayoutWishes wishes{{{static_cast<int>(pieces.size()) - 1, 1, bytes, true}}};
  return indices.parallel(where, constants(pieces), {make(where, copy)},
                          choose_layout(pieces, wishes, lowering.group.size));
}

}  // namespace

void pipeline_with_async_copies(const Location& where, For loop, const std::vector<Fetch>& fetches, Lowering& lowering,
                                Block& out) {
  const int ahead = loop.stages - 1;
  std::vector<Buffer> staged;
  for (const Fetch& fetch : fetches) staged.push_back(allocate_stages(fetch.tile(), loop.stages, lowering, out));
  const auto selector_for = [&](const Expr& stage) {
    StageSelector selector;
    for (size_t i = 0; i < fetches.size(); ++i) selector.select(fetches[i].tile(), staged[i], stage);
    return selector;
  };
  // Every trip commits a group, even an empty one, so that the count to wait for is always the same.
  const auto issue = [&](const Expr& index, const Expr& stage, Block& block) {
    StageSelector selector = selector_for(stage);
    Block copies;
    for (const Fetch& fetch : fetches)
      copies.push_back(start_copy(fetch, selector.rewrite_view(fetch.copy().destination), lowering));
    block.push_back(for_trip(where, loop, index, copies));
    block.push_back(in_each_thread(where, {make(where, Instruction{"cp.async.commit_group;"})}));
  };

  const Variable early = make_variable("stage");
  Block prologue;
  issue(loop.start + early, early, prologue);
  out.push_back(counted_loop(where, early, constant(ahead), std::move(prologue), For::Kind::unrolled));

  const Cursor reading(where, "read_slot", loop.stages, 0, out);
  const Cursor filling(where, "fill_slot", loop.stages, ahead, out);
  const Instruction wait{.text = fmt::format("cp.async.wait_group {};", ahead - 1), .finishes_writing = staged};
  Block body = {in_each_thread(where, {make(where, wait)})};
  issue(Expr(Variable(loop.index)) + ahead, filling.stage(where, body), body);
  StageSelector selector = selector_for(reading.stage(where, body));
  for (size_t i = 0; i < loop.body.size(); ++i)
    if (std::ranges::count(fetches, i, &Fetch::position) == 0) selector.rewrite_stmt(loop.body[i], body);
  body.push_back(make(where, Assign{filling.slot, reading.slot}));
  reading.advance(where, body);
  loop.body = std::move(body);
  out.push_back(make(where, std::move(loop)));
}

}  // namespace tilepp::lower
