// The stand-in CUDA runtime's streams, events and graphs.
#include "sim/cudart/current.h"

namespace tilepp::sim {

extern "C" {

cudaError_t cudaDeviceSynchronize() { return wait_in_driver(&DriverTable::ctx_synchronize); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call_driver(&DriverTable::stream_create, stream, flags);
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return call_driver(&DriverTable::stream_destroy, stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return wait_in_driver(&DriverTable::stream_synchronize, stream);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return call_driver(&DriverTable::event_create, event, 0U); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return call_driver(&DriverTable::event_destroy, event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call_driver(&DriverTable::event_record, event, stream);
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_in_driver(&DriverTable::event_synchronize, event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call_driver(&DriverTable::event_elapsed_time, milliseconds, start, end);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call_driver(&DriverTable::stream_wait_event, stream, event, flags);
}

// The two interfaces number their capture modes alike.
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(*mode);
  const cudaError_t error = call_driver(&DriverTable::thread_exchange_capture_mode, &exchanged);
  *mode = static_cast<cudaStreamCaptureMode>(exchanged);
  return error;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call_driver(&DriverTable::stream_begin_capture, stream, static_cast<CUstreamCaptureMode>(mode));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  CUstreamCaptureStatus found = CU_STREAM_CAPTURE_STATUS_NONE;
  const cudaError_t error =
      call_driver(&DriverTable::stream_get_capture_info, stream, &found, nullptr, nullptr, nullptr, nullptr);
  *status = static_cast<cudaStreamCaptureStatus>(found);
  return error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call_driver(&DriverTable::stream_end_capture, stream, graph);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return call_driver(&DriverTable::graph_instantiate, executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return wait_in_driver(&DriverTable::graph_launch, executable, stream);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return call_driver(&DriverTable::graph_destroy, graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call_driver(&DriverTable::graph_exec_destroy, executable);
}

}  // extern "C"
}  // namespace tilepp::sim
