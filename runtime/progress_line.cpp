#include "runtime/progress_line.h"

#include <fmt/core.h>
#include <unistd.h>

namespace tilepp::runtime {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

}  // namespace

ProgressLine::ProgressLine(std::FILE* stream, Clock::duration patience)
    : stream_(stream), is_terminal_(stream && isatty(fileno(stream))), next_update_(Clock::now() + patience) {}

void ProgressLine::update(const Progress& simulation) {
  if (is_terminal_)
    show(fmt::format("simulating {}: {} of {} blocks", simulation.kernel, simulation.blocks_done, simulation.blocks));
}

void ProgressLine::update(std::string_view task, size_t done, size_t total) {
  constexpr size_t width = 20;
  show(fmt::format("{} [{:.<{}}] {}/{}", task, std::string(total ? width * done / total : 0, '#'), width, done, total));
}

void ProgressLine::show(std::string_view text) {
  if (!is_terminal_) return;
  const std::lock_guard lock(mutex_);
  if (Clock::now() < next_update_) return;
  next_update_ = Clock::now() + std::chrono::milliseconds(100);
  std::fputs(fmt::format("{}{}", erase_line, text).c_str(), stream_);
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

}  // namespace tilepp::runtime
