#include "ir/interpreter/races.h"

#include <limits>

namespace tilepp::ir::interpreter {

bool Iterations::begin(int64_t count) {
  if (count > std::numeric_limits<Stamp>::max() - end_) return false;
  first_ = end_;
  end_ += count;
  return true;
}

void Blocks::begin() {
  first_ += segments_.size();
  segments_.clear();
}

void Blocks::enter(int64_t block) {
  block_ = block;
  block_first_ = now_ = add(0, 0);
  frontier_ = {};
}

Stamp Blocks::release(Stamp carried) {
  const Stamp published = add(now_, carried);
  now_ = add(now_, 0);
  return published;
}

void Blocks::acquire(Stamp published) {
  if (published < first_) return;
  now_ = add(now_, published);
  frontier_.push(published);
}

bool Blocks::is_unordered(Stamp earlier) {
  if (earlier < first_ || earlier >= block_first_) return false;
  while (!frontier_.empty() && frontier_.top() >= earlier) {
    Segment& segment = segments_[frontier_.top() - first_];
    frontier_.pop();
    if (segment.known_to == block_first_) continue;
    segment.known_to = block_first_;
    for (const Stamp before : segment.after)
      if (before >= first_) frontier_.push(before);
  }
  return segments_[earlier - first_].known_to != block_first_;
}

Stamp Blocks::add(Stamp previous, Stamp other) {
  segments_.push_back({block_, {previous, other}});
  return first_ + segments_.size() - 1;
}

}  // namespace tilepp::ir::interpreter
