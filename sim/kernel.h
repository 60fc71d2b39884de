// A kernel, decoded once and ready to run: flat code with every call inlined, and no names left to look up.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sim/fault.h"
#include "sim/ptx/type.h"
#include "sim/simulator.h"

namespace tilepp::sim {

class Block;
class Warp;

inline constexpr int kLanes = 32;

using Mask = uint32_t;  // a bit for each lane
inline constexpr Mask kAllLanes = ~Mask{0};

// `for (int lane : LanesOf(mask))` visits the set bits, lowest first.
struct LanesOf {
  explicit LanesOf(Mask mask) : rest(mask) {}
  LanesOf begin() const { return *this; }
  static LanesOf end() { return LanesOf(0); }
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LanesOf&) const = default;
  Mask rest;
};

constexpr Mask lane_bit(int lane) { return Mask{1} << lane; }

// One register in every lane. A value lies in the low bits and the bits above it mean nothing, so whoever reads a
// register cuts it to the type that it expects. A predicate is bit 0, and a 128-bit value takes two slots.
using Lanes = std::array<uint64_t, kLanes>;

struct Register {
  uint32_t slot = 0;
  bool is_constant = false;  // a slot of Kernel::constants, not of the warp
};

struct Predicate {
  Register value;
  bool negated = false;
};

struct Address {
  Register base;
  uint64_t offset = 0;
};

// What the memory model needs to know of an access or a fence.
struct Semantics {
  bool strong = false;  // volatile, relaxed or stronger
  bool acquires = false;
  bool releases = false;
  bool block_scope = false;
  bool compare_and_swap = false;
  bool non_coherent = false;                      // ld.global.nc
  enum Proxy : uint8_t { generic, copy, async };  // cp.async is a `copy`, in the generic proxy
  Proxy proxy = generic;
};

// Runs an instruction in the lanes of the mask, which is never empty.
using Action = std::function<void(Warp&, Mask)>;

struct Instruction {
  Action action;
  std::optional<Predicate> guard;
  uint32_t rank = 0;                     // of a divergent warp's paths, the one with the lowest rank runs first
  uint32_t line = 0;                     // in Kernel::lines
  uint64_t Counters::* tally = nullptr;  // counts each execution
  Semantics semantics;
  bool falls_through = true;  // in the lanes where the guard holds
  bool fails_assertion = false;
  bool is_move = false;         // of one whole register or constant
  std::vector<uint32_t> reads;  // register slots
  std::vector<uint32_t> writes;
  std::vector<uint32_t> targets;  // in Kernel::labels
};

// Floating-point arithmetic that does not name its rounding. See contraction.h.
struct Fusable {
  enum Operation { add, sub, mul, neg };
  Operation operation = add;
  uint32_t position = 0;
  Type type;
  bool flushes = false;
  bool saturates = false;
  std::array<Register, 2> operands;
};

// The bytes of a block's shared memory that one symbol may reach.
struct SharedWindow {
  std::string name;
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Parameter {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

// A register such as %tid.x, which is filled in when a block starts.
struct SpecialRegister {
  Register destination;
  uint64_t (*value)(const Warp& warp, int lane);
};

struct Kernel {
  std::string name;
  int target_version = 0;  // 90 for PTX made for sm_90a
  std::vector<Instruction> code;
  std::vector<uint32_t> labels;  // positions in `code`
  std::vector<SourceLine> lines;

  void (*before_each)(Warp&) = nullptr;  // a check on every instruction, which a family of instructions may ask for
  void (*at_block_end)(Block&) = nullptr;
  uint32_t cta_group = 0;  // of its tcgen05 instructions
  // Such code clears bit 24 of a variable's address to reach the even block, so addresses must hold their block's rank.
  bool has_block_pairs = false;
  bool prints = false;
  bool writes_shared_through_async_proxy = false;
  bool tracks_cp_async_by_mbarrier = false;
  std::vector<Fusable> fusable;  // by position

  std::vector<Lanes> constants;
  std::vector<uint32_t> shared_addresses;  // the constants that are such
  std::vector<bool> is_read;               // for each register slot, whether any instruction reads it
  std::vector<SpecialRegister> special_registers;

  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t frame_bytes = 0;  // a thread's local memory
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_start = 0;
  std::vector<SharedWindow> windows;

  uint64_t max_threads = 0;
  std::vector<uint64_t> required_block;  // empty if any shape will do
  std::vector<uint64_t> required_cluster;
  KernelResources resources;
  int max_dynamic_shared_bytes = 0;

  const SourceLine& line_of(uint32_t position) const { return lines[code[position].line]; }
};

}  // namespace tilepp::sim
