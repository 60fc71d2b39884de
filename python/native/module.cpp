// The module tilepp._native, which python/tilepp/_native.pyi describes. Paths and sources come as bytes.

#include <tilepp/explain.h>
#include <tilepp/export.h>

#include "frontend/command/command_line.h"
#include "python/native/call.h"
#include "runtime/libcuda.h"

namespace tilepp::python {
namespace {

std::vector<std::string> to_strings(const nb::list& list) {
  std::vector<std::string> strings;
  for (const nb::handle item : list) strings.push_back(to_string(nb::cast<nb::bytes>(item)));
  return strings;
}

/// A type's slot costs a call less than a bound method would.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) {
  if (!nb::inst_ready(self)) return PyErr_Format(PyExc_TypeError, "make a Kernel with tilepp.load or tilepp.kernel");
  Kernel& kernel = *nb::inst_ptr<Kernel>(self);
  try {
    return Call(kernel, args, kwargs).launch().release().ptr();
  } catch (...) {
    set_python_error(kernel.source());
    return nullptr;
  }
}

void construct(Kernel* self, const nb::bytes& path, const nb::bytes& text, const nb::list& names,
               const nb::bytes& include_directory, const nb::list& flags, const char* arch, bool checks, uint64_t seed,
               uint64_t step_limit, int dependent_launch, nb::list warnings) {
  const frontend::Request request{.path = to_string(path),
                                  .include_directory = to_string(include_directory),
                                  .kernels = to_strings(names),
                                  .kernel_option = "the name",
                                  .clang_flags = to_strings(flags),
                                  .text = to_string(text),
                                  .dependent_launch = static_cast<DependentLaunch>(dependent_launch)};
  const DeviceOptions options{.arch = arch, .seed = seed, .checks = checks, .step_limit = step_limit};
  std::string warned;
  const auto translate = [&] {
    if (*arch) runtime::target_or_default(arch);
    return Kernel::translate(request, options, warned);
  };
  Kernel kernel = guarded({request.path, *request.text}, translate, "CompileError");
  if (!warned.empty()) warnings.append(to_str(warned));
  new (self) Kernel(std::move(kernel));
}

void prepare(Kernel& kernel, Place place, int jobs) {
  guarded(kernel.source(), [&] {
    const Module& module = kernel.module(place);
    const nb::gil_scoped_release others_run;
    module.prepare(jobs);
  });
}

nb::bytes emit_stage(const Kernel& kernel, int format, const char* arch, bool general) {
  const auto work = [&] {
    const nb::gil_scoped_release others_run;
    return emit(kernel.program(), {static_cast<EmitFormat>(format), *arch ? arch : kernel.arch(), general});
  };
  const std::string text = guarded(kernel.source(), work, "CompileError");
  return nb::bytes(text.data(), text.size());
}

nb::tuple explain_call(Kernel& kernel, const nb::tuple& args, const nb::dict& kwargs, const nb::bytes& directory) {
  const ExplainOptions options{
      .arch = kernel.arch(), .source_directory = to_string(directory), .interrupted = is_interrupted};
  const Explanation explanation = guarded(kernel.source(), [&] {
    if (args.size() + kwargs.size() == 0) {
      const nb::gil_scoped_release others_run;
      return explain(kernel.program(), options);
    }
    Call call(kernel, args, kwargs);
    const Module& module = kernel.module(call.place());
    return call.with_arguments([&](auto arguments) { return explain(module, arguments, options, Location()); });
  });
  return nb::make_tuple(to_str(explanation.text()), to_str(explanation.html()));
}

nb::list remarks_of(const Kernel& kernel) {
  nb::list lines;
  for (const Remark& remark : guarded(kernel.source(), [&] { return kernel.remarks(); }))
    lines.append(to_str(fmt::format("{}: {}", tilepp::to_string(remark.where), remark.message)));
  return lines;
}

int run_command(const nb::list& arguments, const nb::bytes& include_directory, const nb::list& flags) {
  const std::vector<std::string> words = to_strings(arguments);
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  return frontend::run_command_line(pointers, {to_string(include_directory), to_strings(flags)});
}

void define(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {0, nullptr}};
  // Operators that PyTorch has registered hold their kernels until the process ends.
  nb::set_leak_warnings(false);
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(slots))
      .def("__init__", construct)
      .def("_dim_rules", describe_dim_rules)
      .def("_emit", emit_stage)
      .def("_explain", explain_call)
      .def("_name", [](const Kernel& kernel) { return to_str(kernel.program().name()); })
      .def("_parameters", describe_parameters)
      .def("_prepare", prepare)
      .def("_remarks", remarks_of);
  module.def("has_gpu", [] { return runtime::libcuda().has_gpu; });
  module.def("run_command", run_command);
  module.def("tune", tune_kernels);
  module.attr("version") = TILEPP_VERSION;
}

}  // namespace
}  // namespace tilepp::python

NB_MODULE(_native, module) { tilepp::python::define(module); }
