#include "codegen/launcher.h"

#include <algorithm>

#include "codegen/checks.h"
#include "codegen/hand_written_sources.h"
#include "codegen/host_expression.h"
#include "ir/fail.h"
#include "ir/limits.h"
#include "ir/printer.h"
#include "ir/visit.h"

namespace tilepp::codegen {

using namespace ir;

namespace {

/// How the header spells a scalar of each dtype.
constexpr const char* c_types[] = {"bool",    "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                   "uint8_t", "uint16_t", "uint32_t", "uint64_t", "float",
                                   "float",   "float",    "float",    "float",    "double"};

std::string c_type(DType dtype) { return c_types[static_cast<int>(dtype)]; }

std::string joined(const std::vector<std::string>& parts) {
  std::string text;
  for (const std::string& part : parts) text += (&part == parts.data() ? "" : ", ") + part;
  return text;
}

std::string is_among(std::string_view version, const std::vector<const Target*>& targets) {
  std::string text;
  for (const Target* target : targets)
    text += fmt::format("{}{} == {}", text.empty() ? "" : " || ", version, target->version);
  return text;
}

Expr all_hold(const std::vector<Assumption>& assumptions, Variant chosen) {
  Expr all = truth(true);
  for (size_t i = 0; i < assumptions.size(); ++i) {
    const auto& [aligned, condition] = assumptions[i];
    if ((chosen >> i & 1) != 0)
      all = both(all, aligned ? eq(address_of(pointer_to(aligned, constant(0))) % 16, 0) : condition);
  }
  return all;
}

class LauncherPrinter {
 public:
  LauncherPrinter(const ExportedProgram& program, CudaSource& kernels, HandWrittenSources& hand_written)
      : program_(program),
        function_(program.host.function),
        kernels_(kernels),
        hand_written_(hand_written),
        expressions_(names_, kernels.helpers()) {}

  Launcher print() {
    for (const char* type : c_types) names_.fresh(type);
    declare_parameters();
    const std::string head = fmt::format("int {}({})", program_.function, joined(c_parameters_));
    open(fmt::format("static void tilepp_run_{}({})", program_.function, joined(parameters_)));
    check_arguments();
    open_queue();
    print(function_.body);
    close();
    text_ += fmt::format("\nextern \"C\" {} {{\n  return tilepp_launch::guarded([&] {{ tilepp_run_{}({}); }});\n}}\n",
                         head, program_.function, joined(forwarded_));
    return {comment_ + head + ";\n", text_};
  }

 private:
  void add_parameter(const std::string& c_type, const std::string& type, const std::string& name,
                     const std::string& forwarded = {}) {
    c_parameters_.push_back(c_type + " " + name);
    parameters_.push_back(type + " " + name);
    forwarded_.push_back(forwarded.empty() ? name : forwarded);
  }

  void add_scalar(const Variable& variable) {
    const DType dtype = variable->dtype;
    const std::string& name = names_.declare(variable.get(), variable->name);
    add_parameter(c_type(dtype), expressions_.type(dtype), name,
                  is_narrow_float(dtype) ? fmt::format("tilepp_launch::{}::round({})", name_of(dtype), name) : "");
  }

  void declare_parameters() {
    for (const Parameter& parameter : function_.parameters) {
      if (parameter.scalar) {
        add_scalar(parameter.scalar);
        continue;
      }
      const BufferNode& tensor = *parameter.tensor;
      const std::string constness = parameter.role == Parameter::Role::input ? "const " : "";
      const bool has_c_type = !is_narrow_float(tensor.dtype) && !is_packed(tensor.dtype);
      const std::string name = names_.declare(&tensor, tensor.name);
      add_parameter(constness + (has_c_type ? c_type(tensor.dtype) : "void") + "*", constness + "void*", name);
      names_.assign(parameter.stored().get(), name);
      for (const Expr& stride : tensor.strides)
        if (const auto* variable = stride.as<Variable>(); variable && is_only_a_stride(*variable))
          add_scalar(*variable);
    }
    for (const Variable& dim : function_.dims) add_scalar(dim);
    stream_ = names_.fresh("stream");
    add_parameter("struct CUstream_st*", "cudaStream_t", stream_);
    describe_tensors();
  }

