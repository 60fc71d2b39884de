#pragma once

#include <tilepp/runtime.h>

#include <chrono>
#include <cstdio>
#include <mutex>

namespace tilepp::runtime {

/// One line that shows how far some work is. It appears only on a terminal, once `patience` has passed, and is erased
/// at the end. Any thread may use it. A null `stream` shows nothing.
class ProgressLine {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressLine(std::FILE* stream, Clock::duration patience = std::chrono::seconds(1));
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  void update(const Progress& simulation);
  /// Shows `task` and a bar.
  void update(std::string_view task, size_t done, size_t total);
  /// Makes room for other text.
  void erase();

 private:
  void show(std::string_view text);

  std::FILE* stream_;
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point next_update_;
  std::mutex mutex_;
};

}  // namespace tilepp::runtime
