#include "lower/layout/choose_layout.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int cache_line_bytes = 128;
constexpr int max_vector_bytes = 16;
/// Accesses that a thread has in flight: in a loop that is unrolled whole, and in one trip of a longer one.
constexpr int64_t max_unrolled_accesses = 16;
constexpr int64_t accesses_per_trip = 4;

int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
int64_t ceil_pow2(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

/// How many elements, lanes and warps each axis gets.
struct Split {
  int elements = 1;
  int lanes = 1;
  int warps = 1;

  int64_t repeats(int64_t extent) const { return ceil_div(extent, int64_t{elements} * lanes * warps); }
};

struct Vector {
  int axis;
  int width;
  int element_bytes = 4;
  int crossing_axis = -1;  ///< Along which another access is contiguous, as in a transpose.
};

Vector choose_vector(const std::vector<int64_t>& shape, const LayoutPreferences& preferences) {
  std::vector<LayoutPreferences::Run> runs;
  std::ranges::copy_if(preferences.runs, std::back_inserter(runs),
                       [&](const auto& run) { return shape[run.axis] > 1; });
  if (runs.empty()) {
    int axis = static_cast<int>(shape.size()) - 1;
    while (axis > 0 && shape[axis] == 1) --axis;
    return {axis, 4};
  }
  // Global memory suffers most from scattered accesses.
  const auto leader = std::ranges::max(runs, {}, [](const auto& run) { return std::pair(run.is_global, run.axis); });
  Vector vector{leader.axis, leader.width, leader.element_bytes};
  for (const auto& run : runs) {
    if (run.axis == vector.axis) {
      vector.width = std::min(vector.width, run.width);
    } else {
      vector.crossing_axis = run.axis;
    }
  }
  return vector;
}

/// A scan is cheapest with few, long runs. Global memory would not coalesce them, but a swizzle spreads them over the
/// banks, as long as each quarter of a warp stays on one line.
int lengthened_run(int width, const std::vector<int64_t>& shape, const Vector& vector,
                   const LayoutPreferences& preferences, int threads) {
  const auto allows = [&](const LayoutPreferences::Run& run) {
    return run.may_be_swizzled && run.axis == vector.axis && width * run.element_bytes == max_vector_bytes;
  };
  if (preferences.runs.empty() || !std::ranges::all_of(preferences.runs, allows) ||
      std::ranges::count(preferences.scanned_axes, vector.axis) == 0)
    return width;
  const auto fits = [&](int longer) {
    const int64_t runs = shape[vector.axis] / longer;
    const bool fills_lanes = runs % warp_size == 0 || runs == warp_size / 2 || runs == warp_size / 4;
    return longer * vector.element_bytes <= cache_line_bytes && shape[vector.axis] % longer == 0 && fills_lanes &&
           saturating_product(shape) / longer % threads == 0;
  };
  while (fits(2 * width)) width *= 2;
  return width;
}

/// Axes from the one whose elements lie closest together.
std::vector<int> fastest_first(int rank, const Vector& vector) {
  std::vector<int> order = {vector.axis};
  if (vector.crossing_axis >= 0) order.push_back(vector.crossing_axis);
  for (int axis = rank; axis-- > 0;)
    if (axis != vector.axis && axis != vector.crossing_axis) order.push_back(axis);
  return order;
}

void assign_lanes(const std::vector<int64_t>& shape, const std::vector<int>& order, const Vector& vector,
                  int crossing_lanes, std::vector<Split>& splits) {
  int left = warp_size;
  const auto take = [&](int axis, int64_t limit) {
    const int taken = static_cast<int>(std::min({int64_t{left}, limit, ceil_pow2(splits[axis].repeats(shape[axis]))}));
    splits[axis].lanes *= taken;
    left /= taken;
  };
  // A transposing warp covers one cache line a row, and so reaches every bank across its rows.
  const int64_t line_lanes = std::clamp<int64_t>(
      cache_line_bytes / ceil_pow2(splits[vector.axis].elements * vector.element_bytes), 1, warp_size / crossing_lanes);
  for (const int axis : order) take(axis, axis == vector.axis && vector.crossing_axis >= 0 ? line_lanes : warp_size);
  take(vector.axis, warp_size);
}

void assign_warps(const std::vector<int64_t>& shape, std::vector<int> order, const LayoutPreferences& preferences,
                  int warps, std::vector<Split>& splits) {
  std::ranges::reverse(order);
  std::ranges::stable_partition(order,
                                [&](int axis) { return std::ranges::count(preferences.combined_axes, axis) == 0; });
  for (const int axis : order) {
    splits[axis].warps = static_cast<int>(std::gcd<int64_t>(warps, splits[axis].repeats(shape[axis])));
    warps /= splits[axis].warps;
  }
  // The rest divide no axis evenly, and pad the one with most left to share.
  while (warps > 1) {
    const int axis = std::ranges::max(order, {}, [&](int k) { return splits[k].repeats(shape[k]); });
    if (splits[axis].repeats(shape[axis]) == 1) return;
    int factor = 2;
    while (warps % factor != 0) ++factor;
    splits[axis].warps *= factor;
    warps /= factor;
  }
}

enum class WarpPlace : uint8_t { inside_repeats, outermost };

Layout to_layout(const std::vector<int64_t>& shape, const std::vector<int>& order, const std::vector<Split>& splits,
                 WarpPlace place) {
  Layout layout;
  layout.axes.resize(shape.size());
  int lane_stride = 1;
  int warp_stride = warp_size;
  for (const int axis : order) {
    const Split& split = splits[axis];
    std::vector<Digit>& digits = layout.axes[axis];
    digits = {{Digit::Source::reg, split.elements},
              {Digit::Source::lane, split.lanes, lane_stride},
              {Digit::Source::warp, split.warps, warp_stride},
              {Digit::Source::reg, static_cast<int>(split.repeats(shape[axis]))}};
    if (place == WarpPlace::outermost) std::swap(digits[2], digits[3]);
    std::erase_if(digits, [&](const Digit& digit) { return digit.size == 1 || shape[axis] == 1; });
    lane_stride *= split.lanes;
    warp_stride *= split.warps;
  }
  return layout;
}

/// The layout of what is left without `held`, with that put back in registers.
std::optional<Layout> layout_holding(const DigitRange& held, std::vector<int64_t> shape, LayoutPreferences preferences,
                                     int threads) {
  if (shape[held.axis] % (held.weight * held.size) != 0) return std::nullopt;
  shape[held.axis] /= held.size;
  std::erase_if(preferences.held, [&](const DigitRange& other) {
    return other.axis == held.axis && other.weight * other.size > held.weight;
  });
  for (LayoutPreferences::Run& run : preferences.runs) {
    if (run.axis != held.axis || held.weight > 1) continue;
    run.width = static_cast<int>(std::max<int64_t>(run.width / held.size, 1));
    run.element_bytes *= static_cast<int>(held.size);
  }
  Layout layout = choose_layout(shape, preferences, threads);
  std::vector<Digit>& digits = layout.axes[held.axis];
  auto below = digits_in(digits, {held.axis, 1, held.weight});
  auto above = digits_in(digits, {held.axis, held.weight, layout.span(held.axis) / held.weight});
  if (!below || !above) return std::nullopt;
  if (above->empty() || !above->front().in_registers()) above->insert(above->begin(), {Digit::Source::reg, 1});
  above->front().size *= static_cast<int>(held.size);
  digits = std::move(*below);
  digits.insert(digits.end(), above->begin(), above->end());
  return layout;
}

}  // namespace