  bool is_only_a_stride(const Variable& variable) const {
    return std::ranges::count(function_.dims, variable) == 0 &&
           std::ranges::count(function_.parameters, variable, &Parameter::scalar) == 0;
  }

  void describe_tensors() {
    constexpr const char* roles[] = {"input", "output", "input and output"};
    comment_ = fmt::format("// {}\n", comment_text(function_.name));
    for (const Parameter& parameter : function_.parameters) {
      if (!parameter.tensor) continue;
      std::vector<std::string> shape;
      for (const Expr& extent : parameter.tensor->shape) shape.push_back(to_string(extent));
      comment_ += fmt::format("//   {}: {}, {} ({})\n", names_.of(parameter.tensor.get()),
                              roles[static_cast<int>(parameter.role)], name_of(parameter.tensor->dtype),
                              comment_text(joined(shape)));
    }
  }

  void check_arguments() {
    expressions_.move_to(function_.where);
    for (const Variable& dim : function_.dims)
      line(fmt::format("tilepp_launch::check_dim({}, {}, {}, {}, {});", names_.of(dim.get()),
                       function_.may_be_negative(dim) ? -max_dim : 0, max_dim, c_string(dim->name), where()));
    std::vector<std::string> tensors;
    for (const Parameter& parameter : function_.parameters) {
      if (!parameter.tensor) continue;
      const BufferNode& tensor = *parameter.tensor;
      const std::string shape = array_of(tensor.shape, tensor.name + "_shape");
      const std::string strides = array_of(tensor.strides, tensor.name + "_strides");
      tensors.push_back(fmt::format("{{{}, {}, {}, {}, {}, {}, {}, 0, 0}},", c_string(tensor.name), names_.of(&tensor),
                                    width_in_bits(tensor.dtype) / 8, parameter.role != Parameter::Role::input,
                                    tensor.shape.size(), shape, strides));
    }
    if (tensors.empty()) return;
    open("tilepp_checks::Tensor tilepp_tensors[] =");
    for (const std::string& tensor : tensors) line(tensor);
    close("};");
    line(fmt::format("tilepp_launch::check_tensors(tilepp_tensors, {}, {});", tensors.size(), where()));
  }

  void open_queue() {
    if (const std::optional<Location> read = first_place_of<Read>(function_.body)) {
      expressions_.move_to(*read);
      line(fmt::format("tilepp_launch::refuse_capture({}, {});", stream_, where()));
    }
    line(fmt::format("tilepp_launch::Queue tilepp_queue = {{{}, {}}};", stream_,
                     function_.dependent_launch == DependentLaunch::across_calls));
  }

  std::string array_of(const std::vector<Expr>& values, const std::string& name) {
    if (values.empty()) return "nullptr";
    std::string array = names_.fresh(name);
    line(fmt::format("const int64_t {}[] = {};", array, braced(values)));
    return array;
  }

  void line(const std::string& code) { text_.append(depth_ * 2, ' ').append(code).append("\n"); }

  void open(const std::string& head) {
    line(head.empty() ? "{" : head + " {");
    ++depth_;
    names_.open_scope();
  }

  void close(const std::string& tail = "}") {
    names_.close_scope();
    --depth_;
    line(tail);
  }

  void print_under(const std::string& head, const Block& body) {
    open(head);
    print(body);
    close();
  }

  std::string code(const Expr& expr) { return expressions_.print(expr); }
  const std::string& where() const { return expressions_.where(); }

  std::string braced(const std::vector<Expr>& values) {
    std::vector<std::string> parts;
    for (const Expr& value : values) parts.push_back(code(cast(value, i64)));
    return "{" + joined(parts) + "}";
  }

  std::string parts_of(const Text& text) {
    std::vector<std::string> parts;
    for (size_t i = 0; i < text.pieces.size(); ++i) {
      parts.push_back(c_string(text.pieces[i]));
      if (i < text.values.size()) parts.push_back(code(text.values[i]));
    }
    return joined(parts);
  }

  void print(const Block& block) {
    for (const Stmt& stmt : block) {
      expressions_.move_to(stmt.where());
      std::visit([&](const auto& node) { print_node(node); }, stmt->value);
    }
  }

