// Tensor memory, tcgen05 and block-scaled products. The layouts here are written out from the headers that state them;
// tests/sim/peers holds them to Triton's and CUTLASS's.
#include <fmt/core.h>

#include <cstring>

#include "codegen/tensor_maps.h"
#include "tests/sim/device_helpers.h"
#include "tests/sim/harness.h"
#include "tests/sim/matrices.h"

namespace tilepp::sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

enum Mistake {
  kNoMistake,
  kSkipsCommit,
  kWrongLanes,
  kSkipsStore,
  kLeaks,
  kSkipsStoreWait,
  kSkipsLoadWait,
  kSkipsFence,
  kOverwritesOperand,
  kOverruns,
  kSkipsChunk
};

// Each block has 8 KiB of operands, with B from the middle, and 128 columns: D from 0, A from 64, and scales from 96
// and 104.
const std::string kTcgen05Source = kDeviceHelpers + R"(
enum { kNoMistake, kSkipsCommit, kWrongLanes, kSkipsStore, kLeaks, kSkipsStoreWait, kSkipsLoadWait, kSkipsFence, kOverwritesOperand, kOverruns, kSkipsChunk };
#define MMA(kind, operands) PTX("{ .reg .pred p; setp.eq.u32 p, 0, 0; tcgen05.mma" GROUP ".kind::" kind " [%0], " operands ", p; }" \
    :: "r"(d), "l"(a), "l"(a + 256), "r"(form))
#define SCALED "%1, %2, %3, [%0 + 96], [%0 + 104]"
__device__ void multiply(int kind, unsigned d, unsigned long long a, unsigned form) {
  if (kind == 0) MMA("f16", "%1, %2, %3");
  if (kind == 1) MMA("tf32", "%1, %2, %3");
  if (kind == 2) MMA("f8f6f4", "%1, %2, %3");
  if (kind == 3) MMA("i8", "%1, %2, %3");
  if (kind == 4) MMA("mxf8f6f4.block_scale", SCALED);
  if (kind == 5) MMA("mxf4.block_scale", SCALED);
  if (kind == 6) MMA("mxf4nvf4.block_scale.scale_vec::4X", SCALED);
  if (kind == 8) PTX("tcgen05.cp" GROUP ".128x256b [%0 + 64], %1;" :: "r"(d), "l"(a));
  if (kind >= 7) MMA("f16", "[%0 + 64], %2, %3");
}
extern "C" __global__ void __cluster_dims__(BLOCKS) k(const uint4* images, unsigned* cells, int kind, unsigned form, int mistake) {
  __shared__ alignas(1024) uint4 operands[512];
  __shared__ unsigned long long done;
  __shared__ unsigned base;
  for (int i = threadIdx.x; i < 512; i += 128)
    if (i > 0 || mistake != kSkipsChunk) operands[i] = images[blockIdx.x * 512 + i];
  if (threadIdx.x == 0) init(&done, 1);
  if (mistake != kSkipsFence) fence();
  if (threadIdx.x < 32) PTX("tcgen05.alloc" GROUP ".sync.aligned.shared::cta.b32 [%0], 128;" :: "r"(shared(&base)));  // alloc
  __syncthreads();
  const unsigned own = base + (mistake == kWrongLanes ? 0 : threadIdx.x / 32 * 32 << 16);
  cells += (blockIdx.x * 128 + threadIdx.x) * 128;
  for (int i = mistake == kSkipsStore; i < 128 + (mistake == kOverruns); ++i)
    PTX("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" :: "r"(own + i), "r"(cells[i % 128]));
  if (mistake != kSkipsStoreWait) PTX("tcgen05.wait::st.sync.aligned;" ::);
  unsigned first;
  PTX("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(first) : "r"(own + 1));
  if (mistake != kSkipsLoadWait) PTX("tcgen05.wait::ld.sync.aligned;" ::);
  cluster_sync();
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    multiply(kind, base, 1ULL << 46 | 16ULL << 32 | 8 << 16 | shared(operands) % (1 << 18) / 16, form);
    PTX("tcgen05.commit" GROUP ".mbarrier::arrive::one.multicast::cluster.b64 [%0], %1;" :: "l"(&done), "h"(short(2 * BLOCKS - 1)));
    if (mistake == kOverwritesOperand) operands[0] = {};
  }
  if (mistake != kSkipsCommit || threadIdx.x < 96) wait(&done, 0);
  for (int i = 0; i < 64; ++i) PTX("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(cells[i]) : "r"(own + i));
  cluster_sync();
  if (threadIdx.x < 32 && mistake != kLeaks) PTX("tcgen05.dealloc" GROUP ".sync.aligned.b32 %0, 128;" :: "r"(base));
})";

