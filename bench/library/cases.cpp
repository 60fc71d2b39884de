#include "bench/library/cases.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace tilepp::bench {
namespace {

/// SplitMix64, as a function of the position.
uint32_t noise(uint64_t position) {
  uint64_t x = (position + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  return static_cast<uint32_t>(((x ^ (x >> 27)) * 0x94d049bb133111eb) >> 32);
}

/// Whole numbers around 0, whose sums are exact in any order.
int small_number(index_t position) { return static_cast<int>(noise(position) % 31) - 15; }

template <class T>
std::span<const T> elements(const HostArray& array) {
  return {reinterpret_cast<const T*>(array.bytes.data()), static_cast<size_t>(array.size)};
}

template <class T, class Element>
HostArray input_array(std::string name, index_t size, Element element) {
  HostArray array{std::move(name), type_of<T>, size, true, std::vector<std::byte>(size * sizeof(T))};
  for (index_t i = 0; i < size; ++i) reinterpret_cast<T*>(array.bytes.data())[i] = static_cast<T>(element(i));
  return array;
}

template <class... Each>
HostArrays arrays_of(Each... each) {
  HostArrays all;
  (all.push_back(std::move(each)), ...);
  return all;
}

/// Whether `sorted` is in order, and by a checksum holds the same keys.
template <class T>
bool is_sorted_copy(std::span<const T> sorted, std::span<const T> keys) {
  uint64_t difference = 0;
  for (size_t i = 0; i < keys.size(); ++i) difference += uint64_t{noise(keys[i])} - noise(sorted[i]);
  return difference == 0 && std::ranges::is_sorted(sorted);
}

std::vector<LibraryCase> reductions_and_scans() {
  const auto numbers = [](index_t count) { return input_array<float>("x", count, small_number); };
  const auto spread = [](index_t count) { return input_array<float>("x", count, noise); };
  const auto make_recurrence = [](index_t count) {
    return arrays_of(input_array<uint32_t>("gate", count, [](index_t i) { return noise(~i) | 1; }),
                     input_array<uint32_t>("x", count, noise), HostArray{"gates", u32, count},
                     HostArray{"y", u32, count});
  };
  const auto is_recurrence = [](const HostArrays& all) {
    uint32_t gates = 1;
    uint32_t y = 0;
    for (index_t i = 0; i < all[0].size; ++i) {
      gates *= elements<uint32_t>(all[0])[i];
      y = elements<uint32_t>(all[0])[i] * y + elements<uint32_t>(all[1])[i];
      if (elements<uint32_t>(all[2])[i] != gates || elements<uint32_t>(all[3])[i] != y) return false;
    }
    return true;
  };
  return {
      {"sum", "sum", cub_sum, [=](index_t count) { return arrays_of(numbers(count), HostArray{"y", f32, 1}); },
       [](const HostArrays& all) {
         const auto x = elements<float>(all[0]);
         return elements<float>(all[1])[0] == std::accumulate(x.begin(), x.end(), 0.0);
       }},
      {"max", "max", cub_max, [=](index_t count) { return arrays_of(spread(count), HostArray{"y", f32, 1}); },
       [](const HostArrays& all) { return elements<float>(all[1])[0] == std::ranges::max(elements<float>(all[0])); }},
      {"argmax", "argmax", cub_argmax,
       [=](index_t count) { return arrays_of(spread(count), HostArray{"index", i64, 1}, HostArray{"value", f32, 1}); },
       [](const HostArrays& all) {
         const auto x = elements<float>(all[0]);
         return elements<int64_t>(all[1])[0] == std::ranges::max_element(x) - x.begin();
       }},
      {"scan", "scan", cub_scan, [=](index_t count) { return arrays_of(numbers(count), HostArray{"y", f32, count}); },
       [](const HostArrays& all) {
         float sum = 0;
         for (index_t i = 0; i < all[0].size; ++i) {
           sum += elements<float>(all[0])[i];
           if (elements<float>(all[1])[i] != sum) return false;
         }
         return true;
       }},
      {"recurrence", "recurrence", cub_recurrence, make_recurrence, is_recurrence}};
}

using SegmentLength = index_t (*)(index_t segment, index_t count);

HostArrays segmented_arrays(index_t count, SegmentLength length, const std::string& operation) {
  std::vector<index_t> offsets{0};
  while (offsets.back() < count)
    offsets.push_back(std::min(count, offsets.back() + length(std::ssize(offsets), count)));
  HostArrays all = arrays_of(
      operation == "segment_sort" ? input_array<int>("x", count, noise) : input_array<int>("x", count, small_number),
      input_array<int>("offsets", std::ssize(offsets), [&](index_t i) { return offsets[i]; }),
      HostArray{"y", i32, operation == "segment_sums" ? std::ssize(offsets) - 1 : count});
  if (operation != "segment_scan") return all;
  index_t segment = 0;
  all.push_back(input_array<int>("keys", count, [&](index_t i) {
    while (offsets[segment + 1] <= i) ++segment;
    return segment;
  }));
  return all;
}

/// `is_right` gets a segment's number, its elements, and where it starts.
template <class Check>
bool all_segments(const HostArrays& all, Check is_right) {
  const auto offsets = elements<int>(all[1]);
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    if (!is_right(i, elements<int>(all[0]).subspan(offsets[i], offsets[i + 1] - offsets[i]), offsets[i])) return false;
  return true;
}

bool are_segment_sums(const HostArrays& all) {
  return all_segments(all, [&](size_t segment, std::span<const int> x, int) {
    return elements<int>(all[2])[segment] == std::accumulate(x.begin(), x.end(), 0);
  });
}

bool is_segment_scan(const HostArrays& all) {
  return all_segments(all, [&](size_t, std::span<const int> x, int at) {
    int sum = 0;
    for (const int value : x) {
      sum += value;
      if (elements<int>(all[2])[at++] != sum) return false;
    }
    return true;
  });
}

bool is_segment_sort(const HostArrays& all) {
  return all_segments(all, [&](size_t, std::span<const int> x, int start) {
    return is_sorted_copy(elements<int>(all[2]).subspan(start, x.size()), x);
  });
}

std::vector<LibraryCase> segmented_cases() {
  const std::pair<std::string, SegmentLength> splits[] = {
      {"one", [](index_t, index_t count) { return count; }},
      {"tiny", [](index_t segment, index_t) -> index_t { return noise(segment) % 16; }},
      {"medium", [](index_t segment, index_t) -> index_t { return noise(segment) % 2048; }},
      {"mixed", [](index_t segment, index_t count) -> index_t {
         return segment == 2 ? count / 4 : noise(segment) % (segment % 64 == 0 ? 4096 : 16);
       }}};
  std::vector<LibraryCase> cases;
  for (const LibraryCase& kind : {LibraryCase{"", "segment_sums", cub_segment_sums, {}, are_segment_sums},
                                  LibraryCase{"", "segment_scan", cub_segment_scan, {}, is_segment_scan},
                                  LibraryCase{"", "segment_sort", cub_segment_sort, {}, is_segment_sort}}) {
    for (const auto& [split, length] : splits) {
      LibraryCase& made = cases.emplace_back(kind);
      made.name = kind.operation + "_" + split;
      made.make = [of = length, operation = kind.operation](index_t count) {
        return segmented_arrays(count, of, operation);
      };
      made.simulated_log2 = 18;
      // CUB sorts a long segment in one block, which would take seconds.
      if (kind.operation == "segment_sort" && (split == "one" || split == "mixed")) made.largest_log2 = 22;
    }
  }
  return cases;
}

/// The kept elements and their count are the last two arrays.
template <class Keeps>
bool is_selection(const HostArrays& all, Keeps keeps) {
  index_t count = 0;
  for (index_t i = 0; i < all[0].size; ++i)
    if (keeps(i) && elements<float>(all[all.size() - 2])[count++] != elements<float>(all[0])[i]) return false;
  return elements<int64_t>(all.back())[0] == count;
}

bool is_unique(const HostArrays& all) {
  const auto x = elements<int>(all[0]);
  int count = 0;
  for (int i = 0; i < std::ssize(x); ++i) {
    if (i > 0 && x[i] == x[i - 1]) continue;
    if (elements<int>(all[1])[count] != x[i] || elements<int>(all[2])[count] != i) return false;
    ++count;
  }
  return elements<int>(all[3])[0] == count;
}

/// The payloads are positions, so they also show that the sort is stable.
bool are_sorted_rows(const HostArrays& all, size_t length) {
  const auto keys = elements<uint32_t>(all[2]);
  const auto from = elements<uint32_t>(all[3]);
  for (size_t i = 0; i < keys.size(); ++i) {
    if (from[i] / length != i / length || keys[i] != elements<uint32_t>(all[0])[from[i]]) return false;
    if (i % length > 0 && std::pair(keys[i - 1], from[i - 1]) >= std::pair(keys[i], from[i])) return false;
  }
  return true;
}

std::vector<LibraryCase> selections_and_sorts() {
  const auto numbers = [](index_t count) { return input_array<float>("x", count, small_number); };
  const auto keys = [](index_t count) { return input_array<uint32_t>("keys", count, noise); };
  const auto pairs = [=](index_t count) {
    return arrays_of(keys(count), input_array<int>("loads", count, std::identity()), HostArray{"sorted", u32, count},
                     HostArray{"sorted_loads", i32, count});
  };
  return {
      {"select_if", "select_if", cub_select_if,
       [=](index_t count) {
         return arrays_of(numbers(count), HostArray{"kept", f32, count}, HostArray{"count", i64, 1});
       },
       [](const HostArrays& all) {
         return is_selection(all, [&](index_t i) { return elements<float>(all[0])[i] > 0; });
       }},
      {"select_flagged", "select_flagged", cub_select_flagged,
       [=](index_t count) {
         return arrays_of(numbers(count), input_array<bool>("flags", count, [](index_t i) { return noise(~i) % 2; }),
                          HostArray{"kept", f32, count}, HostArray{"count", i64, 1});
       },
       [](const HostArrays& all) { return is_selection(all, [&](index_t i) { return elements<bool>(all[1])[i]; }); }},
      {"unique", "unique", cub_unique,
       [](index_t count) {
         int run = 0;
         return arrays_of(input_array<int>("x", count, [&](index_t i) { return run += noise(i) % 4 == 0 ? 1 : 0; }),
                          HostArray{"values", i32, count}, HostArray{"starts", i32, count + 1},
                          HostArray{"count", i32, 1});
       },
       is_unique},
      {"sort_keys", "sort_keys", cub_sort_keys,
       [=](index_t count) { return arrays_of(keys(count), HostArray{"sorted", u32, count}); },
       [](const HostArrays& all) { return is_sorted_copy(elements<uint32_t>(all[1]), elements<uint32_t>(all[0])); }},
      {"sort_pairs", "sort_pairs", cub_sort_pairs, pairs,
       [](const HostArrays& all) { return are_sorted_rows(all, all[0].size); }},
      {"sort_rows", "sort_rows", cub_sort_rows, pairs,
       [](const HostArrays& all) { return are_sorted_rows(all, sorted_row_length); }, 18}};
}

}  // namespace

std::vector<LibraryCase> library_cases() {
  std::vector<LibraryCase> cases = reductions_and_scans();
  for (const auto more : {segmented_cases, selections_and_sorts}) std::ranges::move(more(), std::back_inserter(cases));
  return cases;
}

}  // namespace tilepp::bench
