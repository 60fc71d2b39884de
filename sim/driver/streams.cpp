#include "sim/driver/streams.h"

#include <algorithm>
#include <utility>

namespace tilepp::sim {
namespace {

// A GPU's queue is finite too, and a launch waits for room in it.
constexpr size_t kMaxPending = 1024;

}  // namespace

CUstream Streams::create(bool is_blocking) {
  return reinterpret_cast<CUstream>(&created_.emplace_back(Stream{is_blocking}));
}

CUresult Streams::destroy(CUstream handle) {
  const auto is_meant = [&](const Stream& stream) { return &stream == reinterpret_cast<Stream*>(handle); };
  return created_.remove_if(is_meant) > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

Stream* Streams::find(CUstream handle) {
  if (is_default(handle)) return &default_;
  if (handle == CU_STREAM_PER_THREAD) return &per_thread_[std::this_thread::get_id()];
  for (Stream& stream : created_) {
    if (&stream == reinterpret_cast<Stream*>(handle)) return &stream;
  }
  return nullptr;
}

CUresult Streams::submit(CUstream handle, Work work, Timing timing) {
  if (const CUresult refusal = check_use(handle)) return refusal;
  Stream& stream = *find(handle);
  stream.running = nullptr;
  if (stream.capture) {
    stream.capture->graph->nodes.push_back(std::move(work));
    return CUDA_SUCCESS;
  }
  const uint64_t number = submitted_++;
  WorkSet after = std::exchange(stream.tail, {number});
  if (is_default(handle)) {
    after.merge(std::exchange(blocking_work_, {}));
    for_each_stream([](Stream& other) {
      if (other.is_blocking) other.running = nullptr;
    });
  }
  if (stream.is_blocking) {
    default_.running = nullptr;
    after.insert(default_.tail.begin(), default_.tail.end());
    blocking_work_.insert(number);
  }
  pending_.emplace(number, Pending{std::move(work), std::move(after)});
  if (is_default(handle) && timing == Timing::usual) finish({number});
  if (pending_.size() > kMaxPending) finish({pending_.begin()->first});
  return CUDA_SUCCESS;
}

CUresult Streams::submit_bookkeeping(CUstream handle, Work work) {
  std::shared_ptr<RunningKernels> running = find(handle)->running;
  const CUresult result = submit(handle, std::move(work));
  find(handle)->running = std::move(running);
  return result;
}

bool Streams::is_done(const WorkSet& work) const {
  return std::ranges::none_of(work, [&](uint64_t number) { return pending_.contains(number); });
}

void Streams::finish(const WorkSet& work) {
  std::vector<uint64_t> stack(work.begin(), work.end());
  while (!stack.empty()) {
    const auto next = pending_.find(stack.back());
    if (next == pending_.end()) {
      stack.pop_back();
    } else if (const WorkSet& after = next->second.after; is_done(after)) {
      run(next->first);
    } else {
      stack.insert(stack.end(), after.begin(), after.end());
    }
  }
}

void Streams::finish_all() {
  while (!pending_.empty()) finish({pending_.rbegin()->first});
  default_.running = nullptr;
  for_each_stream([](Stream& stream) {
    if (!stream.capture) stream.running = nullptr;
  });
}

void Streams::run(uint64_t number) {
  blocking_work_.erase(number);
  // The call that happens to run the work may have a fault of its own to report.
  std::optional<Fault> earlier = std::exchange(*last_fault_, std::nullopt);
  const CUresult result = pending_.extract(number).mapped().work();
  if (result != CUDA_SUCCESS && !has_failed()) {
    failure_ = result;
    failure_cause_ = *last_fault_;
  }
  *last_fault_ = std::move(earlier);
}

CUresult Streams::take_failure() {
  *last_fault_ = std::exchange(failure_cause_, std::nullopt);
  return std::exchange(failure_, CUDA_SUCCESS);
}

CUresult Streams::check_no_capture() {
  return invalidate([](const Stream&) { return true; }, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult Streams::check_unsafe_call() {
  const CUstreamCaptureMode mode = capture_mode_of_thread();
  if (mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  const auto conflicts = [&](const Stream& stream) {
    const Capture& capture = *stream.capture;
    if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  return invalidate(conflicts, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult Streams::check_use(CUstream handle) {
  if (is_default(handle)) {
    return invalidate([](const Stream& stream) { return stream.is_blocking; }, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  const std::optional<Capture>& capture = find(handle)->capture;
  return capture && capture->is_invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

bool Streams::is_capturing_blocking_stream() {
  bool found = false;
  for_each_stream([&](const Stream& stream) { found |= stream.is_blocking && stream.capture; });
  return found;
}

CUstreamCaptureMode& Streams::capture_mode_of_thread() {
  thread_local CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode;
}

void Streams::for_each_stream(const std::function<void(Stream&)>& visit) {
  for (Stream& stream : created_) visit(stream);
  for (auto& [thread, stream] : per_thread_) visit(stream);
}

CUresult Streams::invalidate(const std::function<bool(const Stream&)>& conflicts, CUresult refusal) {
  CUresult result = CUDA_SUCCESS;
  for_each_stream([&](Stream& stream) {
    if (!stream.capture || !conflicts(stream)) return;
    stream.capture->is_invalidated = true;
    result = refusal;
  });
  return result;
}

}  // namespace tilepp::sim
