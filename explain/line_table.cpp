#include "explain/line_table.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace tilepp::explained {
namespace {

/// Lines that are shown before and after one with a part in the kernel.
constexpr int context_lines = 1;
/// A gap up to this long is shown whole.
constexpr int longest_shown_gap = 8;

std::vector<int> lines_to_show(const std::map<int, Line>& lines, int last) {
  std::vector<int> shown;
  for (const auto& [number, line] : lines) {
    const int done = shown.empty() ? 0 : shown.back();
    const bool is_near = done > 0 && number - done <= longest_shown_gap;
    for (int next = is_near ? done + 1 : std::max(number - context_lines, 1);
         next <= std::min(number + context_lines, last); ++next)
      shown.push_back(next);
  }
  return shown;
}

}  // namespace

bool on_same_line(const Location& a, const Location& b) {
  return a.line == b.line && std::string_view(a.file) == b.file;
}

void add_counters(LineReport& sum, const LineReport& more) {
  for (const auto counter : {&LineReport::warp_instructions, &LineReport::barriers, &LineReport::bank_conflicts,
                             &LineReport::global_read_bytes, &LineReport::global_write_bytes, &LineReport::poll_bytes,
                             &LineReport::shared_accesses, &LineReport::local_accesses, &LineReport::atomics,
                             &LineReport::shuffles, &LineReport::matrix_instructions})
    sum.*counter += more.*counter;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  return lines;
}

LineTable::LineTable(const Location& kernel, std::string source_directory)
    : kernel_(kernel), source_directory_(std::move(source_directory)) {
  at(kernel);
}

Line& LineTable::at(const Location& where) {
  Location place = where.line > 0 ? where : kernel_;
  place.column = 0;
  auto file = files_.find(place.file);
  if (file == files_.end()) file = files_.try_emplace(paths_.emplace_back(place.file)).first;
  return file->second.try_emplace(place.line, Line{place}).first->second;
}

std::string LineTable::text_of(const std::string& path) const {
  if (const auto found = provided_.find(path); found != provided_.end()) return found->second;
  const std::filesystem::path whole = std::filesystem::path(source_directory_) / path;
  std::error_code absent;
  std::ostringstream text;
  // Reading a pipe again would wait for ever.
  if (std::filesystem::is_regular_file(whole, absent)) text << std::ifstream(whole, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<SourceFile> LineTable::finish() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::vector<SourceFile> files;
  for (const std::string& path : paths_) {
    Lines& lines = files_.at(path);
    std::string text = text_of(path);
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    const std::vector<std::string_view> texts = split_lines(text);
    // A file that is too short is not the one that was compiled.
    SourceFile file{path, !texts.empty() && lines.rbegin()->first <= std::ssize(texts)};
    if (file.is_readable)
      for (const int number : lines_to_show(lines, static_cast<int>(texts.size())))
        at(Location(path, number)).text = texts[number - 1];
    for (auto& [number, line] : lines) file.lines.push_back(std::move(line));
    files.push_back(std::move(file));
  }
  return files;
}

}  // namespace tilepp::explained
