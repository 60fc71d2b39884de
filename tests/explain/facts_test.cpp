// What an explanation says, against what the kernel does when it runs.

#include <numeric>

#include "samples/gemm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "samples/transpose/kernel.h"
#include "tests/explain/support.h"

namespace tilepp::explained {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

const Line& line_with(const Kernel& kernel, std::string_view text) {
  for (const SourceFile& file : kernel.files)
    for (const Line& line : file.lines)
      if (line.text.find(text) != std::string::npos) return line;
  throw std::runtime_error("no line has " + std::string(text));
}

template <class Thing>
const Thing& named(const std::vector<Thing>& things, const std::string& name) {
  return things.at(std::ranges::find(things, name, &Thing::name) - things.begin());
}

auto has_instruction(const std::string& start, int bytes = 0) {
  return Field(&Line::instructions,
               Contains(AllOf(Field(&Instruction::spelling, StartsWith(start)), Field(&Instruction::bytes, bytes))));
}

Tensor ones(const Device& device, const Shape& shape, DType dtype = f32) {
  return device.upload(std::vector<float>(std::reduce(shape.begin(), shape.end(), 1, std::multiplies()), 1), shape,
                       dtype);
}

TEST(Lines, HaveTheirInstructionsAndCounters) {
  const Device device = simulator();
  const Tensor x = ones(device, {3, 1024});
  const Tensor y = ones(device, {3, 1024});
  const Module cumsum = device.compile(samples::row_cumsum(1024));

  const Explanation explanation = explain(cumsum, {x, y}, options_for());
  const Kernel& kernel = explanation.kernels.at(0);
  EXPECT_EQ(kernel.spill_bytes, 0);
  EXPECT_THAT(y.download<float>(), testing::Each(1));

  const Line& load = line_with(kernel, "T.copy(x(");
  const Line& scan = line_with(kernel, "T.cumsum(");
  const Line& store = line_with(kernel, "y(row, all)");
  EXPECT_THAT(load, has_instruction("ld.global", 16));
  EXPECT_THAT(scan, has_instruction("shfl.sync.up"));
  EXPECT_THAT(store, has_instruction("st.global", 16));
  EXPECT_THAT(load.accesses, Contains(AllOf(Field(&Access::buffer, "x"), Field(&Access::widths, ElementsAre(4)))));
  EXPECT_EQ(load.counters->global_read_bytes, 3 * 1024 * 4);
  EXPECT_EQ(store.counters->global_write_bytes, 3 * 1024 * 4);
  // Each of the 4 warps of the 3 blocks runs each shuffle once.
  int shuffles = 0;
  for (const Instruction& one : scan.instructions) shuffles += one.kind == Instruction::Kind::warp ? one.count : 0;
  EXPECT_EQ(scan.counters->shuffles, 3 * 4 * shuffles);

  std::vector<LaunchReport> report;
  cumsum.launch({x, y}, {.report = &report});
  LineReport sum;
  for (const Line& line : kernel.files.at(0).lines) {
    EXPECT_TRUE(!line.counters || !line.instructions.empty()) << line.text;
    sum.warp_instructions += line.counters.value_or(LineReport()).warp_instructions;
    sum.barriers += line.counters.value_or(LineReport()).barriers;
  }
  EXPECT_EQ(sum.warp_instructions, report.at(0).warp_instructions);
  EXPECT_EQ(sum.barriers, report.at(0).barriers);
  EXPECT_EQ(kernel.registers, report.at(0).registers);
  EXPECT_EQ(kernel.shared_bytes, report.at(0).shared_bytes);
}

TEST(Variants, FollowTheArguments) {
  const Device device = Device::open({.kind = DeviceKind::reference, .arch = "sm_80"});
  const Module cumsum = device.compile(samples::row_cumsum(1024));
  const Tensor x = ones(device, {1025}).view({1, 1024}, {}, 1);
  const Explanation explanation = explain(cumsum, {x, device.empty({1, 1024}, f32)}, options_for());
  EXPECT_EQ(explanation.arch, "sm_80");
  EXPECT_THAT(explanation.text(), HasSubstr("do not meet: 'x' is aligned to 16 bytes\n"));
  EXPECT_THAT(line_with(explanation.kernels.at(0), "T.copy(x("), Not(has_instruction("ld.global", 16)));
  EXPECT_THAT(line_with(explanation.kernels.at(0), "y(row, all)"), has_instruction("st.global", 16));

  EXPECT_THAT(explain(cumsum, {.general = true}).text(), HasSubstr("general: for any arguments"));
  EXPECT_THAT([&] { explain(cumsum, {x}); }, testing::ThrowsMessage<Error>(HasSubstr("takes 2 arguments")));
  EXPECT_THAT([&] { explain(samples::transpose(), {.report = &explanation.kernels[0].launches}); },
              testing::ThrowsMessage<Error>(HasSubstr("not from the program 'transpose'")));
}

TEST(Lines, NameTheTensorCoresAndTheCopyEngines) {
  const Program program = samples::gemm(f16, {64, 64, 32, 2, {.threads = 128}});
  const Kernel hopper = explain(program, options_for("sm_90a")).kernels.at(0);
  EXPECT_THAT(line_with(hopper, "T.gemm("), has_instruction("wgmma.mma_async.sync.aligned.m64n64k16"));
  EXPECT_THAT(line_with(hopper, "T.copy(b(").instructions, Contains(Field(&Instruction::meaning, "TMA load")));
  EXPECT_EQ(hopper.added_threads, 32);
  EXPECT_THAT(named(hopper.tiles, "b_tile").shape, ElementsAre(2, 32, 64));

  const Kernel ampere = explain(program, options_for("sm_80")).kernels.at(0);
  EXPECT_THAT(line_with(ampere, "T.gemm("),
              AllOf(has_instruction("mma.sync.aligned.m16n8k16"), has_instruction("ldmatrix")));
  EXPECT_THAT(line_with(ampere, "T.copy(b("), has_instruction("cp.async.cg", 16));
}

TEST(Barriers, GiveTheirReasons) {
  Builder T("turns");
  const Region x = T.inout("x", {4, 64, 64}, f32);
  const Region y = T.output("y", {4, 64, 64}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1)) {
    const Region first = T.alloc_shared({64, 64}, f32, "first");
    const Region second = T.alloc_shared({64, 64}, f32, "second");
    for (auto i : T.Serial(3)) {
      T.copy(x(i, all, all), first);
      T.copy(T.transposed(first), y(i, all, all));
    }
    T.copy(x(3, all, all), second);
  }
  const Kernel kernel = explain(T.finish(), options_for()).kernels.at(0);
  const Line& fill = line_with(kernel, "T.copy(x(i");
  const Line& turn = line_with(kernel, "T.copy(T.transposed(first");
  const auto reason = [](const std::string& text) { return Contains(Field(&Barrier::reason, text)); };
  const std::string read = "the read of 'first' in line " + std::to_string(turn.where.line);
  EXPECT_THAT(turn.barriers, reason("the read of 'first' in this line waits for the write to 'first' in line " +
                                    std::to_string(fill.where.line)));
  EXPECT_THAT(fill.barriers,
              reason("the write to 'first' in this line waits for " + read + " on the loop's previous trip"));
  EXPECT_THAT(line_with(kernel, "T.copy(x(3").barriers,
              reason("the write to 'second' in this line waits for " + read + ", whose memory it reuses"));
  EXPECT_EQ(named(kernel.tiles, "first").offset, named(kernel.tiles, "second").offset);
  for (const Line& line : kernel.files.at(0).lines) {
    const auto found = std::ranges::find(line.instructions, "bar.sync", &Instruction::spelling);
    EXPECT_EQ(found == line.instructions.end() ? 0 : found->count, line.barriers.size()) << line.text;
  }
}

