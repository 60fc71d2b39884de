#include <tilepp/dsl.h>

#include <map>

#include "bench/library/contender.h"

namespace tilepp::bench {
namespace {

using Regions = std::vector<Region>;

struct Operation {
  size_t parameters;
  void (*trace)(Builder& T, const Regions& r);
};

const std::map<std::string, Operation>& operations() {
  static const std::map<std::string, Operation> table = {
      {"sum", {2, [](Builder& T, const Regions& r) { T.reduce_sum(r[0], r[1]); }}},
      {"max", {2, [](Builder& T, const Regions& r) { T.reduce_max(r[0], r[1]); }}},
      {"argmax", {2, [](Builder& T, const Regions& r) { T.reduce_argmax(r[0], r[1]); }}},
      {"scan", {2, [](Builder& T, const Regions& r) { T.cumsum(r[0], r[1]); }}},
      {"recurrence",
       {4,
        [](Builder& T, const Regions& r) {
          T.scan(T.zip(r[0], r[1]), T.zip(r[2], r[3]), [&](const auto& left, const auto& right) {
            auto [left_gate, left_x] = left;
            auto [gate, x] = right;
            return T.tuple(left_gate * gate, gate * left_x + x);
          });
        }}},
      {"segment_sums", {3, [](Builder& T, const Regions& r) { T.reduce_sum(T.segments(r[0], r[1]), r[2]); }}},
      {"segment_scan", {3, [](Builder& T, const Regions& r) { T.cumsum(T.segments(r[0], r[1]), r[2]); }}},
      {"segment_sort", {3, [](Builder& T, const Regions& r) { T.sort(T.segments(r[0], r[1]), r[2]); }}},
      {"select_if",
       {3, [](Builder& T, const Regions& r) { T.select(r[0], [](const Expr& x) { return x > 0; }, r[1], r[2]); }}},
      {"select_flagged", {4, [](Builder& T, const Regions& r) { T.select(r[0], r[1], r[2], r[3]); }}},
      {"unique", {4, [](Builder& T, const Regions& r) { T.unique(r[0], r[1], r[2], r[3]); }}},
      {"sort_keys", {2, [](Builder& T, const Regions& r) { T.sort(r[0], r[1]); }}},
      {"sort_pairs", {4, [](Builder& T, const Regions& r) { T.sort(T.zip(r[0], r[1]), T.zip(r[2], r[3])); }}},
      {"sort_rows",
       {4,
        [](Builder& T, const Regions& r) {
          const auto rows = [&](int i) { return T.view(r[i], {r[i].shape(0) / sorted_row_length, sorted_row_length}); };
          T.sort(T.zip(rows(0), rows(1)), T.zip(rows(2), rows(3)));
        }}},
  };
  return table;
}

}  // namespace

Program library_program(const std::string& operation, const HostArrays& arrays) {
  const auto& [parameters, trace] = operations().at(operation);
  Builder T("library_" + operation);
  const Expr count = T.dynamic("n");
  Regions regions;
  for (const HostArray& array : std::span(arrays).first(parameters)) {
    const Extents shape = {array.size == arrays[0].size ? count
                           : array.size == 1            ? Expr(1)
                                                        : T.dynamic(array.name + "_size")};
    regions.push_back(array.is_input ? T.input(array.name, shape, array.dtype)
                                     : T.output(array.name, shape, array.dtype));
  }
  trace(T, regions);
  return T.finish();
}

}  // namespace tilepp::bench
