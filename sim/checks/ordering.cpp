#include "sim/checks/ordering.h"

#include <algorithm>

namespace tilepp::sim {

uint32_t Ordering::tick(uint32_t block) {
  if (block_at_.size() == ~uint32_t{0}) {
    fail(FaultKind::step_limit, "the launch synchronizes 2^32 times, more than the race check can follow");
  }
  block_at_.push_back(block);
  return block_at_.size() - 1;
}

View Ordering::release(const Observer& observer, Mask lanes, uint32_t time) {
  nodes_.push_back({.source = observer, .lanes = lanes, .time = time});
  return nodes_.size() - 1;
}

View Ordering::join(View known, View added) {
  if (known == 0) return added;
  if (added == 0 || added == known || nodes_[known].added == added) return known;
  if (nodes_[added].source.view == known) return added;
  // The lanes of a warp tend to ask for the same join one after another.
  if (nodes_.back().source.view != known || nodes_.back().added != added) {
    nodes_.push_back(
        {.source = {.view = known}, .time = std::max(nodes_[known].time, nodes_[added].time), .added = added});
  }
  return nodes_.size() - 1;
}

bool Ordering::precedes_in_any(Stamp stamp, Mask lanes, const Observer& observer) {
  for (const int lane : LanesOf(lanes)) {
    if (precedes({stamp.time, stamp.position, static_cast<uint32_t>(stamp.thread + lane)}, observer)) return true;
  }
  return false;
}

Ordering::Question& Ordering::answered(const Question& question) {
  return answered_[(question.view * 0x9e3779b1 + question.time * 0x85ebca6b + question.thread) % answered_.size()];
}

// Breadth first, because the answer is mostly near the root.
bool Ordering::search(Stamp stamp, View root) {
  ++searches_;
  to_visit_.assign(1, root);
  for (size_t next = 0; next < to_visit_.size(); ++next) {
    Node& node = nodes_[to_visit_[next]];
    if (node.time <= stamp.time || node.last_search == searches_) continue;
    node.last_search = searches_;
    const Question question{to_visit_[next], stamp.time, stamp.thread};
    if (answered(question) == question || covers(node, stamp)) {
      const Question asked{root, stamp.time, stamp.thread};
      answered(asked) = asked;
      return true;
    }
    to_visit_.push_back(node.added);
    to_visit_.push_back(node.source.view);
  }
  return false;
}

}  // namespace tilepp::sim
