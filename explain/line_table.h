#pragma once

#include <tilepp/explain.h>

#include <map>

namespace tilepp::explained {

/// Whether two places are on one line of one file.
bool on_same_line(const Location& a, const Location& b);
/// Adds all of the counters.
void add_counters(LineReport& sum, const LineReport& more);
/// Lines end at LF, CRLF or CR, as they do for a C++ compiler.
std::vector<std::string_view> split_lines(std::string_view text);

/// Gathers what is known of each line of one kernel, and then finds the lines' text.
class LineTable {
 public:
  /// What has no line of its own counts for `kernel`.
  LineTable(const Location& kernel, std::string source_directory);

  Line& at(const Location& where);
  /// `text` stands for the file at `path`.
  void provide(const std::string& path, std::string text) { provided_[path] = std::move(text); }
  /// In the order in which they first came up.
  std::vector<SourceFile> finish();

 private:
  using Lines = std::map<int, Line>;

  std::string text_of(const std::string& path) const;

  Location kernel_;
  std::string source_directory_;
  std::vector<std::string> paths_;
  std::map<std::string, Lines, std::less<>> files_;
  std::map<std::string, std::string> provided_;
};

}  // namespace tilepp::explained
