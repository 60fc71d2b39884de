// What the tcgen05 instructions share. Each file states its layouts: tcgen05_registers.cpp those of ld and st,
// tcgen05_mma.cpp those of D, A and the scales, and tcgen05_pipeline.cpp those of cp.
//
// With .cta_group::2, one thread acts for a pair of blocks, whose ranks differ in the last bit. Each address and
// descriptor then stands for the same place in both.
#pragma once

#include "sim/instructions/decoder.h"
#include "sim/instructions/shared_matrix.h"
#include "sim/machine/tensor_memory.h"

namespace tilepp::sim {

// Rejects a target without tensor memory.
void require_tensor_memory(Decoder& decoder);
// Takes .cta_group, which is the same throughout a kernel, and gives its number.
uint32_t decode_cta_group(Decoder& decoder);

// One thread's mma or cp while it is being issued. It then runs until a wait needs a commit that follows it.
class PipelinedOperation {
 public:
  PipelinedOperation(TensorOperation::Kind kind, Warp& warp, int lane, uint32_t cta_group);

  // The thread's own, or its pair with the even one first.
  const std::vector<Block*>& blocks() const { return blocks_; }
  SharedMatrix matrix(const Block& block, uint64_t descriptor);
  // Checks the use of 16 lanes, and gives the first cell. The next lane's is kTensorColumns further.
  uint32_t* use(Block& block, TensorAddress first, uint32_t columns, TensorMemory::Use how);
  void issue() &&;

 private:
  Warp& warp_;
  std::vector<Block*> blocks_;
  TensorMemory::Operation operation_;
  AsyncRead read_;
};

}  // namespace tilepp::sim
