#include "tune/race.h"

#include <algorithm>

namespace tilepp::tuning {
namespace {

// Times are in microseconds.
constexpr double longest_warm_up = 200'000;
constexpr double longest_turn = 5'000;
constexpr int most_runs_in_a_turn = 32;
constexpr int rounds = 15;
/// A contender whose best run takes this many times the leader's median takes no more turns.
constexpr double hopeless = 2;

struct Contender {
  size_t number = 0;
  bool has_failed = false;
  double first_run = 0;  ///< From before the warm-up, so it counts only if there is no time for more.
  double cost = 0;       ///< Of a run and what goes before it.
  std::vector<double> runs;

  double median() const { return runs.empty() ? first_run : runtime::median(runs); }
  int runs_within(double time) const {
    return static_cast<int>(std::clamp<double>(time / cost, 1, most_runs_in_a_turn));
  }
};

class Race {
 public:
  Race(size_t contenders, double seconds, const TimeBatch& time_batch)
      : time_batch_(time_batch), left_(seconds * 1e6), all_(contenders) {
    for (size_t i = 0; i < contenders; ++i) {
      all_[i].number = i;
      if (const std::vector<double> runs = time(all_[i], 1); !runs.empty()) {
        all_[i].first_run = runs.front();
        field_.push_back(&all_[i]);
      }
    }
  }

  void warm_up() {
    if (field_.empty()) return;
    Contender& cheapest = *std::ranges::min(field_, {}, &Contender::cost);
    for (double rest = std::min(longest_warm_up, left_ / 10); !cheapest.has_failed && cheapest.cost <= rest;) {
      const int runs = cheapest.runs_within(rest);
      time(cheapest, runs);
      rest -= runs * cheapest.cost;
    }
    thin_out();
  }

  /// False if there is no time for a turn each.
  bool run_round(int round) {
    if (field_.empty()) return false;
    const double turn = std::min(longest_turn, left_ / static_cast<double>(field_.size() * (rounds - round)));
    double cost = 0;
    for (const Contender* contender : field_) cost += contender->runs_within(turn) * contender->cost;
    if (cost > left_) return false;
    for (Contender* contender : field_)
      for (const double run : time(*contender, contender->runs_within(turn))) contender->runs.push_back(run);
    // There and back, so that a drifting clock favours no place in the order.
    std::ranges::reverse(field_);
    thin_out();
    return true;
  }

  std::vector<std::optional<double>> medians() const {
    std::vector<std::optional<double>> result(all_.size());
    for (const Contender& contender : all_)
      if (!contender.has_failed) result[contender.number] = contender.median();
    return result;
  }

 private:
  std::vector<double> time(Contender& contender, int runs) {
    const std::optional<runtime::Laps> laps = time_batch_(contender.number, runs);
    contender.has_failed = !laps;
    if (!laps) return {};
    contender.cost = std::max(laps->total_microseconds / runs, 1.0);
    left_ -= contender.cost * runs;
    return laps->microseconds;
  }

  void thin_out() {
    std::erase_if(field_, [](const Contender* contender) { return contender->has_failed; });
    if (field_.empty() || field_.front()->runs.empty()) return;
    const double limit = hopeless * std::ranges::min(field_, {}, &Contender::median)->median();
    std::erase_if(field_, [&](const Contender* contender) {
      return std::min(contender->first_run, std::ranges::min(contender->runs)) > limit;
    });
  }

  const TimeBatch& time_batch_;
  double left_;
  std::vector<Contender> all_;
  std::vector<Contender*> field_;  ///< Those that still take turns.
};

}  // namespace

std::vector<std::optional<double>> race(size_t contenders, double seconds, const TimeBatch& time_batch,
                                        const std::function<void(size_t, size_t)>& progress) {
  progress(0, rounds);
  Race contest(contenders, seconds, time_batch);
  contest.warm_up();
  for (int round = 0; round < rounds && contest.run_round(round); ++round) progress(round + 1, rounds);
  return contest.medians();
}

}  // namespace tilepp::tuning
