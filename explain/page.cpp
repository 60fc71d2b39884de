// The page is complete without its scripts, which link the lines and draw the pictures. Users' text only ever reaches
// it through `html_text`, and never goes into a script.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "explain/printable.h"
#include "explain/wording.h"
#include "page_assets.h"

namespace tilepp {
namespace explained {
namespace {

/// Of one kernel's CUDA or PTX. Beyond that, each of the user's lines keeps the start of its code.
constexpr size_t most_listed_lines = 5000;
constexpr size_t least_listed_for_a_line = 20;

constexpr int bank_row_bytes = 128;

constexpr const char* page_head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
)";

/// The steps from each run of a swizzled tile to the next, in runs, up to where they repeat.
std::vector<int> steps_between_runs(const Tile& tile) {
  std::vector<int> steps;
  for (size_t i = 1; i < tile.run_offsets.size(); ++i)
    steps.push_back((tile.run_offsets[i] - tile.run_offsets[i - 1]) >> tile.swizzle.base);
  ptrdiff_t period = 1;
  while (period < std::ssize(steps) && !std::equal(steps.begin() + period, steps.end(), steps.begin())) period *= 2;
  steps.resize(std::min(period, std::ssize(steps)));
  return steps;
}

/// As `[[[of_thread, size, stride], ...], ...]`.
std::string digits_of(const Fragment& fragment) {
  std::vector<std::string> axes;
  for (const std::vector<Fragment::Digit>& axis : fragment.axes) {
    std::vector<std::string> digits;
    for (const auto& [of_thread, size, stride] : axis)
      digits.push_back(fmt::format("[{},{},{}]", of_thread, size, stride));
    axes.push_back(fmt::format("[{}]", fmt::join(digits, ",")));
  }
  return fmt::format("[{}]", fmt::join(axes, ","));
}

class Markup {
 public:
  /// Strings among `values` are escaped.
  template <class... Values>
  void add(fmt::string_view markup, const Values&... values) {
    add_as_is(markup, escaped(values)...);
  }
  void add_trusted(std::string_view text) { text_ += text; }
  std::string take() { return std::move(text_); }

 private:
  template <class Value>
  static auto escaped(const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return value;
    } else {
      return html_text(value);
    }
  }
  template <class... Values>
  void add_as_is(fmt::string_view markup, const Values&... values) {
    text_ += fmt::vformat(markup, fmt::make_format_args(values...));
  }

  std::string text_;
};

class KernelSection {
 public:
  KernelSection(const Kernel& kernel, Markup& out) : kernel_(kernel), total_(total_of(kernel)), out_(out) {
    for (const SourceFile& file : kernel.files)
      for (const Line& line : file.lines) keys_.try_emplace({line.where.file, line.where.line}, keys_.size());
  }

  void write(size_t number, bool has_run) {
    out_.add("<section class=\"kernel\" id=\"kernel-{}\">\n<h2>{}</h2>\n<p class=\"faint\">{}</p>\n", number,
             kernel_.name, origin_of(kernel_));
    write_figures(has_run);
    if (kernel_.error.empty()) write_panes();
    if (total_.warp_instructions > 0) write_counters();
    if (!kernel_.fragments.empty()) write_fragments();
    if (!kernel_.tiles.empty()) write_tiles();
    out_.add("</section>\n");
  }

 private:
  /// What links a line to its code. Code without a line counts for the kernel's.
  int key_of(const Location& where) const {
    const Location& place = where.line > 0 ? where : kernel_.where;
    return keys_.at({place.file, place.line});
  }

  void write_link(const Location& where) {
    const std::string_view path = where.file;
    const std::string place = kernel_.files.size() > 1 ? std::string(path.substr(path.rfind('/') + 1)) + ":" : "line ";
    out_.add(R"(<button class="link" data-go="{}">{}{}</button>)", key_of(where), place, where.line);
  }

  void write_figures(bool has_run) {
    out_.add("<dl class=\"figures\">\n");
    for (const auto& [label, value, detail, is_warning] : figures_of(kernel_, has_run))
      out_.add("<div class=\"{}{}\"><dt>{}</dt><dd><b>{}</b> {}</dd></div>\n", is_warning ? "warning" : "",
               detail.size() > 150 || label == "ran" ? " wide"
               : detail.size() > 70                  ? " long"
                                                     : "",
               label, value, detail);
    out_.add("</dl>\n");
    if (kernel_.assumptions.empty()) return;
    out_.add("<details><summary>What the host checks to pick a variant</summary><ul>\n");
    for (const auto& [text, is_used] : kernel_.assumptions)
      out_.add("<li>{}: <code>{}</code>\n", is_used ? "assumed" : "not assumed", text);
    out_.add("</ul></details>\n");
  }

