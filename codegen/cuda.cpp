#include "codegen/cuda.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "codegen/checks.h"
#include "codegen/expression.h"
#include "codegen/hardware.h"
#include "ir/fail.h"
#include "ir/printer.h"
#include "ir/visit.h"

namespace tilepp::codegen {

using namespace ir;

namespace {

/// CUDA's printf takes no more.
constexpr size_t max_printf_values = 32;

std::string with_doubled_percents(std::string_view text, bool except_before_digits) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_operand = except_before_digits && i + 1 < text.size() && text[i + 1] >= '0' && text[i + 1] <= '9';
    escaped.append(text[i] == '%' && !is_operand ? 2 : 1, text[i]);
  }
  return escaped;
}

/// The inside of an `asm(...)`, without its clobbers.
std::string asm_operands(std::string_view text, const std::string& outputs, const std::string& inputs) {
  // NVRTC turns %% back into % only in a statement that has an operand.
  const bool needs_operand = outputs.empty() && inputs.empty() && text.find('%') != std::string_view::npos;
  return fmt::format("{} : {} : {}", c_string(with_doubled_percents(text, true)), outputs,
                     needs_operand ? R"("n"(0))" : inputs);
}

std::string assembly_statement(const std::string& operands, bool is_pure) {
  return is_pure ? fmt::format("asm({});", operands) : fmt::format("asm volatile({} : \"memory\");", operands);
}

char constraint(DType type) {
  return type == f32 ? 'f' : type == f64 ? 'd' : size_of(type) == 8 ? 'l' : size_of(type) == 4 ? 'r' : 'h';
}

class KernelPrinter {
 public:
  KernelPrinter(const DeviceKernel& kernel, SourceLines lines, Helpers& helpers)
      : kernel_(kernel),
        lines_(lines),
        helpers_(helpers),
        expressions_(names_, helpers, kernel.fast_math ? Arithmetic::fast : Arithmetic::exact),
        where_(kernel.where) {}

  std::string print(const std::string& symbol, const std::string& condition) {
    names_.assign(kernel_.thread.get(), "int(threadIdx.x)");
    for (int axis = 0; axis < 3; ++axis)
      names_.assign(kernel_.block[axis].get(), fmt::format("int(blockIdx.{})", "xyz"[axis]));
    if (kernel_.resident_blocks) names_.assign(kernel_.resident_blocks.get(), "int(gridDim.x)");
    std::string parameters;
    for (const KernelParameter& parameter : kernel_.parameters)
      parameters += (parameters.empty() ? "" : ", ") + declaration(parameter);
    if (has_checks(kernel_)) parameters += (parameters.empty() ? "" : ", ") + failure_parameter(helpers_);
    std::string cluster = kernel_.cluster > 1 ? fmt::format("__cluster_dims__({}, 1, 1) ", kernel_.cluster) : "";
    if (!cluster.empty() && !condition.empty()) cluster = fmt::format("\n#if {}\n{}\n#endif\n", condition, cluster);
    open(fmt::format("extern \"C\" __global__ void __launch_bounds__({}{}) {}{}({})", kernel_.threads,
                     kernel_.min_blocks > 0 ? fmt::format(", {}", kernel_.min_blocks) : "", cluster, symbol,
                     parameters));
    if (!condition.empty()) text_ += "#if " + condition + "\n";
    for (int i = 0; i < std::ssize(kernel_.tiles); ++i) {
      const SharedTile& tile = kernel_.tiles[i];
      line(fmt::format("{0}* const {1} = ({0}*)({2} + {3});", helpers_.type(tile.buffer->dtype),
                       names_.declare(tile.buffer.get(), tile.buffer->name), shared_symbol(i), tile.offset));
    }
    print(kernel_.body);
    if (!condition.empty()) text_ += "#endif\n";
    close();
    return std::move(text_);
  }

  /// With SourceLines::none: the user's statement behind each line that has one, by the line's offset in the text.
  std::unordered_map<size_t, Location> origins;

 private:
  /// What `break` and `continue` leave in a loop.
  struct LoopExits {
    Label by_break;
    Label by_continue;
  };

