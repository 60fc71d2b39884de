#include "bench/tilings.h"

#include <fmt/core.h>

#include <sstream>

namespace tilepp::bench {

samples::Tiling changed(samples::Tiling tiling, const std::string& changes) {
  KernelOptions& kernel = tiling.kernel;
  const std::map<std::string, int*> numbers = {{"m", &tiling.m},
                                               {"n", &tiling.n},
                                               {"k", &tiling.k},
                                               {"stages", &tiling.stages},
                                               {"threads", &kernel.threads},
                                               {"group", &kernel.block_group},
                                               {"cluster", &kernel.cluster}};
  const std::map<std::string, bool*> switches = {
      {"persistent", &kernel.persistent},      {"tma", &kernel.tma},
      {"specialize", &kernel.warp_specialize}, {"overlap", &kernel.overlap},
      {"ping_pong", &kernel.ping_pong},        {"stage_results", &kernel.stage_results},
      {"tensor_memory", &kernel.tensor_memory}};
  std::istringstream words(changes);
  for (std::string name; std::getline(words >> std::ws, name, '=');) {
    const bool understood = numbers.contains(name)    ? bool(words >> *numbers.at(name))
                            : switches.contains(name) ? bool(words >> *switches.at(name))
                                                      : false;
    if (!understood)
      throw std::runtime_error(fmt::format(
          "cannot read '{}'; write name=number for any of m, n, k, stages, threads, "
          "group, cluster, persistent, tma, specialize, overlap, ping_pong, stage_results and tensor_memory",
          changes));
  }
  return tiling;
}

void add_tunings(Benchmark& benchmark, Changes tiles, Changes schedules, Changes others) {
  benchmark.tunings = {{default_tuning, [with = benchmark.with] { return with(""); }}};
  for (const std::string_view tile : tiles)
    for (const std::string_view schedule : schedules)
      if (!tile.empty() || !schedule.empty())
        benchmark.add_tuning(fmt::format("{}{}{}", tile, tile.empty() || schedule.empty() ? "" : " ", schedule));
  for (const std::string_view changes : others) benchmark.add_tuning(std::string(changes));
}

}  // namespace tilepp::bench
