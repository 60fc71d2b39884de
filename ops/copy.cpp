#include "ops/copy.h"

#include <algorithm>

#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr int copy_threads = 256;
constexpr int copied_tile_bytes = 16384;
constexpr int square_side = 64;

using TileBody = std::function<void(const Tiling&, const std::vector<Expr>& place)>;

/// Launches `body` on tiles of the last two axes.
void launch(Builder& T, const Region& region, int rows, int columns, const TileBody& body) {
  std::vector<int> sizes(region.rank(), Tiling::one);
  sizes.back() = columns;
  if (rows > 1) sizes[sizes.size() - 2] = rows;
  const Tiling tiling(T, region, sizes);
  for (auto block : T.Kernel(tiling.count(), {.threads = copy_threads})) body(tiling, tiling.place_of(block));
}

/// The same, on tiles about as wide as the region.
void launch_by_width(Builder& T, const Region& region, int element_bytes, const TileBody& body) {
  const int elements = copied_tile_bytes / element_bytes;
  const auto of_width = [&](int columns) {
    return [&, columns] { launch(T, region, elements / columns, columns, body); };
  };
  if (region.rank() == 1) return of_width(elements)();
  const Expr width = region.shape(-1);
  choose(T, {{width <= 32, of_width(8)}, {width <= elements / 2, of_width(128)}, {true, of_width(elements)}});
}

bool flattens(const Region& region) { return region.rank() == 0 || is_dense(region); }
Region flattened(Builder& T, const Region& region) { return merged(T, region, 0, region.rank()); }

}  // namespace

void copy(Builder& T, const Region& source, const Region& destination, const Expr& outside) {
  if (is_column_major(source) != is_column_major(destination)) {
    return launch(T, destination, square_side, square_side, [&](const Tiling& tiling, const std::vector<Expr>& place) {
      const Region turned = T.alloc_shared({square_side, square_side}, destination.dtype(), "turned");
      T.copy(tiling.tile(source, place), turned, {.fill = outside});
      T.copy(turned, tiling.tile(destination, place));
    });
  }
  const bool is_flat = flattens(source) && flattens(destination);
  const Region from = is_flat ? flattened(T, source) : source;
  const Region to = is_flat ? flattened(T, destination) : destination;
  const int element_bytes = std::max(size_of(from.dtype()), size_of(to.dtype()));
  launch_by_width(T, to, element_bytes, [&](const Tiling& tiling, const std::vector<Expr>& place) {
    // Through registers, so that all loads are under way before the first store.
    const Region part = tiling.tile(to, place);
    const Region held = T.alloc_fragment(part.extents(), to.dtype(), "held");
    T.copy(tiling.tile(from, place), held, {.fill = outside});
    T.copy(held, part);
  });
}

void fill(Builder& T, const Region& destination, const Expr& value) {
  const Region to = flattens(destination) ? flattened(T, destination) : destination;
  launch_by_width(T, to, size_of(to.dtype()),
                  [&](const Tiling& tiling, const std::vector<Expr>& place) { T.fill(tiling.tile(to, place), value); });
}

}  // namespace tilepp::ops
