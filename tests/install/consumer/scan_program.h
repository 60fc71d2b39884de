#pragma once

#include <hidden.h>
#include <tilepp/dsl.h>

inline tilepp::Program scan_program(int width) {
  tilepp::Builder T("scan");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, width}, tilepp::f32);
  auto y = T.output("y", {rows, width}, tilepp::f32);
  for (auto row : T.Kernel(rows, {.threads = THREADS})) T.cumsum(x(row, tilepp::all), y(row, tilepp::all));
  return T.finish();
}