  template <class Node>
  static void print_node(const Node& /*node*/) {
    throw InternalError("lowering left a kernel's statement on the host");
  }

  void print_node(const Let& node) {
    const std::string value = code(node.value);
    line(fmt::format("{}{} {} = {};", node.variable->is_mutable ? "" : "const ",
                     expressions_.type(node.variable->dtype), names_.declare(node.variable.get(), node.variable->name),
                     value));
  }

  void print_node(const Assign& node) {
    line(fmt::format("{} = {};", names_.of(node.variable.get()), code(node.value)));
  }

  void print_node(const Allocate& node) {
    const BufferNode& tensor = *node.buffer;
    const std::string name = names_.fresh(tensor.name);
    line(fmt::format("const tilepp_launch::Temporary {}({}, {}, {}, {}, {});", name, c_string(tensor.name),
                     size_of(tensor.dtype), braced(tensor.shape), stream_, where()));
    names_.assign(&tensor, name + ".data()");
  }

  void print_node(const If& node) {
    print_under(fmt::format("if ({})", code(node.condition)), node.then_body);
    if (!node.else_body.empty()) print_under("else", node.else_body);
  }

  void print_node(const For& node) {
    if (!as_integer(node.step))
      line(fmt::format("if ({}) tilepp_launch::refuse({}, \"this loop's step is 0, so it would never end\");",
                       code(eq(node.step, 0)), where()));
    const std::string start = code(node.start);
    names_.open_scope();
    const std::string index = names_.declare(node.index.get(), node.index->name);
    const Expr value = Variable(node.index);
    print_under(fmt::format("for ({} {} = {}; {}; {} += {})", expressions_.type(value.dtype()), index, start,
                            code(select(0 < node.step, value < node.stop, node.stop < value)), index, code(node.step)),
                node.body);
    names_.close_scope();
  }

  void print_node(const Loop& node) { print_under("while (true)", node.body); }

  void print_node(const Scope& node) {
    const std::string label = labels_.declare(node.label.get(), "end_" + node.label->name);
    print_under("", node.body);
    line(label + ":;");
  }

  void print_node(const Exit& node) { line(fmt::format("goto {};", labels_.of(node.label.get()))); }

  void print_node(const Require& node) {
    line(fmt::format("if ({})", code(negation(node.condition))));
    line(fmt::format("  tilepp_launch::refuse({}, {});", where(), parts_of(node.message)));
  }

  void print_node(const Print& node) { line(fmt::format("tilepp_launch::print({});", parts_of(node.text))); }

  void print_node(const Read& node) {
    const DType dtype = node.result->dtype;
    const bool is_plain = dtype != boolean && !is_narrow_float(dtype);
    std::string value = fmt::format("tilepp_launch::read<{}>({}, tilepp_queue, {})",
                                    expressions_.type(is_plain ? dtype : integer_type(size_of(dtype), false)),
                                    code(address_of(node.place, reads)), where());
    if (dtype == boolean) value += " != 0";
    if (is_narrow_float(dtype)) value = fmt::format("tilepp_launch::{}::decode({})", name_of(dtype), value);
    line(fmt::format("const {} {} = {};", expressions_.type(dtype),
                     names_.declare(node.result.get(), node.result->name), value));
  }

  void print_node(const Launch& node) {
    const KernelSource& source = program_.host.kernels[node.kernel];
    const std::vector<KernelVersion>& versions = program_.versions[node.kernel];
    const std::string symbol = fmt::format("{}_kernel{}", program_.function, node.kernel);
    Expr has_blocks = truth(true);
    for (const Expr& extent : source.kernel.as<Kernel>()->grid) has_blocks = both(has_blocks, 0 < extent);
    open(fmt::format("if ({})", code(has_blocks)));
    if (versions.size() == 1) {
      print_variants(source, versions[0].variants, symbol, "");
    } else {
      line(fmt::format("const int tilepp_version = tilepp_arch({});", where()));
      for (const KernelVersion& version : versions) {
        open(fmt::format("if ({})", is_among("tilepp_version", version.targets)));
        print_variants(source, version.variants, fmt::format("{}_{}", symbol, version.targets[0]->name),
                       is_among("TILEPP_ARCH", version.targets));
        close();
      }
    }
    close();
  }

