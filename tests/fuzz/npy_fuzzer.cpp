// Any file is refused with an Error, or gives an array that is saved and read back unchanged.

#include <tilepp/error.h>

#include <cstdlib>

#include "frontend/command/npy.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tilepp;
  using namespace tilepp::frontend;
  for (const DType dtype : {boolean, i8, u16, i64, f16, f32, f64}) {
    Array array{};
    try {
      array = parse_npy({reinterpret_cast<const char*>(data), size}, dtype, "input");
    } catch (const Error&) {
      continue;
    }
    const Array again = parse_npy(format_npy(array), dtype, "output");
    if (again.shape != array.shape || again.bytes != array.bytes) std::abort();
  }
  return 0;
}
