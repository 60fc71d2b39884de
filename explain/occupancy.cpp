#include "explain/occupancy.h"

#include "sim/arch.h"

namespace tilepp::explained {
namespace {

/// The largest amount below `amount` that `fits`, or 0.
template <class Test>
int largest_below(int amount, Test fits) {
  while (amount > 0 && !fits(amount)) --amount;
  return amount;
}

}  // namespace

Occupancy occupancy_of(std::string_view arch, int threads, int registers, int shared_bytes) {
  const sim::Arch& rules = sim::find_arch(arch);
  const int blocks = rules.occupancy(threads, registers, shared_bytes);
  Occupancy occupancy{blocks, blocks * ((threads + 31) / 32), rules.threads_per_sm / 32};
  if (rules.occupancy(threads, 0, 0) == blocks) {
    occupancy.limits = {blocks == rules.blocks_per_sm && occupancy.warps < occupancy.most_warps ? "block slots"
                                                                                                : "threads"};
    return occupancy;
  }
  const auto registers_allow_more = [&](int count) { return rules.occupancy(threads, count, 0) > blocks; };
  const auto shared_allows_more = [&](int bytes) { return rules.occupancy(threads, 0, bytes) > blocks; };
  if (!registers_allow_more(registers)) {
    occupancy.limits.emplace_back("registers");
    occupancy.registers_for_more = largest_below(registers, registers_allow_more);
  }
  if (!shared_allows_more(shared_bytes)) {
    occupancy.limits.emplace_back("shared memory");
    occupancy.shared_bytes_for_more = largest_below(shared_bytes, shared_allows_more);
  }
  return occupancy;
}

}  // namespace tilepp::explained
