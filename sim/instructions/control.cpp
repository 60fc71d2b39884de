// Branches, and the ways in which a thread ends or pauses.
#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

Action jump_to(uint32_t label) {
  return [=](Warp& warp, Mask mask) { warp.jump(mask, warp.kernel.labels[label]); };
}

Action decode_bra(Decoder& decoder) {
  decoder.ignore({"uni"});
  return jump_to(decoder.targets().front());
}

Action decode_brx(Decoder& decoder) {
  decoder.ignore({"uni"});
  const Register index = decoder.source(kU32);
  return [index, labels = decoder.targets()](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const auto choice = static_cast<uint32_t>(warp.read(index)[lane]);
      if (choice >= labels.size()) {
        fail(FaultKind::illegal_instruction, "{} branches to target {} of {}", warp.describe(lane), choice,
             labels.size());
      }
      warp.jump(lane_bit(lane), warp.kernel.labels[labels[choice]]);
    }
  };
}

Action decode_exit(Decoder& decoder) {
  decoder.instruction().falls_through = false;
  return [](Warp& warp, Mask mask) { warp.exit(mask); };
}

Action decode_ret(Decoder& decoder) {
  decoder.ignore({"uni"});
  if (!decoder.return_label()) return decode_exit(decoder);
  decoder.instruction().falls_through = false;
  decoder.instruction().targets = {*decoder.return_label()};
  return jump_to(*decoder.return_label());
}

Action decode_trap(Decoder& decoder) {
  decoder.instruction().falls_through = false;
  return [](Warp& warp, Mask mask) {
    fail(FaultKind::assertion, "{} executed a trap", warp.describe(std::countr_zero(mask)));
  };
}

Action decode_nanosleep(Decoder& decoder) {
  decoder.source(decoder.type());
  return [](Warp& warp, Mask) { warp.yield(); };
}

Action decode_griddepcontrol(Decoder& decoder) {
  if (decoder.symbols().kernel().target_version < 90) Decoder::reject("it needs sm_90 or later");
  if (decoder.require_one({"wait", "launch_dependents"}) == 0)
    return [](Warp& warp, Mask mask) { warp.launch.dependency.wait(warp, mask); };
  return [](Warp& warp, Mask mask) { warp.launch.dependency.launch_dependents(warp, mask); };
}

}  // namespace

void add_control_flow(InstructionTable& table) {
  table.add("bra", decode_bra);
  table.add("brx.idx", decode_brx);
  table.add("exit", decode_exit);
  table.add("ret", decode_ret);
  table.add("trap", decode_trap);
  table.add("brkpt", decode_trap);  // Both assemble to one instruction, which only a debugger can resume from.
  table.add("nanosleep", decode_nanosleep);
  table.add("griddepcontrol", decode_griddepcontrol);
}

}  // namespace tilepp::sim