  void print_variants(const KernelSource& source, const std::vector<ExportedVariant>& variants,
                      const std::string& symbol, const std::string& condition) {
    if (variants.size() == 1) return print_launch(variants[0].kernel, symbol, condition);
    for (const ExportedVariant& variant : variants) {
      open(&variant == &variants.back() ? "else"
                                        : fmt::format("{}if ({})", &variant == variants.data() ? "" : "else ",
                                                      code(all_hold(source.assumptions, variant.assumed))));
      print_launch(variant.kernel, symbol + "_" + variant.name, condition);
      close();
    }
  }

  void print_launch(const DeviceKernel& kernel, const std::string& symbol, const std::string& condition) {
    kernels_.add(kernel, symbol, condition);
    const std::string function = "(const void*)::" + symbol;
    std::vector<std::string> arguments;
    for (const KernelParameter& parameter : kernel.parameters)
      arguments.push_back(parameter.map      ? tensor_map(*parameter.tensor, *parameter.map, function)
                          : parameter.tensor ? names_.of(parameter.tensor.get())
                                             : expressions_.argument(parameter.value));
    if (has_checks(kernel)) arguments.push_back(fmt::format("tilepp_launch::failure_record({})", where()));
    std::string grid = braced(kernel.grid);
    if (kernel.resident_blocks)
      grid = fmt::format("tilepp_launch::resident({}, {}, {}, {}, {}, {})", grid, function, kernel.threads,
                         kernel.shared_bytes, kernel.cluster, where());
    print_launch(function, grid, {constant(kernel.threads)}, constant(kernel.shared_bytes), kernel.start, arguments);
  }

  std::string tensor_map(const BufferNode& tensor, const TensorMap& map, const std::string& function) {
    std::string name = names_.fresh(tensor.name + "_map");
    line(fmt::format("const CUtensorMap {} = tilepp_launch::tensor_map(", name));
    line(fmt::format("    {{{}, {}, {}, {}, {}, {}, {}, '{}'}}, {}, {});", names_.of(&tensor), size_of(map.dtype),
                     map.shape.size(), braced(map.shape), braced(map.strides),
                     braced(constants({map.box.begin(), map.box.end()})), map.swizzle_bytes, name_of(map.dtype)[0],
                     function, where()));
    return name;
  }

  void print_node(const CallKernel& node) {
    const std::vector<DType>& types = program_.parameter_types.at(&node);
    std::vector<std::string> arguments;
    for (size_t i = 0; i < types.size(); ++i) {
      const Expr& value = node.arguments[i];
      arguments.push_back(is_integer(types[i]) && types[i] != value.dtype()
                              ? fmt::format("tilepp_launch::fitted<{}>({}, {}, {})", expressions_.type(types[i]),
                                            code(value), i + 1, where())
                              : expressions_.argument(cast(value, types[i])));
    }
    print_launch(hand_written_.add(node), braced(node.grid), node.block,
                 node.shared_bytes ? node.shared_bytes : constant(0), Start::in_order, arguments);
  }

  void print_launch(const std::string& kernel, const std::string& grid, const std::vector<Expr>& block,
                    const Expr& shared_bytes, Start start, std::vector<std::string> arguments) {
    constexpr const char* starts[] = {"in_order", "early", "cooperative"};
    line(fmt::format("tilepp_launch::launch({}, {}, {}, {}, tilepp_launch::Start::{}, tilepp_queue,", kernel, grid,
                     braced(block), code(shared_bytes), starts[static_cast<int>(start)]));
    arguments.insert(arguments.begin(), where());
    line(fmt::format("    {});", joined(arguments)));
  }

  const ExportedProgram& program_;
  const Function& function_;
  CudaSource& kernels_;
  HandWrittenSources& hand_written_;
  Names names_;
  Names labels_;
  HostExpressionPrinter expressions_;
  std::vector<std::string> c_parameters_;
  std::vector<std::string> parameters_;
  std::vector<std::string> forwarded_;
  std::string stream_;
  std::string comment_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

Launcher print_launcher(const ExportedProgram& program, CudaSource& kernels, HandWrittenSources& hand_written) {
  return LauncherPrinter(program, kernels, hand_written).print();
}

}  // namespace tilepp::codegen
