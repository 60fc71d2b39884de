#include "compile/emit.h"

#include "codegen/cuda.h"
#include "compile/pipeline.h"
#include "ir/printer.h"

namespace tilepp::compile {

std::string emit_for(const Target& target, const Program& program, const EmitOptions& options) {
  if (options.format == EmitFormat::ir) return program.str();

  const ir::HostProgram host = lower_program(program, target);
  std::vector<ir::DeviceKernel> kernels;
  for (const ir::KernelSource& source : host.kernels)
    kernels.push_back(lower_variant(source, options.general ? 0 : source.fast_variant(), target));
  Binary binary;
  if (options.remarks || options.format == EmitFormat::ptx || options.format == EmitFormat::cubin)
    binary = compile_kernels(kernels, host.kernels, target.name);
  if (options.remarks)
    for (const ir::DeviceKernel& kernel : kernels) add_remarks(kernel, binary, *options.remarks);

  if (options.format == EmitFormat::lowered) {
    std::string text = ir::to_string(host.function);
    for (const ir::DeviceKernel& kernel : kernels) text += "\n" + ir::to_string(kernel);
    return text;
  }
  if (options.format == EmitFormat::cuda) {
    codegen::CudaSource cuda(codegen::SourceLines::comments);
    for (const ir::DeviceKernel& kernel : kernels) cuda.add(kernel, kernel.name);
    return cuda.str();
  }
  return std::move(options.format == EmitFormat::ptx ? binary.ptx : binary.cubin);
}

}  // namespace tilepp::compile
