#include "ir/printer.h"

#include <tilepp/program.h>

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "ir/fail.h"
#include "ir/fields.h"

namespace tilepp::ir {
namespace {

#define TILEPP_KIND(Kind, name) name,
constexpr std::string_view kinds[] = {TILEPP_STATEMENTS(TILEPP_KIND)};
#undef TILEPP_KIND

template <class Enum>
std::string pick(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<int>(value)];
}

std::string when(bool condition, const std::string& text) { return condition ? text : ""; }

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') out += '\\';
    out += c == '\n' ? 'n' : c;
  }
  return out;
}

/// C's order of binding, from loose to tight, except that bit operators do not mix without parentheses.
enum Precedence : uint8_t { loosest, either_of, both_of, comparing, bitwise, adding, multiplying, prefix };

Precedence precedence_of(Op op) {
  if (info(op).operands == 1) return prefix;
  if (info(op).signature == Signature::comparison) return comparing;
  switch (op) {
    case Op::logical_or: return either_of;
    case Op::logical_and: return both_of;
    case Op::add:
    case Op::sub: return adding;
    case Op::mul:
    case Op::div:
    case Op::mod: return multiplying;
    default: return bitwise;
  }
}

class Printer {
 public:
  std::string take() { return std::move(out_); }

  std::string text(const Expr& expr, int context = loosest) {
    if (!expr) return "_";
    if (const auto* value = expr.as<Scalar>()) return text(*value);
    if (const auto* variable = expr.as<Variable>()) return text(*variable);
    if (const auto* read = expr.as<Load>()) return text(read->place);
    if (const auto* address = expr.as<AddressOf>()) return "&" + text(address->place);
    return text(*expr.as<Call>(), expr.dtype(), context);
  }

  std::string text(const View& view) { return view->is_guarded ? path_to(view) : "unguarded(" + path_to(view) + ")"; }

  std::string path_to(const View& view) {
    if (view->kind == ViewNode::Kind::whole) return text(view->buffer);
    const std::string base = text(view->base);
    if (view->kind == ViewNode::Kind::transpose) return "transposed(" + base + ")";
    if (view->kind == ViewNode::Kind::slice) return base + "[" + list(view->cuts) + "]";
    return fmt::format("view({}, {}[{}])", base, name_of(view->dtype), list(view->shape));
  }

  void print(const Block& block) {
    for (const Stmt& stmt : block) {
      indent();
      std::visit([&](const auto& node) { print(node, kind_of(stmt)); }, stmt->value);
      out_ += '\n';
    }
  }

  void print(const Function& function) {
    const std::string dims = when(!function.dims.empty(), "<" + list(function.dims) + ">");
    write("function ", function.name, dims, "(", function.parameters, ")",
          pick(function.dependent_launch, {" with no dependent launch", "", " with dependent launch across calls"}));
    nest(function.body);
    out_ += '\n';
  }

  void print(const HostProgram& program) {
    print(program.function);
    for (const KernelSource& source : program.kernels) {
      write("\nsource ", std::to_string(&source - program.kernels.data()), " ", source.name, "\n");
      ++depth_;
      for (const Expr& fact : source.facts) write("  given ", fact, "\n");
      for (const Assumption& assumption : source.assumptions) write("  may assume ", assumption, "\n");
      print(Block{source.kernel});
      --depth_;
    }
  }

  void print(const DeviceKernel& kernel) {
    write("device ", kernel.name, "(", kernel.parameters, ")\n");
    write("  block (", kernel.block, ") in grid(", kernel.grid, ")\n");
    write("  thread ", kernel.thread, " of ", kernel.threads, when(kernel.fast_math, ", fast_math"), "\n");
    for (const SharedTile& tile : kernel.tiles)
      write("  shared ", declaration(tile.buffer), " at ", tile.offset, ", ", tile.bytes, " bytes\n");
    nest(kernel.body, "{\n");
    out_ += '\n';
  }