std::vector<LayoutPreferences> variations_of(const LayoutPreferences& preferences) {
  LayoutPreferences plain = preferences;
  plain.held.clear();
  std::vector<LayoutPreferences> variations = {plain};
  std::set<std::pair<int, int>> vectors;
  for (const LayoutPreferences::Run& run : preferences.runs) vectors.emplace(run.axis, run.width);
  if (vectors.size() > 1) {
    for (const LayoutPreferences::Run& run : preferences.runs)
      for (int width = run.width / 2; width > 0; width /= 2) vectors.emplace(run.axis, width);
    for (const auto& [axis, width] : vectors) {
      LayoutPreferences& variation = variations.emplace_back(plain);
      for (LayoutPreferences::Run& run : variation.runs) {
        // That makes it lead.
        run.is_global = run.axis == axis;
        if (run.axis == axis) run.width = width;
      }
      // In a transpose between tensors, lanes can fill the other side's sectors.
      const auto crossing = std::ranges::find_if(
          preferences.runs, [&, along = axis](const auto& run) { return run.is_global && run.axis != along; });
      if (crossing != preferences.runs.end())
        variations.emplace_back(LayoutPreferences(variation)).crossing_lanes =
            std::max(sector_bytes / crossing->element_bytes, 1);
    }
  }
  for (size_t i = 0, count = variations.size(); !preferences.held.empty() && i < count; ++i)
    variations.emplace_back(LayoutPreferences(variations[i])).held = preferences.held;
  return variations;
}

