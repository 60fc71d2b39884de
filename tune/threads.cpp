#include "tune/threads.h"

#include <future>
#include <thread>
#include <vector>

namespace tilepp::tuning {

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

void watch(double seconds, const std::function<void()>& work, const std::function<void()>& alarm) {
  constexpr double forever = 1e8;  // More would overflow the clock.
  const std::chrono::duration<double> limit(std::min(seconds, forever));
  std::jthread watcher;
  // Destroyed before the watcher is joined, which wakes it however the work ends.
  std::promise<void> working;
  watcher = std::jthread([&, ended = working.get_future()] {
    if (ended.wait_for(limit) == std::future_status::timeout) alarm();
  });
  work();
}

}  // namespace tilepp::tuning
