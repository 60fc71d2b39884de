// The driver entry points for streams, events, captures and graphs.
#include <utility>

#include "sim/driver/entries.h"

namespace tilepp::sim {
namespace {

Event& event_of(CUevent event) { return *reinterpret_cast<Event*>(event); }

// Pools give back memory at every wait.
CUresult end_wait(Device& device) {
  for (Pool& pool : device.pools) pool.reserved = std::max(pool.used, std::min(pool.reserved, pool.release_threshold));
  return device.streams.take_failure();
}

CUresult synchronize_context(Device& device) {
  device.last_fault.reset();
  if (const CUresult refusal = device.streams.check_no_capture()) return refusal;
  device.streams.finish_all();
  return end_wait(device);
}

CUresult synchronize_event(Device& device, CUevent event) {
  if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
  device.streams.finish(event_of(event).work);
  return end_wait(device);
}

CUresult record_event(Device& device, CUevent event, CUstream handle) {
  const Stream& stream = *device.streams.find(handle);
  if (stream.capture) return CUDA_ERROR_NOT_SUPPORTED;
  const auto time = std::make_shared<Event::Time>();
  const CUresult result = device.streams.submit(handle, [time] {
    *time = std::chrono::steady_clock::now();
    return CUDA_SUCCESS;
  });
  if (result == CUDA_SUCCESS) event_of(event) = {stream.tail, time};
  return result;
}

CUresult wait_for_event(Device& device, CUstream handle, CUevent event, unsigned /*flags*/) {
  Stream& stream = *device.streams.find(handle);
  if (stream.capture) return CUDA_ERROR_NOT_SUPPORTED;
  if (const CUresult refusal = device.streams.check_use(handle)) return refusal;
  stream.tail.insert(event_of(event).work.begin(), event_of(event).work.end());
  return device.streams.submit_bookkeeping(handle, [] { return CUDA_SUCCESS; });
}

CUresult elapsed_time(Device& device, float* milliseconds, CUevent start, CUevent end) {
  const Event& from = event_of(start);
  const Event& to = event_of(end);
  if (!from.time || !to.time) return CUDA_ERROR_INVALID_HANDLE;
  if (!device.streams.is_done(from.work) || !device.streams.is_done(to.work)) return CUDA_ERROR_NOT_READY;
  return give(milliseconds, std::chrono::duration<float, std::milli>(*to.time - *from.time).count());
}

CUgraph handle_of(const Capture& capture) { return reinterpret_cast<CUgraph>(capture.graph.get()); }

CUresult begin_capture(Device& device, CUstream handle, CUstreamCaptureMode mode) {
  if (Streams::is_default(handle)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  std::optional<Capture>& capture = device.streams.find(handle)->capture;
  if (capture) return CUDA_ERROR_ILLEGAL_STATE;
  capture = Capture{mode};
  device.streams.find(handle)->running = nullptr;
  device.graphs[handle_of(*capture)] = capture->graph;
  return CUDA_SUCCESS;
}

CUresult end_capture(Device& device, CUstream handle, CUgraph* graph) {
  std::optional<Capture>& capture = device.streams.find(handle)->capture;
  give(graph, nullptr);
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != std::this_thread::get_id()) {
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  }
  device.streams.find(handle)->running = nullptr;
  const Capture ended = *std::exchange(capture, std::nullopt);
  if (!ended.is_invalidated) return give(graph, handle_of(ended));
  device.graphs.erase(handle_of(ended));
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult capture_info(Device& device, CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                      const CUgraphNode** dependencies, size_t* dependency_count) {
  if (id != nullptr || dependencies != nullptr || dependency_count != nullptr) return CUDA_ERROR_NOT_SUPPORTED;
  if (Streams::is_default(handle) && device.streams.is_capturing_blocking_stream()) {
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  }
  const std::optional<Capture>& capture = device.streams.find(handle)->capture;
  if (!capture) return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
  if (capture->is_invalidated) return give(status, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  give(graph, handle_of(*capture));
  return give(status, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult instantiate(Device& device, CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
  auto& copy = device.executable_graphs.emplace_back(std::make_shared<const Graph>(*device.graphs.at(graph)));
  return give(executable, reinterpret_cast<CUgraphExec>(&copy));
}

CUresult launch_graph(Device& device, CUgraphExec executable, CUstream stream) {
  if (device.streams.find(stream)->capture) return CUDA_ERROR_NOT_SUPPORTED;
  // The launch holds the graph, which the caller may destroy before it has run.
  return device.submit_kernels(stream, [graph = *find_handle(device.executable_graphs, executable)] {
    for (const Work& node : graph->nodes) {
      if (const CUresult result = node()) return result;
    }
    return CUDA_SUCCESS;
  });
}

CUresult create_user_object(Device& device, CUuserObject* object, void* pointer, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  if (object == nullptr || references == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  device.user_objects.push_back({std::shared_ptr<void>(pointer, destroy), references});
  return give(object, reinterpret_cast<CUuserObject>(&device.user_objects.back()));
}

CUresult release_user_object(Device& device, CUuserObject handle, unsigned count) {
  UserObject& object = *reinterpret_cast<UserObject*>(handle);
  if (count == 0 || count > object.references) return CUDA_ERROR_INVALID_VALUE;
  object.references -= count;
  return object.references > 0 ? CUDA_SUCCESS : erase_handle(device.user_objects, handle);
}

CUresult retain_user_object(Device& device, CUgraph graph, CUuserObject handle, unsigned count, unsigned flags) {
  device.graphs.at(graph)->owned.push_back(reinterpret_cast<UserObject*>(handle)->value);
  return flags == CU_GRAPH_USER_OBJECT_MOVE ? release_user_object(device, handle, count) : CUDA_SUCCESS;
}

void add_graphs(DriverTable& table) {
  table.thread_exchange_capture_mode = [](CUstreamCaptureMode* mode) {
    std::swap(*mode, Streams::capture_mode_of_thread());
    return CUDA_SUCCESS;
  };
  bind_entry<begin_capture>(table.stream_begin_capture);
  bind_entry<end_capture>(table.stream_end_capture);
  bind_entry<capture_info>(table.stream_get_capture_info);
  bind_entry<instantiate>(table.graph_instantiate);
  bind_entry<launch_graph>(table.graph_launch);
  bind_entry(table.graph_destroy, [](Device& device, CUgraph graph) {
    device.graphs.erase(graph);
    return CUDA_SUCCESS;
  });
  bind_entry(table.graph_exec_destroy,
             [](Device& device, CUgraphExec executable) { return erase_handle(device.executable_graphs, executable); });
  bind_entry<create_user_object>(table.user_object_create);
  bind_entry<release_user_object>(table.user_object_release);
  bind_entry<retain_user_object>(table.graph_retain_user_object);
}

}  // namespace

CUresult synchronize_stream(Device& device, CUstream handle) {
  device.last_fault.reset();
  Stream& stream = *device.streams.find(handle);
  if (stream.capture) {
    stream.capture->is_invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  if (const CUresult refusal = device.streams.check_unsafe_call()) return refusal;
  // Empty work follows all that the stream must wait for, in other streams too.
  if (const CUresult refusal = device.streams.submit(handle, [] { return CUDA_SUCCESS; })) return refusal;
  device.streams.finish(stream.tail);
  return end_wait(device);
}

void add_driver_streams(DriverTable& table) {
  bind_entry<synchronize_context>(table.ctx_synchronize);
  bind_entry(table.stream_create, [](Device& device, CUstream* stream, unsigned flags) {
    return give(stream, device.streams.create((flags & CU_STREAM_NON_BLOCKING) == 0));
  });
  bind_entry(table.stream_destroy, [](Device& device, CUstream stream) { return device.streams.destroy(stream); });
  bind_entry<synchronize_stream>(table.stream_synchronize);
  bind_entry<wait_for_event>(table.stream_wait_event);
  bind_entry(table.event_create, [](Device& device, CUevent* event, unsigned) {
    return give(event, reinterpret_cast<CUevent>(&device.events.emplace_back()));
  });
  bind_entry(table.event_destroy, [](Device& device, CUevent event) { return erase_handle(device.events, event); });
  bind_entry<record_event>(table.event_record);
  bind_entry<synchronize_event>(table.event_synchronize);
  bind_entry<elapsed_time>(table.event_elapsed_time);
  add_graphs(table);
}

}  // namespace tilepp::sim
