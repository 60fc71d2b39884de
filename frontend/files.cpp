#include "frontend/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <list>

#include "ir/fail.h"

namespace tilepp::frontend {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const std::string& path, int code) {
  fail({}, "cannot {} '{}': {}", verb, path, std::strerror(code));
}

void write_to(const fs::path& target, const OutputFile& file) {
  std::FILE* stream = std::fopen(target.c_str(), "wb");
  if (!stream) cannot("write", file.path, errno);
  const bool written = std::fwrite(file.contents.data(), 1, file.contents.size(), stream) == file.contents.size();
  if (std::fclose(stream) != 0 || !written) cannot("write", file.path, errno);
}

/// A file's new contents, kept beside it until they replace it.
class Replacement {
 public:
  Replacement(const OutputFile& file, size_t number) : file_(file) {
    std::error_code error;
    target_ = fs::weakly_canonical(fs::absolute(file.path, error), error);
    if (error) cannot("write", file.path, error.value());
    draft_ = target_.parent_path() / fmt::format(".tilepp-{}-{}", getpid(), number);
  }
  Replacement(const Replacement&) = delete;
  ~Replacement() { std::remove(draft_.c_str()); }

  void draft() const { write_to(draft_, file_); }
  void commit() const {
    if (std::rename(draft_.c_str(), target_.c_str()) != 0) cannot("write", file_.path, errno);
  }

 private:
  const OutputFile& file_;
  fs::path target_;
  fs::path draft_;
};

}  // namespace

std::string read_file(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!stream) cannot("read", path, errno);
  std::string contents;
  char chunk[1 << 16];
  while (const size_t count = std::fread(chunk, 1, sizeof(chunk), stream.get())) contents.append(chunk, count);
  if (std::ferror(stream.get())) cannot("read", path, errno);
  return contents;
}

void write_files(const std::vector<OutputFile>& files) {
  std::list<Replacement> replacements;
  std::vector<const OutputFile*> streams;  // Devices and pipes, which a rename would destroy.
  for (const OutputFile& file : files) {
    std::error_code absent;
    const fs::file_status status = fs::status(file.path, absent);
    if (fs::is_directory(status)) cannot("write", file.path, EISDIR);
    if (fs::is_other(status)) {
      streams.push_back(&file);
    } else {
      replacements.emplace_back(file, replacements.size()).draft();
    }
  }
  for (const OutputFile* file : streams) write_to(file->path, *file);
  for (const Replacement& replacement : replacements) replacement.commit();
}

void write_standard_output(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    fail({}, "cannot write to standard output: {}", std::strerror(errno));
}

}  // namespace tilepp::frontend