  void write_panes() {
    out_.add(R"(<h3>Line by line</h3>
<p class="faint">Pick a line on either side to see its counterpart. In the source, <kbd>&uarr;</kbd> and <kbd>&darr;</kbd> move, and
<kbd>&larr;</kbd> and <kbd>&rarr;</kbd> step through the line's code. {}</p>
<div class="panes">
<div class="source"><div class="bar"><b>Source</b><label><input type="checkbox" class="show-notes" checked> Notes</label></div>
)",
             counts_caveat);
    for (const SourceFile& file : kernel_.files) write_file(file);
    out_.add("</div>\n<div class=\"code\"><div class=\"bar\">");
    if (!kernel_.cuda.empty()) out_.add(R"(<button data-show="CUDA">CUDA</button>)");
    out_.add(R"(<button data-show="PTX">PTX</button><output></output>)"
             R"(<button data-step="-1" aria-label="Previous piece of code">&larr;</button>)"
             R"(<button data-step="1" aria-label="Next piece of code">&rarr;</button></div>)");
    if (!kernel_.cuda.empty()) write_listing("CUDA", kernel_.cuda);
    write_listing("PTX", kernel_.ptx);
    out_.add("</div>\n</div>\n");
  }

  void write_file(const SourceFile& file) {
    out_.add("<div class=\"file\">{} {}</div>\n", file.path, file.is_readable ? "" : unreadable_file);
    int previous = file.lines.front().where.line - 1;
    for (const Line& line : file.lines) {
      if (line.where.line != previous + 1) out_.add("<div class=\"gap\">&vellip;</div>\n");
      previous = line.where.line;
      out_.add(R"(<div class="line" data-line="{}"><div class="text"><span>{}</span><code>{}</code>)",
               key_of(line.where), line.where.line, line.text);
      if (line.counters)
        out_.add("<small title=\"Its share of the warp instructions\">{:.0f}%</small>", share_of(line));
      out_.add("</div><ul>");
      for (const auto& [label, code, text] : notes_on(line, kernel_)) {
        out_.add(R"(<li class="{0}-note"><i>{0}</i><span>)", label);
        if (!code.empty()) out_.add("<code>{}</code> ", code);
        out_.add("{}</span>", text);
      }
      out_.add("</ul></div>\n");
    }
  }

  double share_of(const Line& line) const {
    return 100.0 * static_cast<double>(line.counters->warp_instructions) /
           static_cast<double>(total_.warp_instructions);
  }

  /// How many lines of code each of the user's lines may show.
  size_t allowance_for(const std::vector<CodeLine>& code) const {
    std::map<int, size_t> lengths;
    for (const CodeLine& line : code) ++lengths[key_of(line.where)];
    for (size_t allowance = most_listed_lines;; allowance = allowance * 3 / 4) {
      size_t listed = 0;
      for (const auto& [key, length] : lengths) listed += std::min(length, allowance);
      if (listed <= most_listed_lines || allowance <= least_listed_for_a_line) return allowance;
    }
  }

  void write_listing(std::string_view language, const std::vector<CodeLine>& code) {
    const size_t allowance = allowance_for(code);
    std::map<int, size_t> listed;
    size_t left_out = 0;
    const auto admit_gap = [&] {
      if (left_out > 0) out_.add("<em>... {} left out; `tilepp emit` has them all</em>", counted(left_out, "line"));
      left_out = 0;
    };
    out_.add(R"(<pre data-language="{0}" aria-label="{0}" tabindex="0">)", language);
    for (size_t next = 0; next < code.size();) {
      const int key = key_of(code[next].where);
      const bool is_shown = listed[key] < allowance;
      if (is_shown) admit_gap();
      if (is_shown) out_.add("<span data-line=\"{}\">", key);
      for (; next < code.size() && key_of(code[next].where) == key; ++next)
        listed[key]++ < allowance ? out_.add("{}\n", code[next].text) : void(++left_out);
      if (is_shown) out_.add("</span>");
    }
    admit_gap();
    out_.add("</pre>\n");
  }

  void write_counters() {
    std::vector<Counter> used = counters;
    std::erase_if(used, [&](const Counter& counter) { return total_.*counter.field == 0; });
    out_.add("<h3>Counters</h3>\n<p class=\"faint\">{}</p>\n", counters_caveat);
    out_.add(R"(<div class="table" tabindex="0"><table class="counters"><tr><th>line<th>source)");
    for (const Counter& counter : used) out_.add("<th>{}", counter.many);
    for (const SourceFile& file : kernel_.files) {
      for (const Line& line : file.lines) {
        if (!line.counters) continue;
        out_.add("\n<tr><td>");
        write_link(line.where);
        out_.add("<td><code>{}</code>", line.text);
        for (const Counter& counter : used) {
          const uint64_t count = *line.counters.*counter.field;
          out_.add("<td style=\"--share:{}%\">{}", 100 * count / total_.*counter.field,
                   count > 0 ? grouped(count) : "");
        }
      }
    }
    out_.add("\n<tr class=\"total\"><td>total<td>");
    for (const Counter& counter : used) out_.add("<td>{}", grouped(total_.*counter.field));
    out_.add("</table></div>\n");
  }

  void write_name(const std::string& name, const Shape& shape, DType dtype, const Location& where) {
    out_.add("<span><b>{}</b> {}, ", name, type_of_tile(shape, dtype));
    write_link(where);
    out_.add("</span> ");
  }