 private:
  template <class Node>
  std::string text(const std::shared_ptr<const Node>& named) {
    if (!named) return "_";
    auto [entry, is_new] = names_.try_emplace(named.get());
    if (!is_new) return entry->second;
    const std::string stem = named->name.empty() ? "_" : named->name;
    int& copies = copies_[stem];
    do {
      entry->second = copies++ == 0 ? stem : fmt::format("{}.{}", stem, copies - 1);
    } while (!taken_.insert(entry->second).second);
    return entry->second;
  }

  static std::string text(const std::string& plain) { return plain; }
  static std::string text(const char* plain) { return plain; }
  static std::string text(int number) { return std::to_string(number); }
  static std::string text(MemoryOrder order) { return pick(order, {"", " acquire", " release", " acq_rel"}); }
  static std::string text(AtomicOp op) {
    return pick(op, {"add", "max", "min", "exchange", "cas", "load", "store", "and", "or", "xor"});
  }
  static std::string text(Op op) { return std::string(info(op).name); }
  std::string text(const LayoutFunction& function) { return join(" (", function.indices, ") -> ", function.value); }

  static std::string text(DType dtype) { return std::string(name_of(dtype)); }
  static std::string text(Role role) { return pick(role, {"", " by producer", " by consumer"}); }
  static std::string text(Cache cache) { return pick(cache, {"", " evict_first", " evict_last"}); }
  static std::string text(AsyncUnit unit) { return pick(unit, {"copy", "bulk", "wgmma"}); }
  static std::string text(Mbarrier::Action action) {
    return pick(action, {"init", "arrive", "expect", "await_copies", "wait", "poll", "arrive_in_cluster"});
  }
  static std::string text(Fence::Kind kind) {
    return pick(kind, {"compiler", "wgmma", "shared_proxy", "proxy", "mbarrier_init", "tensor_loads", "tensor_stores",
                       "before_sync", "after_sync"});
  }
  static std::string text(const Swizzle& swizzle) {
    return fmt::format(" swizzle({}, {}, {})", swizzle.bits, swizzle.base, swizzle.shift);
  }
  std::string text(const Placement& placement) {
    return (placement.layout ? " layout " + to_string(*placement.layout) : "") +
           (placement.swizzle ? text(*placement.swizzle) : "") + when(placement.in_swizzle_atoms, " in atoms") +
           when(placement.is_split_by_warp, " by warp") + when(placement.offset >= 0, " at " + text(placement.offset)) +
           (placement.order ? " order" + text(placement.order->place) : "");
  }
  static std::string text(const GemmHints& hints) {
    return when(hints.stage >= 0, " stage " + text(hints.stage)) +
           when(hints.order != 0, " order " + text(hints.order)) +
           when(hints.warps_along_m > 0, " warps_along_m " + text(hints.warps_along_m));
  }

  /// Other operands show an integer's type, so only floats carry theirs.
  static std::string text(Scalar value) {
    return to_string(value) + when(is_float(value.dtype), "_" + std::string(name_of(value.dtype)));
  }

  std::string text(const Call& node, DType dtype, int context) {
    const OpInfo& op = info(node.op);
    if (node.op == Op::cast) return fmt::format("{}({})", name_of(dtype), list(node.operands));
    if (node.op == Op::reinterpret) return fmt::format("reinterpret<{}>({})", name_of(dtype), list(node.operands));
    if (op.symbol.empty()) return fmt::format("{}({})", op.name, list(node.operands));
    const Precedence own = precedence_of(node.op);
    const int tighter = own == bitwise ? prefix : own + 1;
    const bool chains = own != bitwise && own != comparing && own != prefix;
    const std::string first = text(node.operands[0], chains ? own : tighter);
    const std::string spelled = own == prefix
                                    ? fmt::format("{}{}", op.symbol, first)
                                    : fmt::format("{} {} {}", first, op.symbol, text(node.operands[1], tighter));
    return own < context || (own == bitwise && context == comparing + 1) ? "(" + spelled + ")" : spelled;
  }

