#include "dsl/bodies.h"

#include <atomic>

#include "dsl/trace.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

struct HandleKind {
  std::string_view name;
  std::string_view remedy;
};
constexpr HandleKind expr_kind = {"an Expr", "make it a variable with T.alloc_var, or use T.if_then_else"};
constexpr HandleKind region_kind = {"a Region", "give the tile another axis and index that, or branch around each use"};

struct Change {
  const HandleKind* kind;
  std::shared_ptr<const void> original;
  bool original_has_ended;
  bool is_harmful = false;
};

struct Body {
  uint64_t entered;
  std::shared_ptr<const Frame> frame;
  std::unordered_map<const void*, Change> changes;  ///< By the handle's address.
};

std::atomic<uint64_t> bodies_entered = 0;
thread_local std::vector<Body> running;

/// `Node` is a Value or a RegionNode.
template <class Node>
void note_assignment(const HandleKind& kind, uint64_t born, const std::shared_ptr<const Node>& handle,
                     const Node* given) {
  if (running.empty() || running.back().entered <= born) return;
  Body& body = running.back();
  const bool has_ended = handle && handle->position && !handle->position->frame->trace;
  Change& change = body.changes.try_emplace(&handle, Change{&kind, handle, has_ended}).first->second;
  const Frame* home = given && given->position ? given->position->frame.get() : nullptr;
  const bool ends_with_body = home && home->trace == body.frame->trace && home->depth >= body.frame->depth;
  // A name may be reused if neither of its values can be read outside the body that made it.
  change.is_harmful =
      change.original && change.original.get() != given && !(change.original_has_ended && ends_with_body);
}

}  // namespace

uint64_t count_of_bodies() { return bodies_entered.load(std::memory_order_relaxed); }

void enter_body(Trace& trace) { running.push_back({++bodies_entered, trace.position({})->frame}); }

void check_body() {
  const Frame& frame = *running.back().frame;
  if (frame.level_root == &frame && frame.level == Level::block) return;
  for (const auto& [handle, change] : running.back().changes)
    if (change.is_harmful)
      fail(frame.where,
           "{} from outside this {} is assigned inside it. That happens once, while tracing, whatever the program does "
           "when it runs; {}",
           change.kind->name, frame.construct, change.kind->remedy);
}

void leave_body() { running.pop_back(); }

void run_body(Trace& trace, Callback<void()> body) {
  enter_body(trace);
  const std::shared_ptr<void> leaver(nullptr, [](void*) { leave_body(); });
  body();
  check_body();
}

}  // namespace dsl

Expr& Expr::operator=(const Expr& other) & {
  if (this == &other) return *this;
  dsl::note_assignment(dsl::expr_kind, born_, node_, other.node());
  node_ = other.node_;
  return *this;
}

Region& Region::operator=(const Region& other) & {
  if (this == &other) return *this;
  dsl::note_assignment(dsl::region_kind, born_, node_, other.node());
  node_ = other.node_;
  return *this;
}

}  // namespace tilepp
