#pragma once

// From a program to compiled kernels, with the verifier and the dumps that TILEPP_VERIFY and TILEPP_DUMP ask for.

#include <tilepp/program.h>

#include <span>

#include "compile/nvrtc.h"
#include "ir/lowered.h"
#include "target/target.h"

namespace tilepp::lower {
struct Decisions;
}

namespace tilepp::compile {

/// The result runs on any target, and suits this one.
ir::HostProgram lower_program(const Program& program, const Target& target);
ir::DeviceKernel lower_variant(const ir::KernelSource& source, ir::Variant variant, const Target& target,
                               lower::Decisions* decisions = nullptr);

/// Compiles `kernels`, each under its own name, which were lowered from `sources`. If the user's inline PTX is at fault
/// it throws an Error at its line.
Binary compile_kernels(std::span<const ir::DeviceKernel> kernels, std::span<const ir::KernelSource> sources,
                       std::string_view arch);

/// Appends those of the kernel's remarks that `remarks` lacks: variants repeat each other.
void add_remarks(const ir::DeviceKernel& kernel, std::vector<Remark>& remarks);
/// The same for all that there is to say of the kernel once it is compiled into `binary`.
void add_remarks(const ir::DeviceKernel& kernel, const Binary& binary, std::vector<Remark>& remarks);

/// The user's T.ptx and T.call_device statements.
ir::Block hand_written_code_of(const ir::KernelSource& source);

}  // namespace tilepp::compile
