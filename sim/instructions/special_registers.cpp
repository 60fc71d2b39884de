#include "sim/instructions/special_registers.h"

#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

template <int axis>
uint64_t thread_index(const Warp& warp, int lane) {
  return coordinates(warp.thread(lane), warp.launch.shape.block)[axis];
}

template <int axis>
uint64_t block_index(const Warp& warp, int /*lane*/) {
  return coordinates(warp.block.index, warp.launch.shape.grid)[axis];
}

template <int axis>
uint64_t block_extent(const Warp& warp, int /*lane*/) {
  return warp.launch.shape.block[axis];
}

template <int axis>
uint64_t grid_extent(const Warp& warp, int /*lane*/) {
  return warp.launch.shape.grid[axis];
}

template <int axis>
uint64_t index_in_cluster(const Warp& warp, int /*lane*/) {
  return coordinates(warp.block.rank, warp.launch.shape.cluster)[axis];
}

template <int axis>
uint64_t cluster_extent(const Warp& warp, int /*lane*/) {
  return warp.launch.shape.cluster[axis];
}

template <int axis>
uint64_t cluster_index(const Warp& warp, int /*lane*/) {
  return coordinates(warp.block.cluster.index, warp.launch.shape.cluster_grid())[axis];
}

template <int axis>
uint64_t cluster_grid_extent(const Warp& warp, int /*lane*/) {
  return warp.launch.shape.cluster_grid()[axis];
}

}  // namespace

decltype(SpecialRegister::value) find_special_register(std::string_view name) {
  static constexpr std::pair<std::string_view, decltype(SpecialRegister::value)> kRegisters[] = {
      {"%tid.x", thread_index<0>},
      {"%tid.y", thread_index<1>},
      {"%tid.z", thread_index<2>},
      {"%ntid.x", block_extent<0>},
      {"%ntid.y", block_extent<1>},
      {"%ntid.z", block_extent<2>},
      {"%ctaid.x", block_index<0>},
      {"%ctaid.y", block_index<1>},
      {"%ctaid.z", block_index<2>},
      {"%nctaid.x", grid_extent<0>},
      {"%nctaid.y", grid_extent<1>},
      {"%nctaid.z", grid_extent<2>},
      {"%cluster_ctaid.x", index_in_cluster<0>},
      {"%cluster_ctaid.y", index_in_cluster<1>},
      {"%cluster_ctaid.z", index_in_cluster<2>},
      {"%cluster_nctaid.x", cluster_extent<0>},
      {"%cluster_nctaid.y", cluster_extent<1>},
      {"%cluster_nctaid.z", cluster_extent<2>},
      {"%clusterid.x", cluster_index<0>},
      {"%clusterid.y", cluster_index<1>},
      {"%clusterid.z", cluster_index<2>},
      {"%nclusterid.x", cluster_grid_extent<0>},
      {"%nclusterid.y", cluster_grid_extent<1>},
      {"%nclusterid.z", cluster_grid_extent<2>},
      {"%cluster_ctarank", [](const Warp& warp, int) -> uint64_t { return warp.block.rank; }},
      {"%cluster_nctarank", [](const Warp& warp, int) -> uint64_t { return warp.launch.shape.cluster_size(); }},
      {"%laneid", [](const Warp&, int lane) -> uint64_t { return lane; }},
      {"%warpid", [](const Warp& warp, int) -> uint64_t { return warp.index; }},
      {"%lanemask_eq", [](const Warp&, int lane) -> uint64_t { return lane_bit(lane); }},
      {"%lanemask_lt", [](const Warp&, int lane) -> uint64_t { return lane_bit(lane) - 1; }},
      {"%lanemask_le", [](const Warp&, int lane) -> uint64_t { return 2 * lane_bit(lane) - 1; }},
      {"%lanemask_ge", [](const Warp&, int lane) -> uint64_t { return ~(lane_bit(lane) - 1); }},
      {"%lanemask_gt", [](const Warp&, int lane) -> uint64_t { return ~(2 * lane_bit(lane) - 1); }},
      {"%smid", [](const Warp& warp, int) -> uint64_t { return warp.block.index % warp.launch.options.sm_count; }},
      {"%nsmid", [](const Warp& warp, int) -> uint64_t { return warp.launch.options.sm_count; }},
      {"%envreg1", [](const Warp& warp, int) -> uint64_t { return warp.launch.grid_workspace >> 32; }},
      {"%envreg2", [](const Warp& warp, int) -> uint64_t { return warp.launch.grid_workspace & 0xffffffff; }},
      {"%dynamic_smem_size", [](const Warp& warp, int) -> uint64_t { return warp.launch.shape.dynamic_shared_bytes; }},
  };
  for (const auto& [spelling, value] : kRegisters) {
    if (spelling == name) return value;
  }
  return nullptr;
}

}  // namespace tilepp::sim