Layout choose_layout(const std::vector<int64_t>& shape, const LayoutPreferences& preferences, int threads) {
  if (shape.empty()) return {};
  if (!preferences.held.empty()) {
    const DigitRange highest = std::ranges::max(
        preferences.held, {}, [](const DigitRange& held) { return std::pair(held.weight, held.size); });
    if (std::optional<Layout> layout = layout_holding(highest, shape, preferences, threads)) return *layout;
  }
  const Vector vector = choose_vector(shape, preferences);
  std::vector<Split> splits(shape.size());
  int& width = splits[vector.axis].elements = vector.width;
  while (width > 1 && (shape[vector.axis] % width != 0 || saturating_product(shape) / width < threads)) width /= 2;
  width = lengthened_run(width, shape, vector, preferences, threads);
  const std::vector<int> order = fastest_first(static_cast<int>(shape.size()), vector);
  assign_lanes(shape, order, vector, preferences.crossing_lanes, splits);
  assign_warps(shape, order, preferences, threads / warp_size, splits);
  // With warps outermost, a scan exchanges one total for each warp.
  return to_layout(shape, order, splits, WarpPlace::outermost);
}

std::vector<int64_t> choose_tile(std::vector<int64_t> capacity, const LayoutPreferences& preferences, int threads) {
  if (capacity.empty()) return capacity;
  const Vector vector = choose_vector(capacity, preferences);
  if (saturating_product(capacity) <= max_unrolled_accesses * vector.width * threads) return capacity;
  int64_t room = accesses_per_trip * vector.width * threads;
  const std::vector<int> order = fastest_first(static_cast<int>(capacity.size()), vector);
  if (std::ranges::count(preferences.run_time_axes, vector.axis) > 0) {
    // Rows may be short, so a warp's worth of each comes first, and more only if there are too few rows.
    int64_t along = room;
    for (size_t i = 1; i < order.size(); ++i) along /= ceil_pow2(std::min(capacity[order[i]], room));
    capacity[vector.axis] = std::min(capacity[vector.axis], std::max(along, int64_t{warp_size} * vector.width));
  }
  for (const int axis : order) {
    const bool crossed = axis == vector.axis && vector.crossing_axis >= 0;
    capacity[axis] =
        std::min(capacity[axis], crossed ? std::max(cache_line_bytes / vector.element_bytes, vector.width) : room);
    room = std::max<int64_t>(room / ceil_pow2(capacity[axis]), 1);
  }
  return capacity;
}

Layout blocked_layout(const std::vector<int64_t>& shape, const Blocked& blocked) {
  std::vector<Split> splits;
  std::vector<int> order;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    splits.push_back(
        {std::max(blocked.elements[axis], 1), std::max(blocked.lanes[axis], 1), std::max(blocked.warps[axis], 1)});
    order.insert(order.begin(), axis);
  }
  return to_layout(shape, order, splits, WarpPlace::inside_repeats);
}

}  // namespace tilepp::lower
