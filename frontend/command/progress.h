#pragma once

#include <tilepp/runtime.h>

#include <chrono>
#include <cstdio>
#include <mutex>

namespace tilepp::frontend {

/// One line that shows how far a simulation is. It appears only on a terminal, once `patience` has passed, and is
/// erased at the end.
class ProgressLine {
 public:
  using Clock = std::chrono::steady_clock;

  explicit ProgressLine(std::FILE* stream, Clock::duration patience = std::chrono::seconds(1));
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine() { erase(); }

  void update(const Progress& progress);
  /// Makes room for other text.
  void erase();

 private:
  std::FILE* stream_;
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point next_update_;
  std::mutex mutex_;
};

}  // namespace tilepp::frontend
