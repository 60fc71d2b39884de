#include <fmt/core.h>

#include <algorithm>

#include "explain/line_table.h"
#include "explain/printable.h"
#include "explain/wording.h"

namespace tilepp {
namespace explained {
namespace {

/// ANSI's codes.
enum class Style : uint8_t { normal = 0, bold = 1, faint = 2, green = 32, yellow = 33, magenta = 35, cyan = 36 };

Style style_of(const Note& note) {
  if (note.label == "remark" || note.label == "local") return Style::yellow;
  if (note.label == "barrier" || note.label == "sync") return Style::magenta;
  if (note.label == "ran") return Style::green;
  return note.label == "other" ? Style::faint : Style::cyan;
}

class Terminal {
 public:
  Terminal(const Explanation& explanation, bool color) : explanation_(explanation), color_(color) {}

  std::string write() {
    const std::vector<Kernel>& kernels = explanation_.kernels;
    put(fmt::format("{} for {}", explanation_.program, explanation_.arch), Style::bold);
    end_with(kernels.size() > 1 ? ": " + counted(kernels.size(), "kernel") : "");
    for (auto next = kernels.begin(); next != kernels.end();) {
      const auto last = std::find_if_not(next + 1, kernels.end(), [&](const Kernel& other) {
        return !explanation_.has_run && !other.operation.empty() && other.operation == next->operation &&
               on_same_line(other.where, next->where);
      });
      last - next > 1 ? summarize({next, last}) : write(*next);
      next = last;
    }
    end_with("");
    end_with(kernels.empty() ? no_kernels : counts_caveat, Style::faint);
    if (explanation_.has_run && !kernels.empty()) end_with(counters_caveat, Style::faint);
    return std::move(out_);
  }

 private:
  void put(std::string_view text, Style style = Style::normal) {
    const bool is_styled = color_ && style != Style::normal && !text.empty();
    out_ += is_styled ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), printable(text)) : printable(text);
  }

  void end_with(std::string_view text, Style style = Style::normal) {
    put(text, style);
    out_.erase(out_.find_last_not_of(' ') + 1);
    out_ += '\n';
  }

  /// A device-wide operation has kernels for all sizes, which would drown the user's own.
  void summarize(std::span<const Kernel> kernels) {
    const Kernel& first = kernels.front();
    end_with("");
    put(fmt::format("== {} kernels", kernels.size()), Style::bold);
    end_with(fmt::format(": the device-wide {} at {}:{}", first.operation, first.where.file, first.where.line));
    end_with("   With arguments, those that run are shown in full. The page has them all.", Style::faint);
    end_with("");
    const size_t width = kernels.back().name.size();
    end_with(fmt::format("  {:{}}  threads  registers  spilled bytes  shared bytes  blocks per SM  runs", "", width),
             Style::faint);
    for (const Kernel& kernel : kernels)
      end_with(fmt::format("  {:{}}  {:7}  {:9}  {:13}  {:>12}  {:13}  {}", kernel.name, width, kernel.threads,
                           kernel.registers, kernel.spill_bytes, grouped(kernel.shared_bytes),
                           kernel.occupancy.value_or(Occupancy()).blocks,
                           !kernel.error.empty()       ? kernel.error
                           : kernel.conditions.empty() ? "always"
                                                       : condition_of(kernel)));
  }

  void write(const Kernel& kernel) {
    end_with("");
    put("== " + kernel.name, Style::bold);
    end_with(": " + origin_of(kernel));
    for (const SourceFile& file : kernel.files) write(file, kernel);
    end_with("");
    for (const Figure& figure : figures_of(kernel, explanation_.has_run)) {
      put(fmt::format("  {:15}", figure.label));
      put(figure.value, figure.is_warning ? Style::yellow : Style::bold);
      end_with(figure.detail.empty() ? "" : ": " + figure.detail);
      if (figure.label == "shared memory") write_tiles(kernel);
    }
  }

  void write(const SourceFile& file, const Kernel& kernel) {
    end_with("");
    if (kernel.files.size() > 1 || !file.is_readable)
      end_with(fmt::format("  {} {}", file.path, file.is_readable ? "" : unreadable_file), Style::faint);
    int previous = file.lines.front().where.line - 1;
    for (const Line& line : file.lines) {
      if (file.is_readable && line.where.line != previous + 1) end_with("  ...", Style::faint);
      previous = line.where.line;
      const std::vector<Note> notes = notes_on(line, kernel);
      put(fmt::format("{:5} | ", line.where.line), Style::faint);
      end_with(line.text, notes.empty() ? Style::normal : Style::bold);
      for (const Note& note : notes) {
        put(fmt::format("{:10}{:10}", "", note.label), style_of(note));
        put(note.code, style_of(note));
        end_with(note.code.empty() ? note.text : ": " + note.text,
                 note.label == "other" ? Style::faint : Style::normal);
      }
    }
  }

  void write_tiles(const Kernel& kernel) {
    size_t width = 0;
    for (const Tile& tile : kernel.tiles) width = std::max(width, tile.name.size());
    for (const Tile& tile : kernel.tiles)
      end_with(fmt::format("    {:{}} {:>7} bytes at {:>7}  {}, {}", tile.name, width, grouped(tile.bytes),
                           grouped(tile.offset), type_of_tile(tile.shape, tile.dtype), placement_of(tile, kernel)));
  }

  const Explanation& explanation_;
  bool color_;
  std::string out_;
};

}  // namespace
}  // namespace explained

std::string Explanation::text(bool color) const { return explained::Terminal(*this, color).write(); }

}  // namespace tilepp
