// Runs each library operation and CUB's on the simulator, checks both, and prints what the simulator counted.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <regex>
#include <sstream>

#include "bench/library/contender.h"
#include "runtime/cuda_backend.h"
#include "sim/simulator.h"

namespace tilepp::bench {
namespace {

struct Settings {
  std::string filter;
  std::string only;
  int log2 = 0;
  bool kernels = false;
  std::string page;
};

struct Counts {
  uint64_t bytes = 0;
  uint64_t launches = 0;
  uint64_t bank_conflicts = 0;
  uint64_t instructions = 0;
};

template <class Counters>
void add_launch(Counts& total, const std::string& kernel, const Counters& counted, const Settings& settings) {
  const uint64_t bytes = counted.global_read_bytes + counted.global_write_bytes;
  total = {total.bytes + bytes, total.launches + 1, total.bank_conflicts + counted.bank_conflicts,
           total.instructions + counted.warp_instructions};
  if (!settings.kernels) return;
  fmt::print("  {:.90}: {} KiB, {} conflicts, {} instructions\n", kernel, bytes / 1024, counted.bank_conflicts,
             counted.warp_instructions);
}

/// Blocks start in order, as CUB's look-back needs. The answer is checked, and races are left to the tests.
Counts count(const LibraryCase& chosen, HostArrays& arrays, bool is_cub, const Settings& settings) {
  auto owned = std::make_unique<sim::Simulator>(sim::Options{.blocks_in_order = true, .checks = false});
  sim::Simulator& simulator = *owned;
  const DeviceOptions options{.kind = DeviceKind::simulator, .arch = "sm_90a", .print = [](std::string_view) {}};
  const auto backend =
      std::make_shared<runtime::CudaBackend>(sim::driver(), simulator.device(), options, std::move(owned));
  const runtime::ContextScope scope = backend->enter();
  LibraryContender contender(chosen, arrays, Device(backend));
  simulator.take_transfers();
  Counts total;
  if (is_cub) {
    contender.run_cub();
    for (const sim::LaunchReport& report : simulator.take_reports())
      add_launch(total, report.kernel, report.counters, settings);
  } else {
    std::vector<LaunchReport> reports;
    contender.run_tilepp({.report = &reports});
    for (const LaunchReport& report : reports) add_launch(total, report.kernel, report, settings);
  }
  const sim::TransferCounts transfers = simulator.take_transfers();
  total.launches += transfers.calls;
  total.bytes += transfers.bytes;
  contender.check();
  return total;
}

std::string table_row(const std::string& name, int log2, std::optional<Counts> ours, std::optional<Counts> cub) {
  struct Column {
    const char* name;
    uint64_t Counts::* member;
    uint64_t unit;
    double most;
  };
  std::string cells;
  std::string missed;
  for (const auto& [title, member, unit, most] :
       {Column{"bytes", &Counts::bytes, 1024, 1}, Column{"launches", &Counts::launches, 1, 1},
        Column{"conflicts", &Counts::bank_conflicts, 1, 1}, Column{"instructions", &Counts::instructions, 1, 1.1}}) {
    for (const auto* side : {&ours, &cub})
      cells += (*side ? std::to_string((**side).*member / unit) : "-") + (side == &ours ? " / " : "");
    if (ours && cub) {
      const auto mine = static_cast<double>((*ours).*member);
      const auto theirs = static_cast<double>((*cub).*member);
      if (theirs > 0) cells += fmt::format(" ({:.2f})", mine / theirs);
      if (mine > most * theirs) missed += (missed.empty() ? "**missed**: " : ", ") + std::string(title);
    }
    cells += " | ";
  }
  return fmt::format("| `{}` | 2^{} | {}{} |\n", name, log2, cells,
                     !ours || !cub    ? "-"
                     : missed.empty() ? "met"
                                      : missed);
}

void replace_table(const std::string& page, const std::string& table) {
  const std::string begin = "<!-- library-table -->\n";
  std::string text = (std::ostringstream() << std::ifstream(page).rdbuf()).str();
  const size_t first = text.find(begin);
  const size_t last = text.find("<!-- /library-table -->");
  if (first == std::string::npos || last == std::string::npos) throw std::runtime_error(page + " has no library table");
  std::ofstream(page) << text.replace(first, last - first, begin + table);
}

bool run(const Settings& settings) {
  std::string table =
      "| Case | Elements | KiB moved | Launches | Bank conflicts | PTX instructions run | Targets |\n"
      "| --- | --- | --- | --- | --- | --- | --- |\n";
  fmt::print("Each cell gives Tilepp / CUB.\n{}", table);
  bool all_right = true;
  for (const LibraryCase& chosen : library_cases()) {
    if (!std::regex_search(chosen.name, std::regex(settings.filter))) continue;
    const int log2 = settings.log2 != 0 ? settings.log2 : chosen.simulated_log2;
    HostArrays arrays = chosen.make(index_t{1} << log2);
    const auto side = [&](const std::string& name) -> std::optional<Counts> {
      try {
        if (settings.only.empty() || settings.only == name) return count(chosen, arrays, name == "cub", settings);
      } catch (const std::exception& error) {
        fmt::print(stderr, "{}, {}: {}\n", chosen.name, name, error.what());
        all_right = false;
      }
      return std::nullopt;
    };
    const std::optional<Counts> ours = side("tilepp");
    const std::string row = table_row(chosen.name, log2, ours, side("cub"));
    fmt::print("{}", row);
    std::fflush(stdout);
    table += row;
  }
  if (all_right && !settings.page.empty()) replace_table(settings.page, table);
  return all_right;
}

}  // namespace
}  // namespace tilepp::bench

int main(int argc, char** argv) {
  tilepp::bench::Settings settings;
  CLI::App app("Counts the library's work beside CUB's, on the simulator.");
  CLI::Option* filter = app.add_option("filter", settings.filter, "A regular expression for the cases' names");
  CLI::Option* only = app.add_option("--only", settings.only, "One side")->check(CLI::IsMember({"tilepp", "cub"}));
  app.add_option("--log2", settings.log2, "Take 2^N elements")->check(CLI::Range(10, 28));
  app.add_flag("--kernels", settings.kernels, "Print each launch too");
  app.add_option("--update", settings.page, "Rewrite the table in this page")
      ->check(CLI::ExistingFile)
      ->excludes(filter, only);
  CLI11_PARSE(app, argc, argv);
  try {
    return tilepp::bench::run(settings) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
