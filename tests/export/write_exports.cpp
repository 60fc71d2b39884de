// Writes the exports that the tests link together into the directory that it is given.

#include <tilepp/tilepp.h>

#include "codegen/launcher.h"
#include "compile/pipeline.h"
#include "samples/gemm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "tests/export/library_programs.h"

using namespace tilepp;

namespace {

/// A running sum by doubling: host loops, a temporary, and a requirement.
Program doubling() {
  Builder T("doubling");
  auto n = T.dynamic("n");
  auto y = T.inout("y", {n}, i32);
  auto spare = T.scalar("spare", i64);
  auto previous = T.alloc_global({n}, i32, "previous");
  T.alloc_global({spare}, u8, "spare room");
  T.require(n != 13, "13 is \"unlucky\" */ 100%s \\");
  for (auto round : T.Serial(64)) {
    T.If(round >= T.ceil_log2(n), [&] { T.Break(); });
    for (auto i : T.Kernel(n, {.threads = 32})) previous(i) = y(i);
    for (auto i : T.Kernel(n, {.threads = 32})) y(i) += previous(i - (Expr(index_t{1}) << round));
  }
  return T.finish();
}

/// Names that C and CUDA reserve, strides, and scalars of every kind.
Program awkward() {
  Builder T("exp");
  auto rows = T.dynamic("int64_t");
  auto x = T.input("class", {rows, 2}, f32, {.strided = true});
  auto y = T.output("stream\n*/", {rows, 2}, f32);
  auto half = T.scalar("threadIdx", f16);
  auto flag = T.scalar("class", boolean);
  auto divisor = T.scalar("größe", i32);
  auto twice = T.let(half + half, "twice");
  auto quotient = T.let(12 / divisor, "stream");
  for (auto row : T.Kernel(rows, {.threads = 32}))
    for (auto i : T.Parallel(2)) y(row, i) = x(row, i) + T.if_then_else(flag, T.cast(twice, f32), 0.0f) + quotient;
  return T.finish();
}

Program large_tile() {
  Builder T("large_tile");
  auto x = T.inout("x", {16384}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 1024})) {
    auto tile = T.alloc_shared({16384}, f32);
    T.copy(x, tile);
    for (auto i : T.Parallel(16384)) x(i) = tile(16383 - i);
  }
  return T.finish();
}

/// Two sources that use the same names.
Program hand_written(const char* name) {
  Builder T(name);
  auto y = T.inout("y", {4}, f32);
  auto count = T.scalar("count", i64);
  for (const char* factor : {"2", "5"})
    T.call_kernel(std::string("#include <cuda_fp16.h>\n#define count_of(n) n\n#define FACTOR ") + factor + R"(
extern "C" __global__ void scale(float* values, int count) {
  if (threadIdx.x < count_of(count)) values[threadIdx.x] *= __half2float(__float2half(FACTOR));
})",
                  "scale", {1}, {32}, y(slice(1, 3)), count);
  return T.finish();
}

/// Each version launches a tenth as many blocks as its architecture's number, so that a test can tell which ran.
Export versioned() {
  Builder T("count_blocks");
  auto count = T.inout("count", {1}, i32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 32})) T.atomic_add(count(0), 1);
  codegen::ExportedProgram program{"count_blocks", compile::lower_program(T.finish(), target_named("sm_80")), {{}}};
  const std::vector<const Target*> targets = {&target_named("sm_80"), &target_named("sm_90a")};
  for (const Target* target : targets) {
    ir::DeviceKernel kernel = compile::lower_variant(program.host.kernels[0], 0, *target);
    kernel.grid[0] = ir::constant(target->version / 10);
    program.versions[0].push_back({{target}, {{"general", 0, kernel}}});
  }
  const codegen::LauncherFiles files =
      codegen::print_launcher_files({program}, {"versioned_last_error", "versioned_set_allocator"}, {targets});
  return {"versioned", files.header, files.source};
}

/// The operations that use the whole device, with their temporaries. Static rows leave few kernels to compile.
Program whole_device() {
  Builder T("whole_device");
  auto x = T.inout("x", {9000}, i16);
  auto order = T.output("order", {9000}, i32);
  auto sums = T.output("sums", {9000}, i64);
  auto best = T.output("best", {3}, i16);
  auto where = T.output("where", {3}, i32);
  T.topk(x, best, where);
  T.sort(x, x, order);
  T.cumsum(x, sums);
  return T.finish();
}

