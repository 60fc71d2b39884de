#pragma once

#include "explain/line_table.h"

namespace tilepp::explained {

/// Gives each instruction of the kernel `symbol` to the line that the PTX's line table names, as the simulator does
/// with its counters. Returns the kernel's instructions and labels as text.
std::vector<CodeLine> read_ptx(const std::string& ptx, const std::string& symbol, LineTable& lines);

}  // namespace tilepp::explained
