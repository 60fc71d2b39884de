// How the time and memory of a compile grow with ten times the statements.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tilepp/tilepp.h>
#include <unistd.h>

#include <cstdlib>

namespace tilepp::bench {
namespace {

constexpr int width = 512;

/// One block's share of the tensors, and a fragment that passes from step to step.
struct Scene {
  Builder& T;
  Region x;
  Region y;
  Expr row;
  Region held;
};

struct Kind {
  const char* name;
  int steps;
  void (*add_step)(const Scene& scene, index_t step);
};

void scalar_store(const Scene& scene, index_t step) {
  scene.y(scene.row, width + step) = scene.x(scene.row, step) + step;
}

void elementwise_loop(const Scene& scene, index_t step) {
  for (auto i : scene.T.Parallel(width)) scene.held(i) = scene.held(i) * scene.held(i) + step;
}

void scan_of_a_new_tile(const Scene& scene, index_t step) {
  const Region tile = scene.T.alloc_shared({width}, f32);
  scene.T.copy(scene.x(scene.row, step * width), tile);
  scene.T.cumsum(tile);
  for (auto i : scene.T.Parallel(width)) scene.held(i) += tile(i);
}

void branch_around_a_loop(const Scene& scene, index_t step) {
  scene.T.If(scene.row % 7 == step % 7, [&] {
    for (auto other : scene.T.Serial(scene.row))
      for (auto i : scene.T.Parallel(width)) scene.held(i) += scene.x(other, step * width + i);
  });
}

constexpr Kind kinds[] = {{"scalar store", 100, scalar_store},
                          {"elementwise loop", 100, elementwise_loop},
                          {"scan of a new tile", 10, scan_of_a_new_tile},
                          {"branch around a loop", 10, branch_around_a_loop}};

Program repeated(const Kind& kind, int steps) {
  Builder T("repeated");
  const Expr rows = T.dynamic("rows");
  const Expr columns = T.dynamic("columns");
  const Region x = T.input("x", {rows, columns}, f32);
  const Region y = T.output("y", {rows, columns}, f32);
  for (auto row : T.Kernel(rows)) {
    const Scene scene{T, x, y, row, T.alloc_fragment({width}, f32)};
    T.copy(x(row, 0), scene.held);
    for (int step = 0; step < steps; ++step) kind.add_step(scene, step);
    T.copy(scene.held, y(row, 0));
  }
  return T.finish();
}

struct Cost {
  double seconds;
  double megabytes;
};

/// In a process of its own, so that the peak of memory is this compile's.
Cost cost_of(const Kind& kind, int steps, EmitFormat format) {
  const pid_t child = fork();
  if (child == 0) _exit(emit(repeated(kind, steps), {.format = format, .arch = "sm_90a"}).empty());
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) != child || status != 0) throw std::runtime_error("a compile failed");
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  };
  return {seconds(usage.ru_utime) + seconds(usage.ru_stime), static_cast<double>(usage.ru_maxrss) / 1024};
}

void print_growth(const Kind& kind, int steps, EmitFormat format) {
  const Cost base = cost_of(kind, 0, format);
  const Cost few = cost_of(kind, steps, format);
  const Cost many = cost_of(kind, 10 * steps, format);
  fmt::print("| {} | {} | {} | {:.2f} s | {:.1f} | {:.0f} MB | {:.1f} |\n", kind.name,
             format == EmitFormat::cuda ? "CUDA" : "cubin", 10 * steps, many.seconds - base.seconds,
             (many.seconds - base.seconds) / (few.seconds - base.seconds), many.megabytes - base.megabytes,
             (many.megabytes - base.megabytes) / (few.megabytes - base.megabytes));
}

}  // namespace
}  // namespace tilepp::bench

int main() {
  using namespace tilepp;
  setenv("TILEPP_CACHE_DIR", "", 1);
  fmt::print("| Step | To | Steps | Time | Growth | Memory | Growth |\n| --- | --- | --- | --- | --- | --- | --- |\n");
  for (const bench::Kind& kind : bench::kinds) {
    bench::print_growth(kind, 10 * kind.steps, EmitFormat::cuda);
    bench::print_growth(kind, kind.steps, EmitFormat::cubin);
  }
}
