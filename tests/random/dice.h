#pragma once

#include <tilepp/dtype.h>

#include <initializer_list>

namespace tilepp::fuzz {

/// Random choices that are the same with every standard library (SplitMix64).
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  index_t below(index_t count) { return static_cast<index_t>(next() % static_cast<uint64_t>(count)); }
  bool percent(int chance) { return below(100) < chance; }
  template <class Value>
  Value among(std::initializer_list<Value> values) {
    return values.begin()[below(static_cast<index_t>(values.size()))];
  }

 private:
  uint64_t state_;
};

}  // namespace tilepp::fuzz
