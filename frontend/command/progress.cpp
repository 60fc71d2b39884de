#include "frontend/command/progress.h"

#include <fmt/core.h>
#include <unistd.h>

namespace tilepp::frontend {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

}  // namespace

ProgressLine::ProgressLine(std::FILE* stream, Clock::duration patience)
    : stream_(stream), is_terminal_(isatty(fileno(stream))), next_update_(Clock::now() + patience) {}

void ProgressLine::update(const Progress& progress) {
  if (!is_terminal_) return;
  const std::lock_guard lock(mutex_);
  if (Clock::now() < next_update_) return;
  next_update_ = Clock::now() + std::chrono::milliseconds(100);
  const std::string line = fmt::format("{}simulating {}: {} of {} blocks", erase_line, progress.kernel,
                                       progress.blocks_done, progress.blocks);
  std::fputs(line.c_str(), stream_);
  std::fflush(stream_);
  is_shown_ = true;
}

void ProgressLine::erase() {
  const std::lock_guard lock(mutex_);
  if (!is_shown_) return;
  std::fwrite(erase_line.data(), 1, erase_line.size(), stream_);
  std::fflush(stream_);
  is_shown_ = false;
}

}  // namespace tilepp::frontend
