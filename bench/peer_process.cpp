#include "bench/peer_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

namespace tilepp::bench {

PeerProcess::PeerProcess(const std::string& command) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw std::runtime_error("cannot make a socket");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  const char* arguments[] = {"sh", "-c", command.c_str(), nullptr};
  // If it cannot start, the first question finds that out.
  posix_spawn(&process_, "/bin/sh", &actions, nullptr, const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = fdopen(ends[0], "r");
}

PeerProcess::~PeerProcess() {
  std::fclose(socket_);
  if (process_ > 0) waitpid(process_, nullptr, 0);
}

std::string PeerProcess::ask(const std::string& line) {
  const std::string question = line + '\n';
  send(fileno(socket_), question.data(), question.size(), MSG_NOSIGNAL);
  std::string answer;
  for (int next = 0; (next = std::fgetc(socket_)) != '\n'; answer += static_cast<char>(next))
    if (next == EOF) throw std::runtime_error("the peer's process has ended");
  return answer;
}

}  // namespace tilepp::bench
