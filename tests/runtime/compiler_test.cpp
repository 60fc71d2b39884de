// What needs no device: the disk cache, emit and the dumps.

#include <dlfcn.h>
#include <nvrtc.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "compile/nvrtc.h"
#include "tests/runtime/support.h"

namespace tilepp::test {
namespace {

namespace fs = std::filesystem;
using compile::DiskCache;

class InFolder : public testing::Test {
 protected:
  ~InFolder() override { fs::remove_all(folder_); }
  /// All but the cache's tally.
  std::vector<fs::path> files() const {
    std::vector<fs::path> found(fs::directory_iterator{folder_}, fs::directory_iterator{});
    std::erase(found, folder_ + "/tilepp-usage");
    return found;
  }
  void age_files() const {
    for (const fs::path& file : files()) fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  }

  const std::string folder_ = testing::TempDir() + "tilepp-runtime-" + std::to_string(getpid());
};
using Cache = InFolder;
using Dump = InFolder;

TEST_F(Cache, IsKeyedOnSourceAndOptionsAndSparesTheCompiler) {
  const DiskCache cache(folder_);
  const std::string source = "extern \"C\" __global__ void k(int* p) { *p = 1; }";
  const compile::Binary first = compile::compile_cuda({source, "sm_80"}, cache);
  const auto inode = [&] {
    struct stat status{};
    stat(files().at(0).c_str(), &status);
    return status.st_ino;
  };
  const ino_t written = inode();
  const compile::Binary again = compile::compile_cuda({source, "sm_80"}, cache);
  EXPECT_EQ(inode(), written);
  EXPECT_EQ(again.cubin, first.cubin);
  EXPECT_GT(again.resources_of("k").registers, 0);
  EXPECT_THAT(compile::compile_cuda({source, "sm_86"}, cache).ptx, HasSubstr(".target sm_86"));
  compile::compile_cuda({source + " ", "sm_80"}, cache);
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
      EXPECT_THAT(compile::compile_cuda({include + kernel, "sm_80", "k"}, cache).ptx, HasSubstr(amount)) << include;
    }
  EXPECT_EQ(files().size(), 1);
  compile::compile_cuda({"#include <vector_types.h>\n#define AMOUNT 1" + kernel, "sm_80", "k"}, cache);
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

TEST_F(Cache, DropsWhatWasUsedLongestAgoAndOnlyItsOwnFiles) {
  const DiskCache cache(folder_, 8 * 4096UL);
  const std::string foreign = folder_ + "/" + std::string(32, 'a');
  fs::create_directory(folder_);
  std::ofstream(foreign) << std::string(100000, 'x');
  for (int i = 0; i < 9; ++i) {
    age_files();
    if (i == 8) cache.load({"0"});
    cache.store({std::to_string(i)}, {"value"});
  }
  cache.store({"8"}, {std::string(40000, 'x')});
  std::string kept;
  for (int i = 0; i < 9; ++i) kept += cache.load({std::to_string(i)}) ? std::to_string(i) : "";
  EXPECT_EQ(kept, "04567");
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(Cache, StaysWithinItsCapacityWhenProcessesShareIt) {
  const ScopedVariable directory("TILEPP_CACHE_DIR", folder_);
  const ScopedVariable capacity("TILEPP_CACHE_MIB", "1");
  const auto work = [](char name) {
    const DiskCache cache = DiskCache::from_environment();
    for (int i = 0; i < 100; ++i) {
      const DiskCache::Fields key = {{name}, std::to_string(i)};
      const DiskCache::Fields value = {std::string(30000 + i, name)};
      cache.store(key, value);
      if (cache.load(key).value_or(value) != value) return 1;
    }
    return 0;
  };
  std::vector<pid_t> children;
  for (const char name : {'a', 'b', 'c', 'd'})
    if (children.emplace_back(fork()) == 0) _exit(work(name));
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  uintmax_t bytes = 0;
  for (const fs::path& file : files()) bytes += fs::file_size(file);
  EXPECT_THAT(bytes, testing::AllOf(testing::Gt(1 << 19), testing::Le(1 << 20)));

  const ScopedVariable wrong("TILEPP_CACHE_MIB", "1G");
  expect_error([] { DiskCache::from_environment(); }, {"TILEPP_CACHE_MIB is '1G'"}, 0);
}

using LinkedNvrtc = InFolder;

TEST_F(LinkedNvrtc, FindsTheHeadersBesideTheRealLibrary) {
  const auto compile_and_exit = [] {
    const compile::CudaUnit unit{"#include <cuda_fp16.h>\n__global__ void k(__half* p) { *p = *p + *p; }", "sm_80",
                                 "k"};
    std::exit(compile::compile_cuda(unit, DiskCache("")).cubin.empty() ? 1 : 0);
  };
  // The second process comes here too, with the link already loaded.
  std::optional<ScopedVariable> path;
  if (!std::getenv("TILEPP_TEST_NVRTC_IS_LINKED")) {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&nvrtcVersion), &library);
    fs::create_directories(folder_ + "/lib");
    fs::create_symlink(fs::canonical(library.dli_fname),
                       fs::path(folder_) / "lib" / fs::path(library.dli_fname).filename());
    path.emplace("LD_LIBRARY_PATH", folder_ + "/lib");
  }
  const ScopedVariable is_linked("TILEPP_TEST_NVRTC_IS_LINKED", "1");
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(compile_and_exit(), testing::ExitedWithCode(0), "");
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

TEST_F(Dump, ShowsThatRemarksCompileOnlyOnce) {
  const Module add = compiling_device().compile(add_amount());
  const ScopedVariable directory("TILEPP_DUMP", folder_);
  add.remarks();
  const size_t after_first = files().size();
  add.remarks();
  EXPECT_GT(after_first, 0);
  EXPECT_EQ(files().size(), after_first);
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
