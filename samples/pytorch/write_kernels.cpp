// Writes kernels.cu and kernels.h, whose functions torch_kernels.py calls.

#include <tilepp/dsl.h>
#include <tilepp/export.h>

#include "samples/softmax/kernel.h"

using namespace tilepp;

/// Over the whole device. Its temporaries come from the stream's memory pool, so they too can be part of a graph.
Program cumsum() {
  Builder T("cumsum");
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, f32);
  T.cumsum(x, T.output("y", {n}, f32));
  return T.finish();
}

int main() { export_programs({samples::softmax(4096), cumsum()}, {.name = "kernels", .archs = {"sm_80"}}).write("."); }