struct Tcgen05Form {
  int kind = 0;  // in the kernel's `multiply`
  std::string type = "f16";
  uint32_t bits = 1 << 4;  // of the instruction descriptor, but for the shape
  int depth = 16;
  int scales = 0;
  int rows = 128;
  int blocks = 1;
};

// D starts as all ones, and N is 64.
class Tcgen05Product {
 public:
  explicit Tcgen05Product(const Tcgen05Form& form) : form_(form), block_rows_(form.rows / form.blocks) {}

  std::string run(Mistake mistake = kNoMistake, uint64_t seed = 1) {
    static const std::array ptx{compile_for(1), compile_for(2)};
    Gpu gpu(ptx[form_.blocks - 1], {.arch = "sm_100a", .seed = seed});
    const Matrix a = Matrix::random(form_.rows, form_.depth, 1);
    const Matrix b = Matrix::random(64, form_.depth, 2);
    place_operands(a.encoded(form_.type), b.encoded(form_.type));
    const Matrix product = form_.scales == 0
                               ? a * b.transposed()
                               : a.scaled(place_scales(true)) * b.scaled(place_scales(false)).transposed();
    const auto cells = gpu.upload(cells_);
    const uint32_t descriptor = form_.bits | 64 / 8 << 17 | form_.rows / 16 << 24;
    std::string fault = gpu.launch("k", {static_cast<unsigned>(form_.blocks), 128}, gpu.upload(images_), cells,
                                   form_.kind, descriptor, mistake);
    if (!fault.empty()) return fault;
    EXPECT_EQ(gpu.report().counters.tensor_flops, 2 * form_.rows * 64 * form_.depth);
    const std::vector<uint32_t> result = cells.read();
    for (int i = 0; i < form_.rows * 64; ++i) {
      if (result[cell_of(i / 64, i % 64)] != encoded_sum(product.values[i] + 1))
        return fmt::format("element {} is wrong", i);
    }
    return "";
  }

 private:
  static std::string compile_for(int blocks) {
    const std::string macros = fmt::format("#define BLOCKS {0}\n#define GROUP \".cta_group::{0}\"\n#line 1", blocks);
    return compile(macros + kTcgen05Source, "sm_100a");
  }

  bool is_folded() const { return form_.blocks == 2 && block_rows_ == 64; }
  uint32_t encoded_sum(float sum) const {
    return form_.type == "s8" ? static_cast<int>(sum) : std::bit_cast<uint32_t>(sum);
  }

  size_t cell_of(int m, int n) const {
    const int lane = form_.rows == 64 ? m / 16 * 32 + m % 16 : m % block_rows_ + (is_folded() ? n / 32 * 64 : 0);
    return (m / block_rows_ * 128 + lane) * 128 + (is_folded() ? n % 32 : n);
  }

  void place_operands(const std::vector<uint8_t>& a, const std::vector<uint8_t>& b) {
    const auto place = [&](const std::vector<uint8_t>& bytes, size_t start) {
      const size_t rows = bytes.size() / 32 / form_.blocks;
      for (size_t i = 0; i < bytes.size(); ++i) {
        const size_t row = i / 32 % rows;
        images_[i / 32 / rows * 8192 + start + row / 8 * 256 + row % 8 * 16 + i / 16 % 2 * 128 + i % 16] = bytes[i];
      }
    };
    if (form_.kind != 7) place(a, 0);
    place(b, 4096);
    for (int m = 0; m < form_.rows; ++m) {
      for (int n = 0; n < 64; ++n) cells_[cell_of(m, n)] = encoded_sum(1);
      for (int half = 0; form_.kind == 7 && half < (is_folded() ? 2 : 1); ++half)
        std::memcpy(&cells_[cell_of(m, half * 32) + 64], &a[size_t{32} * m], 32);
    }
  }

