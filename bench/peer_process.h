#pragma once

#include <cstdio>
#include <string>

namespace tilepp::bench {

/// A peer in a process of its own that answers each line with a line, so that its timings can alternate with ours.
class PeerProcess {
 public:
  /// Runs `command` in a shell.
  explicit PeerProcess(const std::string& command);
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  ~PeerProcess();

  /// Throws if the process has ended.
  std::string ask(const std::string& line);

 private:
  std::FILE* socket_;
  int process_ = 0;
};

}  // namespace tilepp::bench
