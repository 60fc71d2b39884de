#include "tests/random/print_test.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/function.h"
#include "tests/random/speller.h"

namespace tilepp::ir {
namespace {

template <class Enum>
const char* nth(Enum which, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<size_t>(which)];
}

const char* spelling_of(AtomicOp op) {
  return nth(op, {"add", "max", "min", "exchange", "cas", "load", "store", "and", "or", "xor"});
}
const char* spelling_of(MemoryOrder order) { return nth(order, {"relaxed", "acquire", "release", "acq_rel"}); }

/// `, .name = value`, unless the value is the default.
template <class Value>
std::string option(const char* name, Value value, Value usual = {}) {
  return value == usual ? "" : fmt::format(", .{} = {}", name, value);
}

std::string spelling_of(const KernelOptions& options) {
  return fmt::format("{{.threads = {}", options.threads) + option("fast_math", options.fast_math) +
         option("persistent", options.persistent) + option("block_group", options.block_group) +
         option("cluster", options.cluster, 1) + option("tma", options.tma, true) +
         option("warp_specialize", options.warp_specialize, true) + option("overlap", options.overlap, true) +
         option("ping_pong", options.ping_pong, true) + option("stage_results", options.stage_results, true) +
         option("balanced", options.balanced) + option("min_blocks", options.min_blocks) +
         option("tensor_memory", options.tensor_memory, true) + "}";
}

std::string spelling_of(const Number& number) {
  if (number.dtype == f64) return fmt::format("Number({:#})", number.as_double);
  if (number.dtype == u64) return fmt::format("Number({}UL)", number.as_unsigned);
  return number.as_signed == INT64_MIN ? "Number(INT64_MIN)" : fmt::format("Number({})", number.as_signed);
}

std::string spelling_of(const test::RandomTensor& tensor) {
  const std::string strides = tensor.strides.empty() && tensor.offset == 0
                                  ? ""
                                  : fmt::format(", {{{}}}, {}", fmt::join(tensor.strides, ", "), tensor.offset);
  return fmt::format("RandomTensor{{{{{}}}, {}, {}, {}, {}{}}}", fmt::join(tensor.shape, ", "), name_of(tensor.dtype),
                     tensor.low, tensor.high, tensor.seed, strides);
}

class TestPrinter : fuzz::Speller {
 public:
  std::string print(const test::Trial& trial, std::string_view test_name) {
    const Function& function = trial.program.function();
    line("TEST(Found, {}) {{", test_name);
    ++indent_;
    line("Builder T({:?});", function.name);
    for (const Variable& dim : function.dims) line("const Expr {0} = T.dynamic(\"{0}\");", name(dim));
    for (const Parameter& parameter : function.parameters) declare(parameter);
    for (const Stmt& stmt : function.body) print(stmt);
    line("Trial trial{{T.finish(), {{}}, {{.arch = {:?}, .seed = {}{}}}{}}};", trial.simulator.arch,
         trial.simulator.seed, option("resident_blocks", trial.simulator.resident_blocks),
         trial.general ? ", true" : "");
    for (const auto& given : trial.arguments)
      line("trial.arguments.emplace_back({});",
           std::visit([](const auto& which) { return spelling_of(which); }, given));
    line("EXPECT_EQ(disagreement(trial), \"\");");
    return text_ + "}\n";
  }

 private:
  template <class... Values>
  void line(fmt::format_string<const Values&...> format, const Values&... values) {
    text_ += std::string(2 * indent_, ' ') + fmt::format(format, values...) + "\n";
  }

  void print(const Stmt& stmt) {
    std::visit([&](const auto& node) { statement(node); }, stmt->value);
  }

  void indented(const Block& block) {
    ++indent_;
    for (const Stmt& stmt : block) print(stmt);
    --indent_;
  }

  void declare(const Parameter& parameter) {
    if (parameter.scalar)
      return line("const Expr {0} = T.scalar(\"{0}\", {1});", name(parameter.scalar), name_of(parameter.scalar->dtype));
    const BufferNode& tensor = *parameter.tensor;
    const auto is_same = [](const Expr& a, const Expr& b) { return same(a, b); };
    const bool is_dense = std::ranges::equal(tensor.strides, row_major_strides(tensor.shape), is_same);
    const std::string options = parameter.strided ? ", {.strided = true}"
                                : is_dense        ? ""
                                                  : ", {.strides = {" + arguments(tensor.strides) + "}}";
    line("const Region {0} = T.{1}(\"{0}\", {{{2}}}, {3}{4});", name(parameter.tensor),
         nth(parameter.role, {"input", "output", "inout"}), arguments(tensor.shape), name_of(tensor.dtype), options);
  }

  void loop(const std::vector<Binding<Variable>>& indices, const std::string& range, const Block& body) {
    std::vector<std::string> names;
    for (const Variable& index : indices) names.push_back(name(index));
    line("for (auto {} : T.{}) {{", names.size() == 1 ? names[0] : fmt::format("[{}]", fmt::join(names, ", ")), range);
    indented(body);
    line("}}");
  }

