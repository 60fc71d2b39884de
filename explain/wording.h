#pragma once

// The facts in words, which the terminal and the page share. The results still hold users' text as it is.

#include <tilepp/explain.h>

namespace tilepp::explained {

/// One thing to say of a line.
struct Note {
  std::string_view label;  ///< One word, which is also a class in page.css.
  std::string code;        ///< An instruction with its count, or empty.
  std::string text;
};
std::vector<Note> notes_on(const Line& line, const Kernel& kernel);

/// One thing to say of a kernel.
struct Figure {
  std::string_view label;
  std::string value;
  std::string detail;
  bool is_warning = false;
};
std::vector<Figure> figures_of(const Kernel& kernel, bool has_run);

/// When the kernel runs: "if n <= 8", with only the innermost of many conditions. Empty if it always does.
std::string condition_of(const Kernel& kernel);
/// Where it comes from, and when it runs.
std::string origin_of(const Kernel& kernel);
/// "128 x 64 bf16"
std::string type_of_tile(const Shape& shape, DType dtype);
std::string layout_of(const Fragment& fragment);
std::string layout_of(const Tile& tile);
/// The same, and which other tiles it shares memory with.
std::string placement_of(const Tile& tile, const Kernel& kernel);

struct Counter {
  uint64_t LineReport::* field;
  std::string_view one;
  std::string_view many;
};
extern const std::vector<Counter> counters;
/// The sum over the kernel's lines.
LineReport total_of(const Kernel& kernel);

/// "12,345"
std::string grouped(uint64_t number);
/// "1 block", "2 blocks"
std::string counted(uint64_t number, std::string_view noun);

inline constexpr const char* no_kernels = "The program launches no kernel.";
inline constexpr const char* unreadable_file = "cannot be read, or has changed, so only line numbers are shown";
inline constexpr const char* counts_caveat =
    "An instruction's count is how often it stands in the PTX, over all paths, such as those for interior and for edge "
    "tiles.";
inline constexpr const char* counters_caveat = "Counters come from the simulator. They are counts, never times.";

}  // namespace tilepp::explained
