#pragma once

#include <tilepp/explain.h>

namespace tilepp::explained {

/// By the simulator's rules for `arch`, which are the ones that its launches follow.
Occupancy occupancy_of(std::string_view arch, int threads, int registers, int shared_bytes);

}  // namespace tilepp::explained
