#pragma once

// The PTX of tcgen05.

#include "codegen/hardware.h"

namespace tilepp::codegen {

Assembly assemble(const ir::TensorAllocate& node);
Assembly assemble(const ir::TensorMove& node);
Assembly assemble(const ir::CopyScales& node);
Assembly assemble(const ir::TensorMma& node);
Assembly assemble(const ir::TensorCommit& node);

/// The modifiers of a block-scaled product, which mma.sync spells alike.
std::string scaled_kind(DType operand, const ir::BlockScales& scales);

}  // namespace tilepp::codegen