/// Runs the kernel's own CUDA, edited so that each element's holder adds who it is and how many it has handled before.
void check_holders(const std::string& arch, index_t rows, index_t columns,
                   const std::function<void(Builder&, const Region&)>& prepare) {
  Builder T("holders");
  const Region y = T.output("y", {rows, columns}, f32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 128, .tma = false})) {
    const Region held = T.alloc_fragment({rows, columns}, f32, "held");
    T.clear(held);
    prepare(T, held);
    for (auto [i, j] : T.Parallel(rows, columns)) held(i, j) += 12345;
    T.copy(held, y);
  }
  const Program program = T.finish();
  const Kernel kernel = explain(program, {.arch = arch}).kernels.at(0);
  std::string cuda = emit(program, {.arch = arch});
  const size_t constant = cuda.find("12345");
  cuda.replace(constant, cuda.find('f', constant) + 1 - constant, "float(threadIdx.x * 1000 + turn++)");
  cuda.insert(cuda.find('{', cuda.find(kernel.name)) + 1, "int turn = 0;");

  Builder edited("edited");
  edited.call_kernel_with(std::string_view(cuda), kernel.name, {1}, {128}, {edited.output("y", {rows, columns}, f32)},
                          {.shared_bytes = kernel.shared_bytes});
  const Device device = simulator(arch);
  const Tensor said = device.empty({rows, columns}, f32);
  device.compile(edited.finish())(said);
  const std::vector<int> values = said.download<int>();
  const Fragment& fragment = named(kernel.fragments, "held");
  const bool is_padded = rows * columns * fragment.copies != 128 * fragment.elements_in_thread;
  for (index_t position = 0; position < rows * columns; ++position) {
    const Fragment::Holder holder = fragment.holder_of(element_at(position, fragment.shape));
    ASSERT_EQ(holder.thread, values[position] / 1000) << position;
    ASSERT_TRUE(is_padded || holder.index == values[position] % 1000) << position;
  }
  EXPECT_THROW(fragment.holder_of({rows, 0}), Error);
}