  std::string text(const Cut& cut) {
    if (!cut.size) return text(cut.start);
    return as_integer(cut.step) == 1 ? join(cut.start, " +: ", cut.size)
                                     : join(cut.start, " +: ", cut.size, " by ", cut.step);
  }

  std::string text(const Pointer& pointer) {
    if (pointer.dtype == pointer.buffer->dtype && pointer.unit == size_of(pointer.dtype))
      return join(pointer.buffer, "@[", pointer.offset, "]");
    return join(pointer.buffer, fmt::format("@<{}, unit {}>[", name_of(pointer.dtype), pointer.unit), pointer.offset,
                "]");
  }

  std::string text(const Place& place) {
    const auto* element = std::get_if<Element>(&place);
    return element ? join(element->view, "[", element->indices, "]") : text(std::get<Pointer>(place));
  }

  std::string text(const Text& message) {
    std::string out = "\"";
    for (size_t i = 0; i < message.pieces.size(); ++i)
      out += escaped(message.pieces[i]) + (i < message.values.size() ? join("{", message.values[i], "}") : "");
    return out + "\"";
  }

  std::string text(const Parameter& parameter) {
    if (parameter.scalar) return declaration(parameter.scalar);
    const std::string tensor = pick(parameter.role, {"in ", "out ", "inout "}) + declaration(parameter.stored());
    return parameter.strided ? join(tensor, " strides [", parameter.tensor->strides, "]") : tensor;
  }

  std::string text(const KernelParameter& parameter) {
    if (!parameter.tensor) return join(declaration(parameter.scalar), " = ", parameter.value);
    if (parameter.map)
      return join(declaration(parameter.scalar), " = map of ", parameter.tensor, " box [", parameter.map->box, "]");
    return fmt::format("{}: {}{}*", text(parameter.tensor), when(parameter.read_only, "const "),
                       name_of(parameter.tensor->dtype));
  }

  std::string text(const Assumption& assumption) {
    return assumption.aligned ? join("aligned(", assumption.aligned, ")") : text(assumption.condition);
  }

  template <class Item>
  std::string list(const std::vector<Item>& items) {
    std::string out;
    for (const Item& item : items) out += (&item == items.data() ? "" : ", ") + text(item);
    return out;
  }
  template <class Item>
  std::string text(const std::vector<Item>& items) {
    return list(items);
  }
  template <class Handle>
  std::string text(const Binding<Handle>& binding) {
    return text(static_cast<const Handle&>(binding));
  }

  /// Left to right, so that names get their suffixes in the order of the text.
  template <class... Parts>
  std::string join(const Parts&... parts) {
    std::string out;
    ((out += text(parts)), ...);
    return out;
  }
  template <class... Parts>
  void write(const Parts&... parts) {
    ((out_ += text(parts)), ...);
  }

  std::string declaration(const Variable& variable) {
    return fmt::format("{}: {}", text(variable), name_of(variable->dtype));
  }
  std::string declaration(const Buffer& buffer) {
    return join(buffer, ": ", std::string(name_of(buffer->dtype)), "[", buffer->shape, "]");
  }

  void indent() { out_.append(2 * depth_, ' '); }

  void nest(const Block& body, const char* opening = " {\n", const std::vector<Expr>& results = {}) {
    out_ += opening;
    ++depth_;
    print(body);
    if (!results.empty()) {
      indent();
      write("yield ", results, "\n");
    }
    --depth_;
    indent();
    out_ += '}';
  }

  void print(const Combiner& combiner) {
    write(" with ", pick(combiner.kind, {"sum", "product", "max", "min", "absmax", "argmax", "custom"}));
    if (!combiner.identity.empty()) write(" from (", combiner.identity, ")");
    if (combiner.results.empty()) return;
    write(" (", combiner.left, "; ", combiner.right, ")");
    nest(combiner.body, " {\n", combiner.results);
  }

