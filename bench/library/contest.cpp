#include "bench/library/contest.h"

#include "bench/contest.h"
#include "bench/library/contender.h"
#include "bench/timing.h"
#include "runtime/cuda_backend.h"

namespace tilepp::bench {

bool time_library_case(const LibraryCase& chosen, const Device& device, bool small, bool with_cub) {
  const runtime::ContextScope scope = dynamic_cast<runtime::CudaBackend&>(device.backend()).enter();
  bool all_right = true;
  for (int log2 = 10; log2 <= (small ? 13 : chosen.largest_log2); log2 += 3) {
    HostArrays arrays = chosen.make(index_t{1} << log2);
    for (const bool is_cub : {false, true}) {
      if (is_cub && !with_cub) continue;
      Json result = {{"benchmark", chosen.name},
                     {"contender", is_cub ? "cub" : "tilepp"},
                     {"tuning", default_tuning},
                     {"log2_elements", log2}};
      try {
        LibraryContender contender(chosen, arrays, device);
        const auto work = [&] { is_cub ? contender.run_cub() : contender.run_tilepp(); };
        work();
        if (device.kind() == DeviceKind::gpu) result["microseconds"] = device_microseconds(device, work);
        contender.check();
      } catch (const std::exception& error) {
        result["error"] = error.what();
        all_right = false;
      }
      print(result);
    }
  }
  return all_right;
}

}  // namespace tilepp::bench
