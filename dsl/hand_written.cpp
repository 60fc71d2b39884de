// Inline PTX, and calls of hand-written CUDA.

#include <charconv>

#include "dsl/access.h"
#include "dsl/regions.h"
#include "dsl/side_effects.h"
#include "dsl/values.h"
#include "ir/fail.h"

namespace tilepp {
namespace dsl {
namespace {

void check_operand_numbers(const TextOperand& ptx, size_t count) {
  const std::string_view text = ptx.text;
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    size_t number = 0;
    const auto [end, error] = std::from_chars(text.data() + at + 1, text.data() + text.size(), number);
    if (error == std::errc::result_out_of_range || (error == std::errc() && number >= count))
      fail(ptx.where, "the PTX names {}, but has {} operands; the outputs and then the inputs count from %0",
           std::string_view(text.data() + at, end), count);
  }
}

/// A few neighbours as one operand of T.ptx, with the first in the lowest bits.
class PackedRegion {
 public:
  PackedRegion(Trace& trace, const Region& region, const Location& where) : region_(region), where_(where) {
    const ir::View& view = trace.region(region, where).view;
    if (is_packed(view->dtype))
      fail(where, "T.ptx packs whole bytes into a register, but {} is {}; view it as u8", describe(view),
           name_of(view->dtype));
    count_ = view->rank() == 1 ? static_cast<int>(std::min<index_t>(as_integer(view->shape[0]).value_or(0), 9)) : 0;
    const int bytes = count_ * size_of(view->dtype);
    if ((bytes != 2 && bytes != 4 && bytes != 8) || view->dtype == boolean)
      fail(where, "T.ptx packs a region into one register, so it must be one row of 2, 4 or 8 bytes; {} is {} of {}",
           describe(view), describe(view->shape), name_of(view->dtype));
    bits_ = integer_type(size_of(view->dtype), false);
    word = integer_type(bytes, false);
  }

  Expr load() const {
    std::vector<Expr> parts;
    for (int i = 0; i < count_; ++i) parts.push_back(region_.at({i}, where_));
    return derive(parts, where_, [&](const std::vector<ir::Expr>& elements) {
      ir::Expr packed = ir::cast(ir::reinterpret(elements[0], bits_), word);
      for (int i = 1; i < count_; ++i) {
        const ir::Expr part = ir::cast(ir::reinterpret(elements[i], bits_), word);
        packed = ir::call(ir::Op::bit_or, {packed, ir::call(ir::Op::shl, {part, shift_of(i)})});
      }
      return packed;
    });
  }

  void store(const Expr& packed) const {
    for (int i = 0; i < count_; ++i) {
      const auto unpack = [&](const std::vector<ir::Expr>& operands) {
        return ir::reinterpret(ir::cast(ir::call(ir::Op::shr, {operands[0], shift_of(i)}), bits_), region_.dtype());
      };
      dsl::store(region_.at({i}, where_), derive({packed}, where_, unpack), where_);
    }
  }

  DType word;

 private:
  ir::Expr shift_of(int element) const { return ir::constant(8 * element * size_of(bits_), word); }

  const Region& region_;
  Location where_;
  int count_;
  DType bits_;
};

std::vector<ir::Expr> launch_extents(Trace& trace, const Extents& extents, std::string_view what,
                                     const Location& where) {
  if (extents.values.empty() || extents.values.size() > 3)
    fail(where, "the {} of T.call_kernel has {} extents; give it one to three", what, extents.values.size());
  return fixed_indices(trace, extents.values, "an extent", where);
}

ir::Expr start_of(const ir::View& view, unsigned access = ir::reads | ir::writes) {
  return ir::address_of(ir::Element{view, std::vector(view->shape.size(), ir::constant(0))}, access);
}

ir::Expr device_argument(Trace& trace, const ScalarOrRegion& argument, const Location& where) {
  if (!argument.region.node()) return trace.read(argument.scalar, where);
  const ir::View view = source_view(trace, argument.region, where);
  if (view->buffer->space == ir::Space::fragment)
    fail(where, "`{}` is spread over the block's registers, so it has no address; pass its elements, or a local array",
         view->buffer->name);
  const RegionNode& node = trace.region(argument.region, where);
  const bool is_foreign =
      view->buffer->space == ir::Space::local && node.home->level_root != trace.frame(where).level_root;
  return start_of(view, node.is_input || is_foreign ? unsigned{ir::reads} : ir::reads | ir::writes);
}

}  // namespace
}  // namespace dsl

