#pragma once

#include <tilepp/report.h>

namespace tilepp::frontend {

/// What `--report` writes. Counters appear only where the device counted them.
std::string report_json(const std::vector<LaunchReport>& launches);

}  // namespace tilepp::frontend
