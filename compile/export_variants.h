#pragma once

// Chooses the variants of a kernel that an export holds, as it cannot compile one for each launch.

#include "codegen/launcher.h"

namespace tilepp::compile {

/// `variant` without the assumptions that make no difference to the code.
ir::Variant relied_on(const ir::KernelSource& source, ir::Variant variant, const Target& target);

/// The variant for tensors of ordinary size, however they are aligned.
ir::Variant unaligned_variant(const ir::KernelSource& source);

/// The fast variant, the one for aligned tensors of any size, and the general one. They assume only what their code
/// relies on, and one whose code equals the next one's is left out.
std::vector<codegen::ExportedVariant> export_variants(const ir::KernelSource& source, const Target& target);

}  // namespace tilepp::compile
