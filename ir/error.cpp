#include <fmt/core.h>
#include <tilepp/error.h>

#include <mutex>
#include <set>

namespace tilepp {
namespace {

const char* intern(std::string_view path) {
  static std::mutex mutex;
  static std::set<std::string, std::less<>> paths;
  const std::lock_guard lock(mutex);
  auto found = paths.find(path);
  if (found == paths.end()) found = paths.emplace(path).first;
  return found->c_str();
}

}  // namespace

Location::Location(std::string_view path, int line_number, int column_number)
    : file(intern(path)), line(line_number), column(column_number) {}

std::string to_string(const Location& where) {
  if (where.line == 0) return where.file;
  if (where.column == 0) return fmt::format("{}:{}", where.file, where.line);
  return fmt::format("{}:{}:{}", where.file, where.line, where.column);
}

Error::Error(const Location& where, std::string message)
    : std::runtime_error(fmt::format("{}{}error: {}", to_string(where), *where.file ? ": " : "", message)),
      where_(where),
      message_(std::move(message)) {}

InternalError::InternalError(const std::string& message, std::source_location place)
    : std::logic_error(fmt::format("internal error in Tilepp, please report it: {} ({}:{})", message, place.file_name(),
                                   place.line())) {}

}  // namespace tilepp