void multiply_zeros(Builder& T, const Region& sums) {
  const Region zeros = T.alloc_shared({64, 64}, f16);
  T.clear(zeros);
  T.gemm(zeros, zeros, sums);
}

TEST(Fragments, NameTheThreadsThatHoldTheirElements) {
  check_holders("sm_80", 13, 50, [](Builder&, const Region&) {});
  check_holders("sm_80", 16, 32, [](Builder& T, const Region& held) {
    T.annotate_layout(held, Blocked{.elements = {2, 1}, .lanes = {4, 8}, .warps = {1, 2}});
  });
  check_holders("sm_80", 64, 64, multiply_zeros);
  check_holders("sm_90a", 64, 64, multiply_zeros);
}

/// Fills the kernel's largest tile with its elements' positions, and then reads shared memory without the compiler.
Tile check_addresses(DType dtype, index_t columns, const std::function<void(Builder&, const Region&)>& use) {
  const index_t count = 64 * columns;
  const DType bits = integer_type(size_of(dtype), false);
  Builder T("addresses");
  const Region x = T.input("x", {64, columns}, bits);
  const Region memory = T.output("memory", {count * size_of(dtype) / 4}, u32);
  for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = 128})) {
    const Region tile = T.alloc_shared({64, columns}, dtype, "tile");
    T.copy(T.view(x, {64, columns}, dtype), tile);
    use(T, tile);
    for (auto thread : T.Threads())
      for (auto word : T.Serial(thread, count * size_of(dtype) / 4, 128))
        T.ptx("{ .reg .u32 at; mov.u32 at, tilepp_shared0; add.u32 at, at, %1; ld.shared.u32 %0, [at]; }",
              {memory(word)}, {T.cast(word * 4, u32)});
  }
  const Device device = simulator();
  const Module module = device.compile(T.finish());
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  const Tensor dump = device.empty({count * size_of(dtype) / 4}, u32);
  module(device.upload(positions, {64, columns}, bits), dump);
  const std::vector<int> found = device.wrap(dump.data(), {count}, bits).download<int>();
  Tile tile = named(explain(module).kernels.at(0).tiles, "tile");
  for (const int position : positions) {
    const int there = found.at(tile.address_of(element_at(position, tile.shape)) / size_of(dtype));
    EXPECT_EQ(there, position);
    if (there != position) break;
  }
  return tile;
}

TEST(Tiles, GiveTheAddressesOfTheirElements) {
  const Tile hinted =
      check_addresses(f32, 24, [](Builder& T, const Region& tile) { T.annotate_layout(tile, Swizzle{2, 3, 4}); });
  EXPECT_EQ(hinted.swizzle, (Swizzle{2, 3, 4}));
  const Tile paneled = check_addresses(f16, 96, [](Builder& T, const Region& tile) {
    T.gemm(tile, tile, T.alloc_fragment({64, 64}, f32), {.transpose_b = true, .clear_accum = true});
  });
  EXPECT_EQ(paneled.panel_bytes, 64);
}

Program with_shared_bytes(index_t bytes, int threads) {
  Builder T("hog");
  const Region y = T.output("y", {1}, u8);
  for (auto block : T.Kernel(1000, {.threads = threads, .persistent = true})) {
    const Region tile = T.alloc_shared({bytes}, u8);
    tile(block) = 1;
    T.If(block == 0, [&] { y(0) = tile(0); });
  }
  return T.finish();
}

