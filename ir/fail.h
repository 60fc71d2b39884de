#pragma once

#include <fmt/core.h>
#include <tilepp/error.h>

namespace tilepp {

/// Throws the user's mistake.
template <class... Args>
[[noreturn]] void fail(const Location& where, fmt::format_string<Args...> text, Args&&... args) {
  throw Error(where, fmt::vformat(text, fmt::make_format_args(args...)));
}

/// States what only a bug in Tilepp can make false.
inline void ensure(bool holds, const char* claim, std::source_location place = std::source_location::current()) {
  if (!holds) throw InternalError(std::string("expected that ") + claim, place);
}

}  // namespace tilepp
