#include "compile/gemm_winners.h"

#include <fmt/format.h>

#include <sstream>

#include "compile/disk_cache.h"

namespace tilepp::compile {
namespace {

DiskCache::Fields winners_key(const Target& target) { return {"gemm winners 1", std::string(target.name)}; }

std::string line_for(const ops::GemmWinner& winner) {
  const auto& [a, b, c, a_is_column_major, b_is_column_major, tf32] = winner.kind;
  return fmt::format("{} {} {} {:d} {:d} {:d} {} {}", static_cast<int>(a), static_cast<int>(b), static_cast<int>(c),
                     a_is_column_major, b_is_column_major, tf32, fmt::join(winner.shape, " "), winner.plan);
}

ops::GemmWinner winner_in(const std::string& line) {
  std::istringstream words(line);
  ops::GemmWinner winner{};
  for (DType* dtype : {&winner.kind.a, &winner.kind.b, &winner.kind.c}) {
    int number = 0;
    words >> number;
    *dtype = static_cast<DType>(number);
  }
  words >> winner.kind.a_is_column_major >> winner.kind.b_is_column_major >> winner.kind.tf32;
  for (int64_t& extent : winner.shape) words >> extent;
  std::getline(words >> std::ws, winner.plan);
  return winner;
}

}  // namespace

std::vector<ops::GemmWinner> gemm_winners(const Target& target) {
  std::vector<ops::GemmWinner> winners;
  for (const std::string& line : DiskCache::from_environment().load(winners_key(target)).value_or(DiskCache::Fields()))
    winners.push_back(winner_in(line));
  return winners;
}

void remember(const ops::GemmWinner& winner, const Target& target) {
  DiskCache::Fields lines = {line_for(winner)};
  for (const ops::GemmWinner& other : gemm_winners(target))
    if (other.kind != winner.kind || other.shape != winner.shape) lines.push_back(line_for(other));
  DiskCache::from_environment().store(winners_key(target), lines);
}

}  // namespace tilepp::compile