  void statement(const Let& let) {
    if (!let.variable->is_mutable) return line("const Expr {} = T.let({});", name(let.variable), value(let.value));
    line("Var {} = T.alloc_var({}, {});", name(let.variable), name_of(let.variable->dtype), argument(let.value));
  }

  void statement(const Assign& assign) { line("{} = {};", name(assign.variable), argument(assign.value)); }
  void statement(const Store& store) { line("{} = {};", element(store.place), argument(store.value)); }

  void statement(const Allocate& allocate) {
    const BufferNode& buffer = *allocate.buffer;
    line("const Region {} = T.alloc_{}({{{}}}, {});", name(allocate.buffer), name_of(buffer.space),
         arguments(buffer.shape), name_of(buffer.dtype));
  }

  static bool is_idle(const Block& block) {
    for (const Stmt& stmt : block)
      if (const auto* branch = stmt.as<If>(); !branch || !is_idle(branch->then_body) || !is_idle(branch->else_body))
        return false;
    return true;
  }

  void statement(const If& branch) {
    // The language refuses a last arm that is an empty lambda.
    if (is_idle(branch.then_body) && is_idle(branch.else_body)) return;
    line("T.If({}, [&] {{", value(branch.condition));
    indented(branch.then_body);
    if (!is_idle(branch.else_body)) line("}}).Else([&] {{");
    indented(branch.else_body);
    line("}});");
  }

  void statement(const For& node) {
    const std::string bounds = arguments({node.start, node.stop});
    if (node.kind == For::Kind::pipelined)
      return loop({node.index}, fmt::format("Pipelined({}, {{.num_stages = {}}})", bounds, node.stages), node.body);
    const std::string step = as_integer(node.step) == 1 ? "" : ", " + argument(node.step);
    loop({node.index}, fmt::format("{}({}{})", nth(node.kind, {"Serial", "Unroll"}), bounds, step), node.body);
  }

  void statement(const Loop& node) {
    line("T.While([] {{ return Expr(true); }}, [&] {{");
    indented(node.body);
    line("}});");
  }

  void statement(const Kernel& kernel) {
    loop(kernel.indices, fmt::format("Kernel({}, {})", arguments(kernel.grid), spelling_of(kernel.options)),
         kernel.body);
  }
  void statement(const Parallel& node) { loop(node.indices, "Parallel(" + arguments(node.extents) + ")", node.body); }
  void statement(const Threads& node) { loop({node.thread}, "Threads()", node.body); }

  /// The embedded language's scopes are the innermost loop, named "done", and its body.
  void statement(const Scope& scope) {
    for (const Stmt& stmt : scope.body) print(stmt);
  }
  void statement(const Exit& exit) { line("T.{}();", exit.label->name == "done" ? "Break" : "Continue"); }

  /// The Builder adds its own checks again.
  void statement(const Require& require) {
    if (require.message.pieces[0].starts_with("requirement")) line("T.require({});", value(require.condition));
  }

  void statement(const Print& node) {
    std::string format;
    std::string values;
    for (size_t i = 0; i < node.text.pieces.size(); ++i) {
      for (const char letter : node.text.pieces[i]) format.append(letter == '{' || letter == '}' ? 2 : 1, letter);
      if (i == node.text.values.size()) break;
      format += "{}";
      values += ", " + value(node.text.values[i]);
    }
    line("T.print({:?}{});", format, values);
  }

  std::string naming(const Variable& result) { return result ? "const Expr " + name(result) + " = " : ""; }

  void statement(const Atomic& atomic) {
    std::string operands = element(atomic.place);
    for (const Expr& given : {atomic.expected, atomic.value})
      if (given) operands += ", " + argument(given);
    line("{}T.atomic_{}({}, {{.order = MemoryOrder::{}}});", naming(atomic.result), spelling_of(atomic.op), operands,
         spelling_of(atomic.order));
  }

  void statement(const AtomicRegion& atomic) {
    line("T.atomic_{}({}, {{.order = MemoryOrder::{}}});", spelling_of(atomic.op),
         regions({atomic.destination, atomic.source}), spelling_of(atomic.order));
  }

  void statement(const Copy& copy) {
    const bool has_fill = !copy.fill.as<Scalar>() || copy.fill.as<Scalar>()->bits != 0;
    const CopyHints& hints = copy.hints;
    const std::string options = (has_fill ? ", .fill = " + argument(copy.fill) : "") +
                                option("num_stages", hints.stages) +
                                nth(hints.role, {"", ", .role = Role::producer", ", .role = Role::consumer"}) +
                                nth(hints.cache, {"", ", .cache = Cache::evict_first", ", .cache = Cache::evict_last"});
    line("T.copy({}{});", regions({copy.source, copy.destination}),
         options.empty() ? "" : ", {" + options.substr(2) + "}");
  }
  void statement(const Fill& fill) { line("T.fill({}, {});", region(fill.destination), argument(fill.value)); }