using dsl::Level;

void Builder::ptx(TextOperand text, const std::vector<PtxOutput>& outputs, const PtxInputs& inputs) {
  dsl::Trace& trace = *trace_;
  const Location& where = text.where;
  trace.expect_level({Level::iteration, Level::thread}, "T.ptx", where);
  dsl::check_operand_numbers(text, outputs.size() + inputs.values.size());

  std::vector<Expr> operands;
  for (const ScalarOrRegion& input : inputs.values)
    operands.push_back(input.region.node() ? dsl::PackedRegion(trace, input.region, where).load() : input.scalar);
  ir::Ptx statement{std::string(text.text)};
  for (const PtxOutput& output : outputs) {
    const auto temporary = [&] {
      const DType type = output.element ? output.element->dtype() : dsl::PackedRegion(trace, output.packed, where).word;
      return dsl::assignable(trace, alloc_var(type, 0, "output", where), where);
    };
    statement.outputs.push_back(output.variable ? dsl::assignable(trace, *output.variable, where) : temporary());
  }
  for (const Expr& operand : operands) statement.inputs.push_back(trace.read(operand, where));
  // PTX puts every address in brackets.
  statement.is_pure =
      trace.frame(where).level == Level::iteration && !outputs.empty() && text.text.find('[') == std::string_view::npos;
  trace.emit(where, statement);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].variable) continue;
    const Expr value = trace.handle(statement.outputs[i], where);
    outputs[i].element ? dsl::store(*outputs[i].element, value, where)
                       : dsl::PackedRegion(trace, outputs[i].packed, where).store(value);
  }
}

Expr Builder::address_of(const Element& element) {
  const Location& where = element.where();
  const ir::View& view = element.region().node()->view;
  if (const ir::Space space = view->buffer->space; space != ir::Space::global && space != ir::Space::shared)
    fail(where, "`{}` is held in registers, so it has no address; pass the element as an input or an output",
         view->buffer->name);
  const auto build = [&](const std::vector<ir::Expr>& indices) {
    return ir::address_of(dsl::element_at(view, indices));
  };
  return dsl::derive(element.indices(), where, build, &element.region());
}

Expr Builder::call_device_values(TextOperand source, std::string_view name, std::optional<DType> result,
                                 const std::vector<ScalarOrRegion>& arguments) {
  dsl::Trace& trace = *trace_;
  const Location& where = source.where;
  trace.expect_level({Level::iteration, Level::thread}, "T.call_device", where);
  if (name.empty()) fail(where, "T.call_device needs the name of a __device__ function in its source");
  ir::CallDevice call{std::string(source.text), std::string(name)};
  bool may_write = false;
  for (const ScalarOrRegion& argument : arguments) {
    const auto* address = call.arguments.emplace_back(dsl::device_argument(trace, argument, where)).as<ir::AddressOf>();
    may_write |= address && address->access != ir::reads;
  }
  if (result) call.result = ir::make_variable("returned", *result);
  trace.emit(where, call);
  if (!result) return {};
  const Expr value = trace.handle(ir::Variable(call.result), where);
  return may_write ? dsl::with_side_effect(value, "T.call_device", where) : value;
}

void Builder::call_kernel_with(TextOperand source, std::string_view name, const Extents& grid, const Extents& block,
                               const std::vector<ScalarOrRegion>& arguments, const CallOptions& options) {
  dsl::Trace& trace = *trace_;
  const Location& where = source.where;
  trace.expect_level({Level::host}, "T.call_kernel", where);
  if (name.empty()) fail(where, "T.call_kernel needs the name of a __global__ function in its source");
  ir::CallKernel call{std::string(source.text),
                      std::string(name),
                      dsl::launch_extents(trace, grid, "grid", where),
                      dsl::launch_extents(trace, block, "block", where),
                      dsl::fixed_indices(trace, {options.shared_bytes}, ".shared_bytes", where)[0],
                      {}};
  for (const ScalarOrRegion& argument : arguments)
    call.arguments.push_back(argument.region.node() ? dsl::start_of(dsl::source_view(trace, argument.region, where))
                                                    : trace.read(argument.scalar, where));
  trace.emit(where, std::move(call));
}

}  // namespace tilepp
