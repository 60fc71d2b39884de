#pragma once

#include "sim/driver_table.h"

namespace tilepp::sim {

// Fills in the entry points that need no context: versions, error texts, and the devices with their attributes.
void add_driver_queries(DriverTable& table);

}  // namespace tilepp::sim
