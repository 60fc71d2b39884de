#include "runtime/stopwatch.h"

#include <algorithm>

#include "runtime/cuda_backend.h"

namespace tilepp::runtime {
namespace {

/// Lives within a scope of its device's context.
class Event {
 public:
  explicit Event(const CudaBackend& device) : device_(device) {
    device.check(device.driver().event_create(&event_, CU_EVENT_DEFAULT), "make an event");
  }
  ~Event() { device_.driver().event_destroy(event_); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  void record() const { device_.check(device_.driver().event_record(event_, nullptr), "record an event"); }
  double microseconds_since(const Event& start) const {
    float milliseconds = 0;
    device_.check(device_.driver().event_elapsed_time(&milliseconds, start.event_, event_), "read an event's time");
    return milliseconds * 1e3;
  }

 private:
  const CudaBackend& device_;
  CUevent event_ = nullptr;
};

}  // namespace

Laps time_runs(const Device& device, int runs, const std::function<void()>& work, const std::function<void()>& before) {
  const auto& backend = dynamic_cast<CudaBackend&>(device.backend());
  const ContextScope scope = backend.enter();
  // Without `before`, the event that ends a run starts the next.
  const size_t step = before ? 2 : 1;
  std::vector<std::unique_ptr<Event>> events(runs * step + 1);
  for (auto& event : events) event = std::make_unique<Event>(backend);
  events.front()->record();
  for (size_t end = step; end < events.size(); end += step) {
    if (before) {
      before();
      events[end - 1]->record();
    }
    work();
    events[end]->record();
  }
  device.synchronize();
  Laps laps{.total_microseconds = events.back()->microseconds_since(*events.front())};
  for (size_t end = step; end < events.size(); end += step)
    laps.microseconds.push_back(events[end]->microseconds_since(*events[end - 1]));
  return laps;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace tilepp::runtime