  std::string declaration(const KernelParameter& parameter) {
    if (parameter.map) {
      const std::string name = names_.fresh(parameter.scalar->name);
      names_.assign(parameter.scalar.get(), fmt::format("(unsigned long long)&{}", name));
      return fmt::format("const __grid_constant__ {} {}", helpers_.use("TensorMap"), name);
    }
    if (parameter.scalar)
      return helpers_.type(parameter.scalar->dtype) + " " +
             names_.declare(parameter.scalar.get(), parameter.scalar->name);
    // A tensor that is written is not __restrict__, which would let the compiler move its accesses across barriers.
    return fmt::format(fmt::runtime(parameter.read_only ? "const {}* __restrict__ {}" : "{}* {}"),
                       helpers_.type(parameter.tensor->dtype),
                       names_.declare(parameter.tensor.get(), parameter.tensor->name));
  }

  void line(const std::string& code) {
    const bool is_new_file = std::strcmp(where_.file, printed_.file) != 0;
    if (lines_ == SourceLines::none) {
      origins[text_.size()] = where_;
    } else if (where_.line > 0 && lines_ == SourceLines::directives) {
      text_ += fmt::format("#line {}{}\n", where_.line, is_new_file ? " " + c_string(line_path(where_.file)) : "");
    } else if (where_.line > 0 && (is_new_file || where_.line != printed_.line)) {
      const std::string_view path = where_.file;
      text_ +=
          fmt::format("{:{}}// {}:{}\n", "", depth_ * 2, comment_text(path.substr(path.rfind('/') + 1)), where_.line);
    }
    if (where_.line > 0) printed_ = where_;
    bare_line(code);
  }

  void bare_line(const std::string& code) { text_.append(depth_ * 2, ' ').append(code).append("\n"); }

  /// People need no comment here, but without a directive its instructions would count for the user's next line.
  void minor_line(const std::string& code) { lines_ == SourceLines::comments ? bare_line(code) : line(code); }

  void open(const std::string& head) {
    line(head.empty() ? "{" : head + " {");
    opened_at_.resize(depth_);
    opened_at_.push_back(where_);
    ++depth_;
    names_.open_scope();
  }

  void close(const std::string& tail = "}") {
    names_.close_scope();
    where_ = opened_at_[--depth_];
    minor_line(tail);
  }

  std::string code(const Expr& expr) { return expressions_.print(expr); }

  std::string declare(const Variable& variable) {
    return fmt::format("{}{} {}", variable->is_mutable ? "" : "const ", helpers_.type(variable->dtype),
                       names_.declare(variable.get(), variable->name));
  }

  void print(const Block& block) {
    for (const Stmt& stmt : block) {
      where_ = stmt.where();
      std::visit([&](const auto& node) { print(node, stmt); }, stmt->value);
    }
  }

  template <class Node>
  void print(const Node& /*node*/, const Stmt& stmt) {
    const std::optional<Assembly> assembly = assembly_of(stmt);
    if (!assembly) throw InternalError(fmt::format("a {} statement was not lowered", kind_of(stmt)));
    print(*assembly);
  }

  void print(const Let& node, const Stmt& /*stmt*/) {
    const std::string value = code(node.value);
    line(fmt::format("{} = {};", declare(node.variable), value));
  }

  void print(const Assign& node, const Stmt& /*stmt*/) {
    line(fmt::format("{} = {};", names_.of(node.variable.get()), code(node.value)));
  }

  /// Zeros cost nothing where they are overwritten, and keep padding from being undefined.
  void print(const Allocate& node, const Stmt& /*stmt*/) {
    const Buffer& array = node.buffer;
    const std::string extent =
        is_single(array) ? "" : fmt::format("[{}]", std::max<int64_t>(*as_integer(product(array->shape)), 1));
    // Narrow elements are also used a word at a time.
    minor_line(fmt::format("{}{} {}{} = {{}};", size_of(array->dtype) < 4 ? "alignas(4) " : "",
                           helpers_.type(array->dtype), names_.declare(array.get(), array->name), extent));
  }