  template <class Node>
  void print_scan_options(const Node& node) {
    write(" along ", node.axis, when(node.reverse, " reverse"), when(node.exclusive, " exclusive"));
    print(node.combiner);
  }

  using Kind = std::string_view;

  /// The plain form: the kind, then each field.
  template <class Node>
  void print(const Node& node, Kind kind) {
    out_ += kind;
    const char* separator = " ";
    for_each_field(node, [&](const auto& field) { write(std::exchange(separator, ", "), field); });
  }

  void print(const Let& node, Kind /*kind*/) {
    write(node.variable->is_mutable ? "var " : "let ", declaration(node.variable), " = ", node.value);
  }
  void print(const Assign& node, Kind /*kind*/) { write(node.variable, " = ", node.value); }
  void print(const Store& node, Kind /*kind*/) { write(node.place, " = ", node.value); }
  void print(const Allocate& node, Kind /*kind*/) {
    write(std::string(name_of(node.buffer->space)), " ", declaration(node.buffer), node.placement);
  }
  void print(const If& node, Kind /*kind*/) {
    write("if ", node.condition);
    nest(node.then_body);
    if (!node.else_body.empty()) nest(node.else_body, " else {\n");
  }
  void print(const For& node, Kind /*kind*/) {
    write("for ", node.index, " in ", pick(node.kind, {"serial(", "unrolled(", "pipelined(", "rolled("}), node.start,
          ", ", node.stop);
    if (as_integer(node.step) != 1) write(", ", node.step);
    write(")", when(node.kind == For::Kind::pipelined, " stages " + text(node.stages)));
    nest(node.body);
  }
  void print(const Loop& node, Kind /*kind*/) { nest(node.body, "loop {\n"); }
  void print(const Scope& node, Kind /*kind*/) {
    write("scope ", node.label);
    nest(node.body);
  }
  void print(const Require& node, Kind /*kind*/) { write("require ", node.condition, ", ", node.message); }
  void print(const Print& node, Kind /*kind*/) { write("print ", node.text); }
  void print(const Read& node, Kind /*kind*/) { write("let ", declaration(node.result), " = read(", node.place, ")"); }
  void print(const Atomic& node, Kind /*kind*/) {
    if (node.result) write("let ", declaration(node.result), " = ");
    write("atomic_", node.op, "(", node.place);
    for (const Expr& operand : {node.expected, node.value})
      if (operand) write(", ", operand);
    write(")", node.order);
  }
  void print(const Kernel& node, Kind /*kind*/) {
    write("for ", node.indices, " in kernel(", node.grid, ") threads ", node.options.threads,
          when(node.options.fast_math, " fast_math"), when(node.options.persistent, " persistent"),
          when(node.options.balanced, " balanced"), when(node.has_odd_rows, " odd_rows"));
    nest(node.body);
  }
  void print(const Parallel& node, Kind /*kind*/) {
    write("for ", node.indices, " in parallel(", node.extents, ")");
    if (node.layout) write(" layout ", to_string(*node.layout));
    if (!node.outputs.empty()) write(" outputs ", node.outputs, node.cache);
    nest(node.body);
  }
  void print(const Threads& node, Kind /*kind*/) {
    write("for ", node.thread, " in threads",
          node.is_issuers ? " as issuer" : when(node.producers > 0, " as producer of " + text(node.producers)));
    nest(node.body);
  }
  void print(const Copy& node, Kind /*kind*/) {
    write("copy ", node.source, " -> ", node.destination);
    if (const auto* fill = node.fill.as<Scalar>(); !fill || fill->bits != 0) write(" fill ", node.fill);
    write(when(node.hints.stages > 0, " stages " + text(node.hints.stages)), node.hints.role, node.hints.cache);
  }
  void print(const AtomicRegion& node, Kind /*kind*/) {
    write("atomic_", node.op, " ", node.source, " -> ", node.destination, node.order);
  }
  void print(const Scan& node, Kind /*kind*/) {
    write("scan ", node.sources, when(!node.offsets.empty(), " in segments at "), node.offsets, " -> ",
          node.destinations);
    print_scan_options(node);
  }
  void print(const Reduce& node, Kind /*kind*/) {
    write("reduce ", node.sources, when(!node.offsets.empty(), " in segments at "), node.offsets,
          node.clear ? " -> " : " onto ", node.destinations, " along ", node.axis);
    print(node.combiner);
  }
  void print(const LibraryCall& node, Kind /*kind*/) {
    write(std::string(node.operation->name), " ", node.sources, when(!node.offsets.empty(), " in segments at "),
          node.offsets, " -> ", node.destinations);
    if (!node.options.empty()) write(" options ", constants(node.options));
    if (!node.combiner.results.empty()) print(node.combiner);
  }
  void print(const Annotate& node, Kind /*kind*/) {
    write("annotate ", node.buffer);
    if (const auto* swizzle = std::get_if<Swizzle>(&node.layout)) return write(*swizzle);
    if (const auto* function = std::get_if<LayoutFunction>(&node.layout)) return write(*function);
    const auto& blocked = std::get<Blocked>(node.layout);
    const auto rank = std::min<size_t>(node.buffer->shape.size(), Blocked::max_rank);
    const auto axes = [&](const int* counts) { return std::vector<int>(counts, counts + rank); };
    write(" elements(", axes(blocked.elements), ") lanes(", axes(blocked.lanes), ") warps(", axes(blocked.warps), ")");
  }
  void print(const Shuffle& node, Kind /*kind*/) {
    write("let ", declaration(node.result), " = shuffle_", pick(node.mode, {"index(", "up(", "down(", "butterfly("}),
          node.value, ", ", node.lane, ")");
  }
  void print(const Ptx& node, Kind /*kind*/) {
    write("ptx \"", escaped(node.text), "\" out(", node.outputs, ") in(", node.inputs, ")",
          when(node.is_pure, " pure"));
  }
  void print(const CallDevice& node, Kind /*kind*/) {
    if (node.result) write("let ", declaration(node.result), " = ");
    write("call_device ", node.name, "(", node.arguments, ") source \"", escaped(node.source), "\"");
  }
  void print(const FragmentGather& node, Kind /*kind*/) {
    write("fragment_gather ", node.to, "(", node.indices, ") = ", node.from, "[", node.offset, "]");
  }
  void print(const CallKernel& node, Kind /*kind*/) {
    write("call_kernel ", node.name, "(", node.arguments, ") grid(", node.grid, ") block(", node.block, ") shared ",
          node.shared_bytes, " source \"", escaped(node.source), "\"");
  }
  void print(const FragmentScan& node, Kind /*kind*/) {
    write("fragment_scan ", node.values, when(!node.carries.empty(), " carrying "), node.carries);
    print_scan_options(node);
  }
  void print(const FragmentReduce& node, Kind /*kind*/) {
    write("fragment_reduce ", node.values, " onto ", node.totals, " along ", node.axis);
    print(node.combiner);
  }
  void print(const Gemm& node, Kind /*kind*/) {
    write("gemm ", node.a, ", ", node.b, node.clear ? " -> " : " onto ", node.c, when(node.tf32, " tf32"), node.hints);
    print_scalings(node);
  }
  void print(const TileGemm& node, Kind /*kind*/) {
    write(node.uses_tensor_memory() ? "tcgen05 "
          : node.columns > 0        ? "wgmma "
                                    : "mma ",
          node.a, ", ", node.b, node.clear ? " -> " : " onto ", node.accumulator, when(node.promotes, " promoted"),
          when(node.slabs.folds, " folded"), node.hints);
    print_scalings(node);
  }
  template <class Node>
  void print_scalings(const Node& node) {
    for (const auto& [name, scaling] : {std::pair(" a", &node.a_scaling), std::pair(" b", &node.b_scaling)})
      if (scaling->is_set())
        write(name, " of ", scaling->element_type, " scaled by ", scaling->scales, " of ", scaling->scale_type);
  }
  void print(const FragmentStore& node, Kind /*kind*/) {
    write("for ", node.indices, ", ", node.value, " in ", node.values, " through ", node.staging,
          when(node.transposes, " transposed"));
    if (!node.outputs.empty()) write(" outputs ", node.outputs, node.cache);
    nest(node.body);
  }
  void print(const Prefetch& node, Kind /*kind*/) {
    write("prefetch ", node.tiles, " by ", pick(node.issuer, {"producer", "first thread", "all threads"}), " stages ",
          node.stages);
    if (node.background) write(" over ", node.background);
    nest(node.body);
  }
  void print(const Acquire& node, Kind /*kind*/) {
    write("acquire ", node.tiles);
    nest(node.body);
  }
  void print(const Release& node, Kind /*kind*/) {
    write("release ", node.tiles, " slack ", node.slack);
    nest(node.body);
  }
  void print(const PingPong& node, Kind /*kind*/) { write(node.begins ? "begin ping_pong" : "end ping_pong"); }
  void print(const Wait& node, Kind /*kind*/) {
    write("wait ", node.unit, " until ", node.pending, " pending", when(!node.has_read.empty(), " read "),
          node.has_read, when(!node.has_written.empty(), " wrote "), node.has_written);
    if (!node.accumulators.empty()) write(" summed ", static_cast<int>(node.accumulators.size()), " registers");
  }
  void print(const TensorCopy& node, Kind /*kind*/) {
    write("tensor_", pick(node.kind, {"load ", "store ", "add "}), node.tile, ", ", node.tensor, "[", node.coordinates,
          "] box [", node.map.box, "]", when(node.multicasts, " multicast"), node.cache);
    if (node.barrier) write(" on ", node.barrier);
  }
  void print(const BulkCopy& node, Kind /*kind*/) {
    write("bulk_copy ", node.bytes, " bytes ", node.from, " -> ", node.to, node.cache);
    if (node.barrier) write(" on ", node.barrier);
  }
  void print(const AsyncCopy& node, Kind /*kind*/) {
    write("async_copy ", node.valid_bytes, " bytes ", node.from, " -> ", node.to, node.cache);
  }
  void print(const Move& node, Kind /*kind*/) { write("move ", node.bytes, " bytes ", node.from, " -> ", node.to); }

  std::string out_;
  size_t depth_ = 0;
  std::unordered_map<const void*, std::string> names_;
  std::unordered_map<std::string, int> copies_;
  std::unordered_set<std::string> taken_;
};

template <class Node>
std::string lines_of(const Node& node) {
  Printer printer;
  printer.print(node);
  return printer.take();
}

}  // namespace

std::string to_string(const Expr& expr) { return Printer().text(expr); }
std::string to_string(const View& view) { return Printer().text(view); }
std::string to_string(const Block& block) { return lines_of(block); }
std::string to_string(const Function& function) { return lines_of(function); }
std::string to_string(const HostProgram& program) { return lines_of(program); }
std::string to_string(const DeviceKernel& kernel) { return lines_of(kernel); }

std::string_view kind_of(const Stmt& stmt) { return kinds[stmt->value.index()]; }

std::string headline(const Stmt& stmt) {
  const std::string lines = to_string(Block{stmt});
  return lines.substr(0, lines.find('\n'));
}

}  // namespace tilepp::ir

namespace tilepp {

std::string Program::str() const { return ir::to_string(function()); }

}  // namespace tilepp
