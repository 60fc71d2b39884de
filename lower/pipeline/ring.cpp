#include "lower/pipeline/ring.h"

#include "ir/fail.h"
#include "lower/distribute.h"

namespace tilepp::lower {

using namespace ir;

Ring::Ring(std::vector<Fetch> fetches, std::vector<bool> is_shared_by_pair, int stages, Lowering& lowering,
           Block& declarations, Block& setup)
    : fetches_(std::move(fetches)),
      is_shared_by_pair_(std::move(is_shared_by_pair)),
      lowering_(&lowering),
      where_(fetches_.front().stmt.where()),
      filling_(where_, "fill_slot", stages, 0, declarations),
      reading_(where_, "read_slot", stages, 0, declarations),
      releasing_(where_, "release_slot", stages, 0, declarations) {
  for (const Fetch& fetch : fetches_) staged_.push_back(allocate_stages(fetch.tile(), stages, lowering, declarations));
  full_ = allocate(where_, fetches_.front().tile()->name + "_full", Space::shared, u64, {stages}, declarations);
  empty_ = allocate(where_, fetches_.front().tile()->name + "_empty", Space::shared, u64, {stages}, declarations);
  lowering.pinned_tiles.insert({full_, empty_});
  // A new mbarrier counts its phase before the first as complete, so the first round of fills does not wait.
  declarations.push_back(make(where_, Let{fill_phase_, constant(1, u32)}));
  declarations.push_back(make(where_, Let{read_phase_, constant(0, u32)}));

  const int readers = lowering.group.size / warp_size * (is_paired() ? 2 : 1);
  const Variable stage = make_variable("stage");
  // Naming the stages here keeps earlier tiles out of their memory.
  const Instruction initialize{
      .text = fmt::format("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.init.shared::cta.b64 [%1], {};", readers),
      .inputs = {barrier(full_, stage), barrier(empty_, stage)},
      .finishes_reading = staged_};
  setup.push_back(counted_loop(where_, stage, constant(stages), {make(where_, initialize)}, For::Kind::unrolled));
}

bool Ring::is_paired() const { return std::ranges::count(is_shared_by_pair_, true) > 0; }

Expr Ring::barrier(const Buffer& barriers, const Expr& stage) const {
  return address_of(pointer_to(barriers, stage), 0);
}

Stmt Ring::wait(const Expr& barrier, const Expr& parity) const {
  return make(
      where_,
      Instruction{
          "{ .reg .pred done; waiting: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra waiting; }",
          {barrier, parity}});
}

Block Ring::fill() const {
  Block out;
  const Expr stage = filling_.stage(where_, out);
  out.push_back(wait(barrier(empty_, stage), fill_phase_));
  int64_t bytes = 0;
  for (const Fetch& fetch : fetches_) bytes += element_count(fetch.tile()) * size_of(fetch.tile()->dtype);
  out.push_back(make(where_, Instruction{fmt::format("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], {};", bytes),
                                         {barrier(full_, stage)}}));
  for (size_t i = 0; i < fetches_.size(); ++i) {
    const Expr half = is_shared_by_pair_[i] ? lowering_->pairing->rank : Expr();
    append(out, fetches_[i].transfer->load(fetches_[i].stmt.where(), staged_[i], stage, barrier(full_, stage), half,
                                           *lowering_));
  }
  return out;
}

Block Ring::advance_filler() const {
  Block out;
  filling_.advance(where_, out, fill_phase_);
  return out;
}

Block Ring::drain() const {
  if (!is_paired()) return {};
  Block body;
  body.push_back(wait(barrier(empty_, filling_.stage(where_, body)), fill_phase_));
  append(body, advance_filler());
  return {counted_loop(where_, make_variable("stage"), constant(filling_.stages), std::move(body))};
}

void Ring::acquire(StageSelector& selector, Block& out) const {
  const Expr stage = reading_.stage(where_, out);
  out.push_back(in_each_thread(where_, {wait(barrier(full_, stage), read_phase_)}));
  reading_.advance(where_, out, read_phase_);
  for (size_t i = 0; i < fetches_.size(); ++i) selector.select(fetches_[i].tile(), staged_[i], stage);
}

Stmt Ring::release() const {
  Block body;
  const Expr empty = barrier(empty_, releasing_.stage(where_, body));
  const Expr lane = cast(lowering_->group.lane, u32);
  // One lane speaks for its warp; in a pair, one to each block.
  const char* text = is_paired()
                         ? "{ .reg .pred speaks; .reg .b32 remote; bar.warp.sync -1; setp.lt.u32 speaks, %1, 2; "
                           "@speaks mapa.shared::cluster.u32 remote, %0, %1; @speaks "
                           "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                         : "{ .reg .pred speaks; bar.warp.sync -1; setp.eq.u32 speaks, %1, 0; @speaks "
                           "mbarrier.arrive.shared::cta.b64 _, [%0]; }";
  body.push_back(in_each_thread(where_, {make(where_, Instruction{text, {empty, lane}})}));
  releasing_.advance(where_, body);
  return make(where_, Release{staged_, std::move(body)});
}

}  // namespace tilepp::lower