  // They take the last bytes of their cells.
  Matrix place_scales(bool of_a) {
    Matrix scales = Matrix::random_scales(of_a ? form_.rows : 64, form_.scales, of_a ? 3 : 4);
    const std::vector<uint8_t> bytes = scales.encoded(form_.scales == 4 ? "e4m3" : "ue8m0");
    for (int lane = 0; lane < 128 * form_.blocks; ++lane) {
      for (int column = 0; column < (of_a ? 4 : 2); ++column) {
        const size_t row = (of_a ? lane / 128 * 128 : 0) + column * 32 + lane % 32;
        auto* cell = reinterpret_cast<uint8_t*>(&cells_[lane * 128 + (of_a ? 96 : 104) + column]);
        std::memcpy(cell + 4 - form_.scales, &bytes[row * form_.scales], form_.scales);
      }
    }
    return scales;
  }

  Tcgen05Form form_;
  int block_rows_;
  std::vector<uint8_t> images_ = std::vector<uint8_t>(size_t{2} * 8192);
  std::vector<uint32_t> cells_ = std::vector<uint32_t>(size_t{2} * 128 * 128);
};

constexpr uint32_t operand_types(uint32_t code) { return code << 7 | code << 10; }
constexpr uint32_t first_scales(uint32_t byte) { return byte << 4 | byte << 29; }

TEST(Tcgen05, MultipliesEachKindInOneBlockAndInTwo) {
  const Tcgen05Form forms[] = {{0, "f16", 1 << 4, 16},
                               {0, "bf16", 1 << 4 | operand_types(1), 16},
                               {1, "f32", 1 << 4 | operand_types(2), 8},
                               {2, "e5m2", 1 << 4 | operand_types(1), 32},
                               {3, "s8", 2 << 4 | operand_types(1), 32},
                               {4, "e4m3", 1 << 23 | first_scales(3), 32, 1},
                               {5, "e2m1", 1 << 23 | first_scales(2) | operand_types(1), 64, 2},
                               {6, "e2m1", operand_types(1), 64, 4},
                               {7},
                               {8}};
  for (Tcgen05Form form : forms) {
    for (const auto& [rows, blocks] : {std::pair(128, 1), {256, 2}, {64, 1}, {128, 2}}) {
      if (rows / blocks == 64 && (form.scales != 0 || form.kind == 8)) continue;
      form.rows = rows;
      form.blocks = blocks;
      EXPECT_EQ(Tcgen05Product(form).run(), "") << form.kind << " " << form.type << " " << rows << " " << blocks;
    }
  }
}

TEST(Tcgen05, PlantedFaultsAreCaughtUnderEachSchedule) {
  for (const int blocks : {1, 2}) {
    for (const uint64_t seed : {1, 2, 3}) {
      const auto run = [&](Mistake mistake) {
        return Tcgen05Product({.rows = 128 * blocks, .blocks = blocks}).run(mistake, seed);
      };
      // The load may come first, too.
      EXPECT_THAT(run(kSkipsCommit), AllOf(HasSubstr("missing wait"), HasSubstr("tcgen05.ld of thread 96"),
                                           HasSubstr("tcgen05.mma of thread 0")));
      EXPECT_THAT(run(kWrongLanes), HasSubstr("reaches only the lanes"));
      EXPECT_THAT(run(kSkipsStore), AllOf(HasSubstr("uninitialized tensor memory"), HasSubstr("tcgen05.mma")));
      EXPECT_THAT(Tcgen05Product({.kind = 8}).run(kSkipsChunk, seed),
                  AllOf(HasSubstr("uninitialized tensor memory"), HasSubstr("tcgen05.cp filled")));
      EXPECT_THAT(run(kLeaks),
                  AllOf(HasSubstr("leaked tensor memory"), HasSubstr(line_with(kTcgen05Source, "// alloc"))));
      EXPECT_THAT(run(kSkipsStoreWait), HasSubstr("tcgen05.wait::st"));
      EXPECT_THAT(run(kSkipsLoadWait), HasSubstr("tcgen05.wait::ld"));
      EXPECT_THAT(run(kSkipsFence), HasSubstr("missing proxy fence"));
      EXPECT_THAT(run(kOverwritesOperand), HasSubstr("may still be reading"));
      EXPECT_THAT(run(kOverruns), HasSubstr("not allocated"));
    }
  }
}

