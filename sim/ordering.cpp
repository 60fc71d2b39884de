#include "sim/ordering.h"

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

bool Ordering::search(Stamp stamp, View root) {
  if (root == latest_root_ && covers(nodes_[latest_answer_], stamp)) return true;
  ++searches_;
  to_visit_.assign(1, root);
  while (!to_visit_.empty()) {
    const View view = to_visit_.back();
    to_visit_.pop_back();
    Node& node = nodes_[view];
    if (node.time <= stamp.time || node.last_search == searches_) continue;
    node.last_search = searches_;
    if (covers(node, stamp)) {
      latest_root_ = root;
      latest_answer_ = view;
      return true;
    }
    to_visit_.push_back(node.source.view);
    to_visit_.push_back(node.added);
  }
  return false;
}

}  // namespace tilepp::sim
