#include "compile/in_parallel.h"

#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace tilepp::compile {

void in_parallel(size_t count, int jobs, const std::function<void(size_t)>& work) {
  const size_t threads = std::min<size_t>(count, jobs > 0 ? jobs : std::thread::hardware_concurrency());
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> others;
  for (size_t thread = 1; thread < threads; ++thread) others.push_back(std::async(std::launch::async, take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace tilepp::compile