/// c = a * b for each of a batch, with zeros in the rows past its length. Only single elements of `lengths` are read.
Program ragged_gemm() {
  Builder T("ragged_gemm");
  auto batch = T.dynamic("batch");
  auto a = T.input("a", {batch, 64, 64}, f16, {.strided = true});
  auto b = T.input("b", {64, 64}, f16);
  auto lengths = T.input("lengths", {batch}, i32);
  auto c = T.output("c", {batch, 64, 64}, f16);
  for (auto item : T.Kernel(batch, {.threads = 128})) {
    auto a_tile = T.alloc_shared({64, 32}, f16);
    auto b_tile = T.alloc_shared({32, 64}, f16);
    auto sums = T.alloc_fragment({64, 64}, f32);
    auto length = T.let(lengths(item), "length");
    T.clear(sums);
    for (auto step : T.Pipelined(2, {.num_stages = 2})) {
      T.copy(a(item, all, slice(step * 32, 32)), a_tile);
      T.copy(b(step * 32, 0), b_tile);
      T.gemm(a_tile, b_tile, sums);
    }
    for (auto [i, j] : T.Parallel(64, 64)) sums(i, j) = T.if_then_else(i < length, sums(i, j), 0.0f);
    T.copy(sums, c(item, all, all));
  }
  return T.finish();
}

/// Halves the first `count` elements until the last of them is below 1, unless it is told to `skip` that.
Program halve_until_small() {
  Builder T("halve_until_small");
  auto x = T.inout("x", {4}, f16, {.strides = {T.dynamic("step")}});
  auto count = T.read(T.input("count", {}, i8)());
  auto skip = T.input("skip", {1}, boolean);
  T.While([&] { return !T.read(skip(0)); },
          [&] {
            T.If(T.read(x(count - 1)) < 1, [&] { T.Break(); });
            for (auto i : T.Kernel(count, {.threads = 32})) {
              T.require(!T.isinf(x(i)), "infinity stays infinite");
              x(i) *= 0.5;
            }
          });
  return T.finish();
}

/// Its one tile is long, so it is split along K.
Program host_gemm() {
  Builder T("host_gemm");
  auto a = T.input("a", {64, 4096}, f16);
  auto b = T.input("b", {4096, 64}, f16);
  T.gemm(a, b, T.output("c", {64, 64}, f16), {.clear_accum = true});
  return T.finish();
}

Program paired_on_tcgen05() {
  Builder T("paired_on_tcgen05");
  auto a = T.input("a", {1024, 64}, f16);
  auto b = T.input("b", {64, 128}, f16);
  auto c = T.output("c", {1024, 128}, f16);
  const samples::Tiling tile = {128, 128, 32, 2, {.persistent = true, .cluster = 2}};
  for (auto block : T.Kernel(8, tile.kernel))
    T.copy(samples::product_tile(T, a, b, block * 128, 0, tile), c(block * 128, 0));
  return T.finish();
}

Program increment(const char* name) {
  Builder T(name);
  auto x = T.input("x", {1}, i32);
  auto y = T.output("y", {1}, i32);
  for (auto i : T.Kernel(1, {.threads = 32})) y(i) = x(i);
  for (auto i : T.Kernel(1, {.threads = 32})) y(i) += 1;
  return T.finish();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::vector<std::string> archs = {"sm_80", "sm_90a"};
  export_programs({samples::row_cumsum(128), doubling(), whole_device(), hand_written("scale")},
                  {.name = "first", .archs = archs})
      .write(argv[1]);
  export_programs({awkward(), large_tile(), hand_written("scale_too"), halve_until_small()},
                  {.name = "second", .archs = archs})
      .write(argv[1]);
  export_programs({test::total(), test::recurrence(), test::segment_sums(), test::odd_ones(), test::by_segments(),
                   test::group_by(), test::requantize()},
                  {.name = "library", .archs = {"sm_90a"}})
      .write(argv[1]);
  versioned().write(argv[1]);
  export_programs(
      {ragged_gemm(), increment("increment"), increment("increment_early").with(DependentLaunch::across_calls)},
      {.name = "hopper", .archs = {"sm_90a"}})
      .write(argv[1]);
  export_programs({host_gemm(), paired_on_tcgen05()}, {.name = "blackwell", .archs = {"sm_100a"}}).write(argv[1]);
  const samples::Tiling tiling = {64, 64, 32, 2, {.persistent = true, .cluster = 2}};
  export_programs({samples::gemm(f16, tiling), samples::gemm(f16, {64, 64, 32, 2, {.persistent = true}})},
                  {.name = "matrix", .archs = archs, .functions = {"paired_gemm", "lone_gemm"}})
      .write(argv[1]);
}