  /// `built_in` is the prefix of the operation's name with a built-in combiner.
  template <class Node>
  void combine(const Node& node, const char* built_in, const char* custom, const std::string& more_options) {
    const Combiner& combiner = node.combiner;
    const std::string options = fmt::format(".dim = {}{}", node.axis, more_options);
    if (combiner.kind != Combiner::Kind::custom)
      return line("T.{}{}({}, {}, {{{}}});", built_in,
                  nth(combiner.kind, {"sum", "prod", "max", "min", "absmax", "argmax"}),
                  segmented(regions(node.sources), node.offsets), regions(node.destinations), options);
    line("T.{}({{{}}}, {{{}}}, [&](const auto& left, const auto& right) {{", custom,
         segmented(regions(node.sources), node.offsets), regions(node.destinations));
    for (size_t i = 0; i < combiner.left.size(); ++i)
      line("  const Expr {1} = left[{0}], {2} = right[{0}];", i, name(combiner.left[i]), name(combiner.right[i]));
    indented(combiner.body);
    line("  return std::vector<Expr>{{{}}};", arguments(combiner.results));
    line("}}, {{{}{}}});", options,
         combiner.identity.empty() ? "" : ", .identity = {" + arguments(combiner.identity) + "}");
  }

  void statement(const Scan& scan) {
    combine(scan, "cum", "scan_values", option("reverse", scan.reverse) + option("exclusive", scan.exclusive));
  }
  void statement(const Reduce& node) { combine(node, "reduce_", "reduce_values", option("clear", node.clear, true)); }

  void statement(const Gemm& gemm) {
    const auto operand = [&](const View& values, const Scaling& scaling) {
      return scaling.is_set() ? fmt::format("T.scaled({})", regions({values, scaling.scales[0]})) : region(values);
    };
    line("T.gemm({}, {}, {}, {{.clear_accum = {}{}}});", operand(gemm.a, gemm.a_scaling),
         operand(gemm.b, gemm.b_scaling), region(gemm.c), gemm.clear,
         option("tf32", gemm.tf32) + option("stage", gemm.hints.stage, -1) + option("order", gemm.hints.order) +
             option("warps_along_m", gemm.hints.warps_along_m));
  }
  void statement(const LibraryCall& call) {
    const std::string_view operation = call.operation->name;
    const bool has_flags = operation == "select" && call.combiner.results.empty();
    const auto width = std::ssize(call.sources) - (has_flags ? 1 : 0);
    const auto zipped = [&](const std::vector<View>& views) {
      const std::string list = regions({views.begin(), views.begin() + width});
      return width > 1 ? fmt::format("T.zip({})", list) : list;
    };
    std::string first = segmented(zipped(call.sources), call.offsets);
    if (has_flags) first += ", " + regions({call.sources.back()});
    if (!call.combiner.results.empty())
      first += fmt::format(", [&](const Expr& {}) {{ return {}; }}", name(call.combiner.left[0]),
                           arguments(call.combiner.results));
    const std::string rest = regions({call.destinations.begin() + width, call.destinations.end()});
    line("T.{}({}, {}{}{}{});", operation, first, zipped(call.destinations), rest.empty() ? "" : ", ", rest,
         call.options.empty() ? "" : fmt::format(", {{{}, {}}}", call.options[0], call.options[1] != 0));
  }

  std::string segmented(const std::string& source, const std::vector<View>& offsets) {
    return offsets.empty() ? source : fmt::format("T.segments({}, {})", source, regions(offsets));
  }

  void statement(const Annotate& node) {
    if (const auto* swizzle = std::get_if<Swizzle>(&node.layout))
      return line("T.annotate_layout({}, Swizzle{{{}, {}, {}}});", name(node.buffer), swizzle->bits, swizzle->base,
                  swizzle->shift);
    if (const auto* function = std::get_if<LayoutFunction>(&node.layout)) {
      std::vector<std::string> indices;
      for (const Variable& index : function->indices) indices.push_back("[[maybe_unused]] const Expr& " + name(index));
      return line("T.annotate_layout({}, [&]({}) {{ return Expr({}); }});", name(node.buffer),
                  fmt::to_string(fmt::join(indices, ", ")), value(function->value));
    }
    const auto& layout = std::get<Blocked>(node.layout);
    const auto list = [&](const int* counts) {
      return fmt::to_string(fmt::join(counts, counts + node.buffer->shape.size(), ", "));
    };
    line("T.annotate_layout({}, Blocked{{{{{}}}, {{{}}}, {{{}}}}});", name(node.buffer), list(layout.elements),
         list(layout.lanes), list(layout.warps));
  }

  void statement(const Barrier& /*barrier*/) { line("T.sync_threads();"); }
  void statement(const Shuffle& shuffle) {
    line("{}T.shuffle{}({}, {});", naming(shuffle.result), nth(shuffle.mode, {"", "_up", "_down", "_xor"}),
         value(shuffle.value), argument(shuffle.lane));
  }

  template <class Other>
  void statement(const Other& /*other*/) {
    throw InternalError("a random program has no PTX, hand-written kernels or lowered statements");
  }

  std::string text_;
  size_t indent_ = 0;
};

}  // namespace
}  // namespace tilepp::ir

namespace tilepp::fuzz {

std::string print_test(const test::Trial& trial, std::string_view name) { return ir::TestPrinter().print(trial, name); }

}  // namespace tilepp::fuzz