  /// Fragments that are laid out alike share a picture.
  void write_fragments() {
    out_.add(
        "<h3>Which thread holds which element</h3>\n<p class=\"faint\">A hue is a warp. Click in the small map, point "
        "at a cell, or use the arrow keys; all that the same thread holds is marked.</p>\n");
    std::vector<const Fragment*> rest;
    for (const Fragment& fragment : kernel_.fragments) rest.push_back(&fragment);
    while (!rest.empty()) {
      const Fragment& first = *rest.front();
      const std::string digits = digits_of(first);
      out_.add(R"(<figure data-name="{}" data-shape="[{}]" data-threads="{}" data-digits="{}"><figcaption>)",
               first.name, fmt::format("{}", fmt::join(first.shape, ",")), kernel_.threads - kernel_.added_threads,
               digits);
      std::set<std::tuple<std::string, DType, int>> named;
      std::erase_if(rest, [&](const Fragment* other) {
        const bool is_alike = other->shape == first.shape && digits_of(*other) == digits;
        if (is_alike && named.emplace(other->name, other->dtype, key_of(other->where)).second)
          write_name(other->name, other->shape, other->dtype, other->where);
        return is_alike;
      });
      out_.add("<span class=\"faint\">{}</span></figcaption></figure>\n", layout_of(first));
    }
  }

  void write_tiles() {
    out_.add(
        "<h3>Shared memory</h3>\n<div class=\"table\" tabindex=\"0\"><table class=\"tiles\">"
        "<tr><th>tile<th>bytes<th>offset<th>place in the block's {}",
        counted(kernel_.shared_bytes, "byte"));
    const auto percent = [&](int bytes) { return 100.0 * bytes / std::max(kernel_.shared_bytes, 1); };
    for (const Tile& tile : kernel_.tiles)
      out_.add("\n<tr><td>{}<td>{}<td>{}<td><div style=\"margin-left:{:.2f}%;width:{:.2f}%\"></div>", tile.name,
               grouped(tile.bytes), grouped(tile.offset), percent(tile.offset), percent(tile.bytes));
    out_.add(
        "</table></div>\n<p class=\"faint\">A color is one of the 32 banks, each 4 bytes wide. Lanes that use "
        "different words of one bank at once take turns; a swizzle spreads a column over the banks.</p>\n");
    // Unrolled code makes the same tile many times.
    std::set<std::tuple<std::string, int, Shape, DType, int, std::vector<int>>> drawn;
    for (const Tile& tile : kernel_.tiles) {
      if (!drawn
               .emplace(tile.name, key_of(tile.where), tile.shape, tile.dtype, tile.offset % bank_row_bytes,
                        tile.run_offsets)
               .second)
        continue;
      out_.add(
          R"(<figure data-name="{}" data-shape="[{}]" data-size="{}" data-offset="{}" data-run="{}" data-steps="[)",
          tile.name, fmt::format("{}", fmt::join(tile.shape, ",")), size_of(tile.dtype), tile.offset,
          tile.run_offsets.empty() ? tile.bytes : 1 << tile.swizzle.base);
      out_.add_trusted(fmt::format("{}]\"><figcaption>", fmt::join(steps_between_runs(tile), ",")));
      write_name(tile.name, tile.shape, tile.dtype, tile.where);
      out_.add("<span class=\"faint\">{}</span></figcaption></figure>\n", placement_of(tile, kernel_));
    }
  }

  const Kernel& kernel_;
  LineReport total_;
  Markup& out_;
  std::map<std::pair<std::string_view, int>, int> keys_;
};

void write_header(const Explanation& explanation, Markup& out) {
  out.add("<header><h1>{} <span class=\"faint\">for {}</span></h1>\n", explanation.program, explanation.arch);
  if (explanation.kernels.size() > 1) {
    out.add("<nav aria-label=\"Kernels\">\n");
    for (size_t i = 0; i < explanation.kernels.size(); ++i) {
      const Kernel& kernel = explanation.kernels[i];
      out.add("<a href=\"#kernel-{}\" title=\"{}\">{}<small>{}{}line {}</small></a>\n", i, origin_of(kernel),
              kernel.name, kernel.operation, kernel.operation.empty() ? "" : ", ", kernel.where.line);
    }
    out.add("</nav>\n");
  }
  out.add("</header>\n");
}

}  // namespace
}  // namespace explained

std::string Explanation::html() const {
  explained::Markup out;
  out.add_trusted(explained::page_head);
  out.add("<title>{} for {} - tilepp explain</title>\n", program, arch);
  out.add_trusted(fmt::format("<style>\n{}</style>\n", page_css));
  explained::write_header(*this, out);
  out.add("<main>\n{}", kernels.empty() ? explained::no_kernels : "");
  for (size_t i = 0; i < kernels.size(); ++i) explained::KernelSection(kernels[i], out).write(i, has_run);
  out.add_trusted(fmt::format("</main>\n<script>\n{}\n{}</script>\n</html>\n", pictures_js, page_js));
  return out.take();
}

}  // namespace tilepp