  void print(const Store& node, const Stmt& /*stmt*/) {
    line(fmt::format("{} = {};", expressions_.element(std::get<Pointer>(node.place)), code(node.value)));
  }

  void print(const Move& node, const Stmt& /*stmt*/) {
    helpers_.use("move");
    line(fmt::format("tp::{}<{}>({}, {});", node.to.buffer->space == Space::local ? "load" : "store", node.bytes,
                     expressions_.address(node.to), expressions_.address(node.from)));
  }

  void print(const If& node, const Stmt& /*stmt*/) {
    open(fmt::format("if ({})", code(node.condition)));
    print(node.then_body);
    if (!node.else_body.empty()) {
      close("} else {");
      ++depth_;
      names_.open_scope();
      print(node.else_body);
    }
    close();
  }

  void print(const For& node, const Stmt& /*stmt*/, Label by_break = nullptr) {
    const std::string start = code(node.start);
    names_.open_scope();
    const std::string& index = names_.declare(node.index.get(), node.index->name);
    const Expr value = Variable(node.index);
    const Expr runs = select(node.ascends ? truth(true) : 0 < node.step, value < node.stop, node.stop < value);
    const std::string advance =
        as_integer(node.step) == 1 ? "++" + index : fmt::format("{} += {}", index, code(node.step));
    if (node.has_trips && as_integer(node.step) > 0)
      line(fmt::format("__builtin_assume({});", code(node.start < node.stop)));
    if (node.kind != For::Kind::serial)
      bare_line(node.kind == For::Kind::unrolled ? "#pragma unroll" : "#pragma unroll 1");
    print_loop(
        fmt::format("for ({} {} = {}; {}; {})", helpers_.type(node.index->dtype), index, start, code(runs), advance),
        node.body, std::move(by_break));
    names_.close_scope();
  }

  void print(const Loop& node, const Stmt& /*stmt*/, Label by_break = nullptr) {
    print_loop("while (true)", node.body, std::move(by_break));
  }

  void print_loop(const std::string& head, const Block& body, Label by_break) {
    const Scope* whole_body = body.size() == 1 ? body[0].as<Scope>() : nullptr;
    loops_.push_back({std::move(by_break), whole_body ? Label(whole_body->label) : nullptr});
    open(head);
    whole_body ? print_labelled(
                     whole_body->label, [&] { print(whole_body->body); }, !is_left_by_keyword(*whole_body))
               : print(body);
    close();
    loops_.pop_back();
  }

  /// Whether no inner loop holds an Exit from `scope`.
  static bool is_left_by_keyword(const Scope& scope) {
    bool direct = true;
    for_each_stmt(scope.body, [&](const Stmt& stmt) {
      if (!stmt.as<For>() && !stmt.as<Loop>()) return;
      for_each_stmt({stmt},
                    [&](const Stmt& inner) { direct &= !inner.as<Exit>() || inner.as<Exit>()->label != scope.label; });
    });
    return direct;
  }

  void print(const Scope& node, const Stmt& /*stmt*/) {
    const Stmt* only = node.body.size() == 1 ? node.body.data() : nullptr;
    if (only && only->as<For>())
      return print_labelled(node.label, [&] { print(*only->as<For>(), *only, node.label); }, false);
    if (only && only->as<Loop>())
      return print_labelled(node.label, [&] { print(*only->as<Loop>(), *only, node.label); }, false);
    print_labelled(node.label, [&] { print(node.body); }, true);
  }

  /// A goto may not pass a declaration, so a body that has its own gets braces.
  template <class Body>
  void print_labelled(const Label& label, Body body, bool braced) {
    if (braced) open("");
    body();
    if (braced) close();
    if (jumped_to_.contains(label)) minor_line(labels_.of(label.get()) + ":;");
  }

  void print(const Exit& node, const Stmt& /*stmt*/) {
    if (!loops_.empty() && node.label == loops_.back().by_break) return line("break;");
    if (!loops_.empty() && node.label == loops_.back().by_continue) return line("continue;");
    if (jumped_to_.insert(node.label).second) labels_.declare(node.label.get(), "end_" + node.label->name);
    line(fmt::format("goto {};", labels_.of(node.label.get())));
  }

