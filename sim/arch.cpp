#include "sim/arch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "target/target.h"

namespace tilepp::sim {
namespace {

constexpr auto kArchs = [] {
  std::array<Arch, std::size(targets)> archs{};
  std::ranges::transform(targets, archs.begin(), [](const Target& target) {
    return Arch{target.name,
                target.version,
                target.threads_per_sm,
                target.blocks_per_sm,
                target.max_shared_bytes + kReservedSharedBytes,
                target.l2_bytes};
  });
  return archs;
}();

}  // namespace

int Arch::occupancy(int threads, int registers, uint64_t shared_bytes) const {
  if (threads < 1 || threads > kMaxBlockThreads || shared_bytes > static_cast<uint64_t>(max_shared_bytes())) return 0;
  const int warps = (threads + 31) / 32;
  // Registers go to warps in units of 256, from four separate quarters of the SM.
  const auto warp_registers = static_cast<int>(round_up(std::max(registers, 1) * 32, 256));
  const int by_registers = kRegistersPerSm / 4 / warp_registers * 4 / warps;
  const auto by_shared = static_cast<int>(shared_bytes_per_sm / round_up(shared_bytes + kReservedSharedBytes, 128));
  return std::min({blocks_per_sm, threads_per_sm / 32 / warps, by_registers, by_shared});
}

int version_of(std::string_view target) {
  int version = 0;
  if (target.starts_with("sm_")) std::from_chars(target.begin() + 3, target.end(), version);
  return version;
}

bool Arch::runs(std::string_view target) const {
  const int wanted = version_of(target);
  if (target.ends_with('a')) return wanted == version;
  if (target.ends_with('f') && wanted / 10 != version / 10) return false;
  return wanted > 0 && wanted <= version;
}

const Arch& find_arch(std::string_view name) {
  std::string known;
  for (const Arch& arch : kArchs) {
    if (arch.name == name) return arch;
    known.append(known.empty() ? "" : ", ").append(arch.name);
  }
  throw std::invalid_argument(fmt::format("the simulator has no architecture '{}'; use one of {}", name, known));
}

}  // namespace tilepp::sim
