#pragma once

// Times one benchmark's contenders, and prints a line of JSON for each as soon as it has it. On the simulator it takes
// the same steps, and prints no times.

#include <nlohmann/json.hpp>

#include "bench/benchmark.h"

namespace tilepp::bench {

using Json = nlohmann::ordered_json;

void print(const Json& record);

/// What a peer in another process needs to know.
Json describe(const Benchmark& benchmark);

struct PeerCommand {
  std::string name;
  std::string command;  ///< For a shell. It starts a program that answers as kit/matrix_peers.py does.
};

// Each returns whether every contender was right.

/// The default beside a device copy and CUB.
bool time_default(const Benchmark& benchmark, const Device& device, bool with_cub);
/// Every tuning but the default.
bool time_other_tunings(const Benchmark& benchmark, const Device& device);
/// Calls back to back, under each choice of dependent launch.
bool time_chains(const Benchmark& benchmark, const Device& device);
/// The sweep, and then the default and the winner once more.
bool time_sweep(const Benchmark& benchmark, const Device& device);
/// The default in turns with the peers, each of which has `seconds` for an answer. The lines are the peers'.
bool time_peers(const Benchmark& benchmark, const Device& device, const std::vector<PeerCommand>& peers, int seconds);

}  // namespace tilepp::bench