  void print(const Barrier& /*node*/, const Stmt& /*stmt*/) {
    const int threads = kernel_.synchronized_threads;
    line(threads == kernel_.threads ? "__syncthreads();"
                                    : fmt::format(R"(asm volatile("bar.sync 1, {};" : : : "memory");)", threads));
  }

  void print(const SyncGrid& /*node*/, const Stmt& /*stmt*/) { line(helpers_.use("sync_grid") + "();"); }

  void print(const Shuffle& node, const Stmt& /*stmt*/) {
    constexpr const char* modes[] = {"index", "up", "down", "butterfly"};
    const std::string value = fmt::format("{}<tp::{}>({}, {})", helpers_.use("shuffle"),
                                          modes[static_cast<int>(node.mode)], code(node.value), code(node.lane));
    line(fmt::format("{} = {};", declare(node.result), value));
  }

  void print(const Vote& node, const Stmt& /*stmt*/) {
    line(fmt::format("{} = __ballot_sync(~0u, {});", declare(node.result), code(node.condition)));
  }

  void print(const Atomic& node, const Stmt& /*stmt*/) {
    std::string text = helpers_.atomic(node) + "(" + expressions_.address(std::get<Pointer>(node.place));
    for (const Expr& operand : {node.expected, node.value})
      if (operand) text += ", " + code(operand);
    line((node.result ? declare(node.result) + " = " : "") + text + ");");
  }

  void print(const Require& node, const Stmt& /*stmt*/) {
    open(fmt::format("if ({})", code(negation(node.condition))));
    line(failure_statement(node.message, where_, lines_ == SourceLines::directives, expressions_));
    close();
  }

  void print(const Print& node, const Stmt& /*stmt*/) {
    const Text& text = node.text;
    std::string format = with_doubled_percents(text.pieces[0], false);
    std::string arguments;
    const auto flush = [&] {
      line(fmt::format("::printf({}{});", c_string(std::exchange(format, "")), std::exchange(arguments, "")));
    };
    for (size_t i = 0; i < text.values.size(); ++i) {
      if (i > 0 && i % max_printf_values == 0) flush();
      const Expr& value = text.values[i];
      const DType type = value.dtype();
      const Expr wide = is_float(type) ? cast(cast(value, is_narrow_float(type) ? f32 : type), f64)
                                       : cast(value, type == u64 ? u64 : i64);
      arguments += type == boolean ? fmt::format(", ({}) ? \"true\" : \"false\"", code(value)) : ", " + code(wide);
      format += type == boolean ? "%s" : is_float(type) ? "%g" : type == u64 ? "%llu" : "%lld";
      format += with_doubled_percents(text.pieces[i + 1], false);
    }
    format += '\n';
    flush();
  }

  void print(const Assembly& node) {
    std::string outputs;
    if (node.result) {
      const std::string& name = names_.declare(node.result.get(), node.result->name);
      minor_line(fmt::format("{} {};", helpers_.type(node.result->dtype), name));
      outputs = fmt::format("\"={}\"({})", constraint(node.result->dtype), name);
    }
    for (const Pointer& output : node.outputs)
      outputs += fmt::format("{}\"{}{}\"({})", outputs.empty() ? "" : ", ", node.reads_outputs ? '+' : '=',
                             constraint(output.dtype), expressions_.element(output));
    std::string inputs;
    for (const Expr& input : node.inputs)
      inputs += fmt::format("{}\"{}\"({})", inputs.empty() ? "" : ", ", constraint(input.dtype()), code(input));
    line(assembly_statement(asm_operands(node.text, outputs, inputs), node.is_pure));
  }