TEST(Tcgen05, RefusesDescriptorsThatTheManualDoes) {
  EXPECT_THAT(Tcgen05Product({.bits = 2 << 4}).run(), HasSubstr("accumulator's type"));
  EXPECT_THAT(Tcgen05Product({.rows = 32}).run(), HasSubstr("M must be"));
  EXPECT_THAT(Tcgen05Product({5, "e2m1", 1 << 23 | first_scales(1) | operand_types(1), 64, 2}).run(),
              HasSubstr("scales must start"));
  EXPECT_THAT(Tcgen05Product({1, "f32", 1 << 4 | 1 << 15 | operand_types(2), 8}).run(), HasSubstr("atoms of 32 bytes"));
}

TEST(Tcgen05, AllocatesByTheManualsRules) {
  const auto run = [](const std::string& steps, const std::string& arch = "sm_103a") {
    Gpu gpu(ptx_kernel(".shared .b32 base;" + steps, arch), {.arch = arch});
    return gpu.launch("k", {}, 0ULL);
  };
  const auto allocate = [](int columns) {
    return fmt::format("tcgen05.alloc.cta_group::1.sync.aligned.b32 [base], {};", columns);
  };
  const std::string free =
      "ld.shared.b32 %r1, [base]; bar.warp.sync -1; tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r1, 512;";
  EXPECT_EQ(run(allocate(512) + free + allocate(512) + free), "");
  EXPECT_THAT(run(allocate(48)), HasSubstr("power of two"));
  EXPECT_THAT(run(allocate(32) + allocate(64)), HasSubstr("never more"));
  EXPECT_THAT(run(allocate(512) + allocate(32)), HasSubstr("deadlock"));
  EXPECT_THAT(run(allocate(256) + free), HasSubstr("no allocation"));
  EXPECT_THAT(run("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" + allocate(32)), HasSubstr("after"));
  EXPECT_THAT([&] { run(allocate(32), "sm_120a"); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("no tensor memory")));
}

// Each lane has the four registers of A, two of B, and those of the scales.
TEST(ScaledMma, TakesItsScalesFromTheSelectedLanesAndBytes) {
  struct Form {
    std::string modifiers;
    std::string type;
    int depth;
    int scales;
  };
  for (const auto& [modifiers, type, depth, scales] :
       {Form{"k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0", "e4m3", 32, 1},
        Form{"k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", "e2m1", 64, 2},
        Form{"k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", "e2m1", 64, 4}}) {
    const std::array operands{Matrix::random(16, depth, 1), Matrix::random(8, depth, 2)};
    const std::array factors{Matrix::random_scales(16, scales, 3), Matrix::random_scales(8, scales, 4)};
    std::vector<uint8_t> registers(size_t{32} * 32, 0xff);
    for (int side = 0; side < 2; ++side) {
      const std::vector<uint8_t> bytes = operands[side].encoded(type);
      for (size_t i = 0; i < bytes.size(); ++i) {
        const size_t word = side == 0 ? i / 16 % 2 * 2 + i / 256 : 4 + i / 16 % 2;
        registers[(i / 32 % 8 * 4 + i / 4 % 4) * 32 + word * 4 + i % 4] = bytes[i];
      }
      const std::vector<uint8_t> codes = factors[side].encoded(scales == 4 ? "e4m3" : "ue8m0");
      for (size_t i = 0; i < codes.size(); ++i) {
        const size_t row = i / scales;
        registers[(row % 8 * 4 + (side == 0 ? 2 + row / 8 : 3)) * 32 + 28 + 4 * side - scales + i % scales] = codes[i];
      }
    }
    Gpu gpu(ptx_kernel(fmt::format(R"(mad.wide.u32 %rd1, %r0, 32, %rd0;
        ld.v4.b32 {{%r1, %r2, %r3, %r4}}, [%rd1]; ld.v4.b32 {{%r5, %r6, %r7, %r8}}, [%rd1 + 16]; mov.b32 %r9, 0;
        mma.sync.aligned.m16n8{0} {{%r1, %r2, %r3, %r4}}, {{%r1, %r2, %r3, %r4}}, {{%r5, %r6}}, {{%r9, %r9, %r9, %r9}},
            %r7, {{{1}, 1}}, %r8, {{{1}, 3}};
        st.v4.b32 [%rd1], {{%r1, %r2, %r3, %r4}};)",
                                   modifiers, 4 - scales),
                       "sm_121a"),
            {.arch = "sm_121a"});
    const auto data = gpu.upload(registers);
    ASSERT_EQ(gpu.launch("k", {}, data), "");
    const std::vector<float> result = Buffer<float>{data.pointer, 256}.read();
    const Matrix expected = operands[0].scaled(factors[0]) * operands[1].scaled(factors[1]).transposed();
    for (int i = 0; i < 128; ++i)
      ASSERT_EQ(result[(i % 64 / 2) * 8 + i / 64 * 2 + i % 2], expected.values[i]) << modifiers;
    EXPECT_EQ(gpu.report().counters.tensor_flops, 2 * 16 * 8 * depth);
  }
}

