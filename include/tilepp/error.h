#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tilepp {

/// A place in the user's source. `file` lives as long as the process.
struct Location {
  const char* file = "";
  int line = 0;  ///< 0 when the place is unknown.
  int column = 0;

  constexpr Location() = default;
  /// Implicit, so that `Location where = std::source_location::current()` captures the caller.
  constexpr Location(std::source_location place)
      : file(place.file_name()), line(static_cast<int>(place.line())), column(static_cast<int>(place.column())) {}
  /// Keeps a copy of `path`.
  Location(std::string_view path, int line_number, int column_number = 0);
};

/// `file:line:col`, without the parts that are unknown.
std::string to_string(const Location& where);

/// A fault in the user's program, arguments or data. `what()` reads `file:line:col: error: message`.
class Error : public std::runtime_error {
 public:
  Error(const Location& where, std::string message);

  const Location& where() const { return where_; }
  const std::string& message() const { return message_; }

 private:
  Location where_;
  std::string message_;
};

/// A bug in Tilepp.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message, std::source_location place = std::source_location::current());
};

/// A note on what the compiler did, such as a hint that it dropped. It never changes a result.
struct Remark {
  Location where;
  std::string message;
};

}  // namespace tilepp