TEST(Occupancy, IsWhatAPersistentKernelIsLaunchedWith) {
  constexpr int simulated_multiprocessors = 4;
  const Device device = simulator("sm_86");
  const auto occupancy_of = [&](index_t bytes, int threads) {
    const Kernel kernel =
        explain(device.compile(with_shared_bytes(bytes, threads)), {device.empty({1}, u8)}).kernels.at(0);
    EXPECT_EQ(kernel.launches.at(0).grid[0], simulated_multiprocessors * kernel.occupancy->blocks);
    return *kernel.occupancy;
  };
  const Occupancy full = occupancy_of(40000, 32);
  EXPECT_EQ(full.blocks, 2);
  EXPECT_THAT(full.limits, ElementsAre("shared memory"));
  EXPECT_EQ(occupancy_of(full.shared_bytes_for_more, 32).blocks, 3);
  EXPECT_THAT(occupancy_of(1000, 32).limits, ElementsAre("block slots"));
  EXPECT_THAT(occupancy_of(1000, 1024).limits, ElementsAre("threads"));
}

TEST(Programs, ShowEachKindOfKernel) {
  Builder T("mixed");
  const Region y = T.inout("y", {64}, f32);
  T.fill(y, 1);
  for ([[maybe_unused]] auto trip : T.Serial(2))
    T.call_kernel(
        "__global__ void twice(float* y) {\n  __shared__ volatile float held[64];\n  held[threadIdx.x] = "
        "y[threadIdx.x];\n"
        "  y[threadIdx.x] = 2 * held[threadIdx.x];\n}",
        "twice", {1}, {64}, y);
  T.If(T.scalar("n", i32) > 0, [&] {
    for ([[maybe_unused]] auto block : T.Kernel(1)) T.clear(T.alloc_shared({1 << 16}, f32));
  });
  const Device device = simulator();
  const Module module = device.compile(T.finish());
  EXPECT_EQ(named(explain(module).kernels, "twice").shared_bytes, 256);

  const Explanation explanation = explain(module, {device.empty({64}, f32), 0}, options_for());
  ASSERT_EQ(explanation.kernels.size(), 3);
  EXPECT_EQ(explanation.kernels[0].operation, "fill");
  EXPECT_EQ(line_with(explanation.kernels[0], "T.fill(").counters->global_write_bytes, 256);
  EXPECT_EQ(explanation.kernels[1].shared_bytes, 256);
  EXPECT_EQ(line_with(explanation.kernels[1], "y[threadIdx.x] = 2").counters->global_write_bytes, 2 * 256);
  EXPECT_THAT(explanation.kernels[2].launches, IsEmpty());
  EXPECT_THAT(explanation.kernels[2].conditions, ElementsAre(AllOf(HasSubstr("n"), HasSubstr("0"))));
  EXPECT_THAT(explanation.kernels[2].error, HasSubstr("262144 bytes of shared memory"));
  for (const std::string& shown : {explanation.text(), explanation.html()})
    EXPECT_THAT(shown, AllOf(HasSubstr("device-wide fill"), HasSubstr("in 2 launches"), HasSubstr("does not compile")));

  EXPECT_THAT(explain(Builder("idle").finish()).text(), HasSubstr("launches no kernel"));
}

TEST(Programs, SummarizeADeviceWideOperationUntilItRuns) {
  Builder T("scan");
  T.cumsum(T.inout("x", {100'000}, f32));
  const Device device = simulator();
  const Module module = device.compile(T.finish());
  EXPECT_THAT(explain(module).text(), AllOf(HasSubstr(" kernels: the device-wide scan"), Not(HasSubstr("shfl"))));
  const Explanation explanation = explain(module, {ones(device, {100'000})});
  EXPECT_THAT(explanation.text(), AllOf(HasSubstr("part of the device-wide scan"), HasSubstr("shfl")));
  EXPECT_THAT(explanation.kernels, testing::Each(Field(&Kernel::launches, Not(IsEmpty()))));
}

TEST(Explanation, FollowsALoopThatReads) {
  Builder T("halve");
  auto x = T.inout("x", {1}, f32);
  T.While([&] { return T.read(x(0)) > 0.2; },
          [&] {
            for (auto i : T.Kernel(1, {.threads = 32})) x(i) *= 0.5;
          });
  const Program program = T.finish();
  EXPECT_THAT(emit(program, {.format = EmitFormat::lowered}), HasSubstr("= read(x"));
  EXPECT_EQ(explain(program, options_for()).kernels.size(), 1);
  const Device device = simulator();
  const Explanation counted = explain(device.compile(program), {ones(device, {1})}, options_for());
  EXPECT_EQ(counted.kernels.at(0).launches.size(), 3);
}

}  // namespace
}  // namespace tilepp::explained