TEST(TensorMaps, LoadNibblesPackedOrPadded) {
  const std::string ptx = compile(kDeviceHelpers + R"(
extern "C" __global__ void k(const __grid_constant__ Map map, unsigned char* out, int spread) {
  __shared__ alignas(128) unsigned char box[256];
  __shared__ unsigned long long full;
  init(&full, 1);
  expect(&full, 128);
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {128, 1}], [%2];"
      :: "r"(shared(box)), "l"(&map), "r"(shared(&full)));
  wait(&full, 0);
  for (int i = 0; i < 128; ++i) out[i] = box[i / 8 * 8 * spread + i % 8];
})",
                                  "sm_120a");
  const std::vector<uint8_t> x = Matrix::random(3, 256, 1).encoded("e2m1");
  std::vector<uint8_t> expected(x.begin() + 192, x.begin() + 256);
  expected.insert(expected.end(), x.begin() + 320, x.end());
  for (const int spread : {1, 2}) {
    Gpu gpu(ptx, {.arch = "sm_120a"});
    const auto out = gpu.allocate<uint8_t>(128);
    const auto type = spread == 1 ? CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B : CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B;
    ASSERT_EQ(gpu.launch("k", {1, 1}, make_tensor_map(gpu.upload(x).pointer, type, {256, 3}, {128, 2}, 0), out, spread),
              "");
    EXPECT_EQ(out.read(), expected);
  }
}

TEST(TensorMaps, OfSmallTensorsWithGapsNeedTheWorkaroundOnBlackwell) {
  const std::string ptx = compile(kDeviceHelpers + R"(
extern "C" __global__ void k(const __grid_constant__ Map map) {
  __shared__ alignas(128) char box[64];
  __shared__ unsigned long long full;
  init(&full, 1);
  expect(&full, 64);
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];"
      :: "r"(shared(box)), "l"(&map), "r"(shared(&full)));
  wait(&full, 0);
})",
                                  "sm_90");
  const auto run = [&](const char* arch, long long rows, bool works_around) {
    Gpu gpu(ptx, {.arch = arch});
    const tilepp_maps::Tensor tensor{
        reinterpret_cast<void*>(gpu.allocate<char>(64 * rows).pointer), 1, 2, {rows, 32}, {64, 1}, {2, 32}, 0, 'u'};
    static CUtensorMap from_driver;
    const auto encode = [](CUtensorMap* map, auto... rest) {
      const CUresult result = driver().tensor_map_encode_tiled(map, rest...);
      from_driver = *map;
      return result;
    };
    CUtensorMap map;
    EXPECT_EQ(tilepp_maps::encode(encode, tensor, map), CUDA_SUCCESS);
    return gpu.launch("k", {1, 1}, works_around ? map : from_driver);
  };
  EXPECT_THAT(run("sm_100a", 2047, false), HasSubstr("clear bit 21"));
  EXPECT_EQ(run("sm_100a", 2047, true), "");
  EXPECT_EQ(run("sm_120a", 2049, true), "");
  EXPECT_EQ(run("sm_90a", 2047, false), "");
}

TEST(ScaledMma, RefusesAScaleWithASign) {
  Gpu gpu(ptx_kernel(R"(mov.b32 %r1, 0; mov.b32 %r2, 0x38b83838;
      mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3
          {%r4, %r5, %r6, %r7}, {%r1, %r1, %r1, %r1}, {%r1, %r1}, {%r1, %r1, %r1, %r1}, %r1, {0, 0}, %r2, {0, 0};)",
                     "sm_120a"),
          {.arch = "sm_120a"});
  EXPECT_THAT(gpu.launch("k", {}, 0ULL), HasSubstr("top bit"));
}

}  // namespace
}  // namespace tilepp::sim
