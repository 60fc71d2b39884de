// What needs no device: the disk cache, emit and the dumps.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/nvrtc.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

namespace fs = std::filesystem;
using runtime::DiskCache;

class InFolder : public testing::Test {
 protected:
  ~InFolder() override { fs::remove_all(folder_); }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_), fs::directory_iterator()}; }

  const std::string folder_ = testing::TempDir() + "tilepp-runtime-" + std::to_string(getpid());
};
using Cache = InFolder;
using Dump = InFolder;

TEST_F(Cache, IsKeyedOnSourceAndOptionsAndSparesTheCompiler) {
  const DiskCache cache(folder_);
  const std::string source = "extern \"C\" __global__ void k(int* p) { *p = 1; }";
  const runtime::Binary first = runtime::compile_cuda({source, "sm_80"}, cache);
  const fs::path entry = files().at(0);
  const fs::file_time_type long_ago = fs::last_write_time(entry) - std::chrono::hours(1);
  fs::last_write_time(entry, long_ago);
  const runtime::Binary again = runtime::compile_cuda({source, "sm_80"}, cache);
  EXPECT_EQ(fs::last_write_time(entry), long_ago);
  EXPECT_EQ(again.cubin, first.cubin);
  EXPECT_GT(again.resources_of("k").registers, 0);
  EXPECT_THAT(runtime::compile_cuda({source, "sm_86"}, cache).ptx, HasSubstr(".target sm_86"));
  runtime::compile_cuda({source + " ", "sm_80"}, cache);
  EXPECT_EQ(files().size(), 3);
}

TEST_F(Cache, NeverHidesAChangeToTheUsersHeader) {
  const DiskCache cache(folder_);
  const std::string header = folder_ + "/amount.h";
  const std::string kernel = "\n__global__ void k(int* p) { *p = AMOUNT; }";
  fs::create_directory(folder_);
  for (const std::string& include :
       {"#include \"" + header + '"', "# include <" + header + '>', "#define HEADER <" + header + ">\n#include HEADER"})
    for (const char* amount : {"12345", "54321"}) {
      std::ofstream(header) << "#define AMOUNT " << amount << "\n";
      EXPECT_THAT(runtime::compile_cuda({include + kernel, "sm_80", "k"}, cache).ptx, HasSubstr(amount)) << include;
    }
  EXPECT_EQ(files().size(), 1);
  runtime::compile_cuda({"#include <vector_types.h>\n#define AMOUNT 1" + kernel, "sm_80", "k"}, cache);
  EXPECT_EQ(files().size(), 2);
}

TEST_F(Cache, IgnoresAndReplacesADamagedEntry) {
  const DiskCache cache(folder_);
  const DiskCache::Fields value = {std::string("a\0b", 3), "", std::string(100, 'x')};
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& path) { fs::resize_file(path, 0); },
      [](const fs::path& path) { fs::resize_file(path, fs::file_size(path) - 1); },
      [](const fs::path& path) { std::fstream(path).seekp(90).put('y'); },
  };
  for (const auto& damage : damages) {
    cache.store({"key"}, value);
    EXPECT_EQ(cache.load({"key"}), value);
    damage(files().at(0));
    EXPECT_EQ(cache.load({"key"}), std::nullopt);
  }
  cache.store({"key"}, value);
  EXPECT_EQ(cache.load({"k", "ey"}), std::nullopt);
}

TEST_F(Cache, ShowsOnlyWholeEntriesWhileOthersWrite) {
  const DiskCache cache(folder_);
  const auto work = [&](char fill) {
    for (int round = 0; round < 50; ++round) {
      cache.store({"key"}, {std::string(100000, fill)});
      const auto found = cache.load({"key"});
      ASSERT_TRUE(found);
      EXPECT_TRUE(found->at(0) == std::string(100000, found->at(0)[0]));
    }
  };
  std::thread other(work, 'a');
  work('b');
  other.join();
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Cache, ThatCannotBeWrittenIsNoError) {
  std::ofstream(folder_) << "a file, where a directory should be";
  const ScopedVariable directory("TILEPP_CACHE_DIR", folder_ + "/cache");
  EXPECT_THAT(emit(add_amount(), {.format = EmitFormat::ptx}), HasSubstr(".entry"));
}

TEST_F(Dump, WritesEachPassWhenAsked) {
  emit(add_amount());
  EXPECT_FALSE(fs::exists(folder_));
  const ScopedVariable directory("TILEPP_DUMP", folder_);
  emit(add_amount(), {.format = EmitFormat::ptx});
  EXPECT_GT(files().size(), 5);
  EXPECT_THAT(files(), testing::Contains(testing::Property(&fs::path::extension, ".cu")));
}

TEST(Emit, GivesEachLevelForAnyArchitecture) {
  const Program program = reverse_through_temporary();
  EXPECT_EQ(emit(program, {.format = EmitFormat::ir}), program.str());
  EXPECT_THAT(emit(program, {.format = EmitFormat::lowered}), HasSubstr("staged"));
  EXPECT_THAT(emit(program), HasSubstr("__global__"));
  EXPECT_NE(emit(program), emit(program, {.general = true}));
  EXPECT_THAT(emit(program, {.format = EmitFormat::ptx, .arch = "sm_120a"}), HasSubstr(".target sm_120a"));
  EXPECT_THAT(emit(program, {.format = EmitFormat::cubin, .arch = "sm_120a"}), testing::StartsWith("\177ELF"));
  expect_error([&] { emit(program, {.arch = "sm_1"}); }, {"sm_1"}, 0);
}

}  // namespace
}  // namespace tilepp::test
