#pragma once

#include <string>
#include <vector>

namespace tilepp::frontend {

/// Throws an Error that names the file and the cause.
std::string read_file(const std::string& path);

struct OutputFile {
  std::string path;
  std::string contents;
};

/// Writes all of the files or, if it throws, none, and leaves those that were there as they were.
void write_files(const std::vector<OutputFile>& files);
void write_standard_output(const std::string& text);

}  // namespace tilepp::frontend
