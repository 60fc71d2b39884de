#include "target/target.h"

#include "ir/fail.h"

namespace tilepp {

namespace {

using Family = MmaInstruction::Family;
using enum feature::Feature;

// The first row that a target can run is the one that it uses.
constexpr MmaInstruction mma_instructions[] = {
    {Family::warp, f16, f32, 16},
    {Family::warp, bf16, f32, 16},
    {Family::warp, f32, f32, 16},
    {Family::warp, i8, i32, 16},
    {Family::warp, f8e4m3, f32, 16, lossy_f8_mma, true, true},
    {Family::warp, f8e4m3, f32, 16, f8_mma},
    {Family::warp, f64, f64, 16, wide_f64_mma},
    {Family::warp, f64, f64, 8},
    {Family::warpgroup, f16, f32, 64, wgmma},
    {Family::warpgroup, bf16, f32, 64, wgmma},
    {Family::warpgroup, f32, f32, 64, wgmma, false},
    {Family::warpgroup, i8, i32, 64, wgmma, false},
    {Family::warpgroup, f8e4m3, f32, 64, wgmma, false, true},
    {Family::tensor_memory, f16, f32, 128, tcgen05},
    {Family::tensor_memory, bf16, f32, 128, tcgen05},
    {Family::tensor_memory, f32, f32, 128, tcgen05, false},
    {Family::tensor_memory, i8, i32, 128, i8_tcgen05},
    {Family::tensor_memory, f8e4m3, f32, 128, tcgen05},
};

}  // namespace

const MmaInstruction* Target::mma(Family family, DType operand) const {
  if (size_of(operand) == 1) operand = is_float(operand) ? f8e4m3 : i8;
  for (const MmaInstruction& instruction : mma_instructions)
    if (instruction.family == family && instruction.operand == operand && (instruction.needs & ~features) == 0)
      return &instruction;
  return nullptr;
}

int Target::atomic_add_bytes(DType dtype) const {
  if (dtype != f32 && dtype != f16 && (dtype != bf16 || !has(feature::bf16_atomics))) return size_of(dtype);
  return has(feature::vector_atomics) ? 16 : 4;
}

const Target& target_named(std::string_view name) {
  std::string known;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", target.name);
  }
  fail({}, "unknown architecture '{}'; use one of {}", name, known);
}

}  // namespace tilepp