  /// Operands that C++ does not keep in registers of their own go through 16-bit temporaries.
  void print(const Ptx& node, const Stmt& /*stmt*/) {
    const auto as_register = [](const Expr& value) {
      const DType type = value.dtype();
      return size_of(type) > 2
                 ? value
                 : cast(is_float(type) ? reinterpret(value, integer_type(size_of(type), false)) : value, u16);
    };
    std::string outputs;
    Block copies_back;
    for (const Variable& output : node.outputs) {
      const DType type = output->dtype;
      Variable held = output;
      if (size_of(type) <= 2) {
        held = make_variable("bits", u16, true);
        print({make(where_, Let{held, as_register(output)})});
        const Expr value =
            is_float(type) ? reinterpret(cast(held, integer_type(size_of(type), false)), type) : cast(held, type);
        copies_back.push_back(make(where_, Assign{output, value}));
      }
      outputs += fmt::format("{}\"+{}\"({})", outputs.empty() ? "" : ", ", constraint(type), names_.of(held.get()));
    }
    std::string inputs;
    for (const Expr& input : node.inputs)
      inputs +=
          fmt::format("{}\"{}\"({})", inputs.empty() ? "" : ", ", constraint(input.dtype()), code(as_register(input)));
    line(assembly_statement(asm_operands(node.text, outputs, inputs), node.is_pure));
    print(copies_back);
  }

  void print(const CallDevice& node, const Stmt& /*stmt*/) {
    const auto bits_as = [&](const std::string& type, const std::string& value) {
      return fmt::format("{}<{}>({})", helpers_.use("bit_cast"), type, value);
    };
    std::string call = helpers_.hand_written(node) + "(";
    for (const Expr& argument : node.arguments) {
      if (&argument != node.arguments.data()) call += ", ";
      if (const auto* address = argument.as<AddressOf>()) {
        const auto& start = std::get<Pointer>(address->place);
        call += fmt::format("({}{}*){}", address->access == reads ? "const " : "", helpers_.cuda_type(start.dtype),
                            expressions_.address(start));
      } else {
        const DType type = argument.dtype();
        call += is_narrow_float(type) ? bits_as(helpers_.cuda_type(type), code(argument)) : code(argument);
      }
    }
    call += ")";
    if (!node.result) return line(call + ";");
    const DType type = node.result->dtype;
    call = fmt::format("static_cast<{}>({})", helpers_.cuda_type(type), call);
    line(fmt::format("{} = {};", declare(node.result),
                     is_narrow_float(type) ? bits_as(helpers_.type(type), call) : call));
  }

  const DeviceKernel& kernel_;
  SourceLines lines_;
  Helpers& helpers_;
  Names names_;
  Names labels_;
  ExpressionPrinter expressions_;
  std::vector<LoopExits> loops_;
  std::unordered_set<Label> jumped_to_;
  std::string text_;
  size_t depth_ = 0;
  std::vector<Location> opened_at_;  ///< By depth.
  Location where_;
  Location printed_;
};

}  // namespace

void CudaSource::add(const DeviceKernel& kernel, const std::string& symbol, const std::string& condition) {
  shared_symbols_ = std::max(shared_symbols_, static_cast<int>(kernel.tiles.size()));
  kernels_ += (kernels_.empty() ? "" : "\n") + KernelPrinter(kernel, lines_, helpers_).print(symbol, condition);
}

std::string CudaSource::str() const {
  std::string text = helpers_.str();
  for (int i = 0; i < shared_symbols_; ++i)
    text += fmt::format("extern __shared__ __align__(1024) char {}[];\n", shared_symbol(i));
  return text + (shared_symbols_ > 0 ? "\n" : "") + kernels_;
}

std::vector<CudaLine> cuda_lines(const DeviceKernel& kernel) {
  Helpers helpers;
  KernelPrinter printer(kernel, SourceLines::none, helpers);
  const std::string text = printer.print(kernel.name, {});
  std::vector<CudaLine> lines;
  for (size_t start = 0; start < text.size(); start += lines.back().text.size() + 1)
    lines.push_back({text.substr(start, text.find('\n', start) - start), printer.origins[start]});
  return lines;
}

std::string shared_symbol(int index) { return fmt::format("tilepp_shared{}", index); }

}  // namespace tilepp::codegen
