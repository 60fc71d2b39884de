#pragma once

#include <gmock/gmock.h>
#include <tilepp/explain.h>
#include <tilepp/tilepp.h>

namespace tilepp::explained {

inline Device simulator(const std::string& arch = "sm_90a") {
  return Device::open({.kind = DeviceKind::simulator, .arch = arch});
}

/// ccache may have made the tests' own paths relative to the build folder.
inline ExplainOptions options_for(const std::string& arch = "") {
  return {.arch = arch, .source_directory = TILEPP_BINARY_DIR};
}

/// The indices of the element at a row-major position.
inline Shape element_at(index_t position, const Shape& shape) {
  Shape element(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) element[axis] = position % shape[axis];
  return element;
}

}  // namespace tilepp::explained
