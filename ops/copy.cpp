#include "ops/copy.h"

#include <algorithm>

#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr int copy_threads = 256;
constexpr int copied_tile_bytes = 16384;

using TileBody = std::function<void(const Tiling&, const std::vector<Expr>& place)>;

/// Launches `body` on tiles of the last axes.
void launch(Builder& T, const Region& region, std::vector<int> sizes, const TileBody& body) {
  sizes.insert(sizes.begin(), region.rank() - sizes.size(), Tiling::one);
  const Tiling tiling(T, region, sizes);
  for (auto block : T.Kernel(tiling.count(), {.threads = copy_threads})) body(tiling, tiling.place_of(block));
}

/// The same, on tiles about as wide as the region. Where its matrices have few rows, a tile takes from several.
void launch_by_width(Builder& T, const Region& region, int element_bytes, const TileBody& body) {
  constexpr int few_rows = 4;
  const int elements = copied_tile_bytes / element_bytes;
  const auto of_shape = [&](const std::vector<int>& sizes) { return [&, sizes] { launch(T, region, sizes, body); }; };
  if (region.rank() == 1) return of_shape({elements})();
  const auto of_width = [&](int columns) {
    return [&, columns] {
      const int rows = elements / columns;
      const Expr height = region.shape(-2);
      const Expr spans = region.rank() > 2 ? height <= rows / 2 && height < few_rows * region.shape(-3) : Expr(false);
      choose(T, {{spans, of_shape({rows / few_rows, few_rows, columns})}, {true, of_shape({rows, columns})}});
    };
  };
  const Expr width = region.shape(-1);
  choose(T, {{width <= 32, of_width(8)}, {width <= elements / 2, of_width(128)}, {true, of_shape({elements})}});
}

/// Where the last two axes change places in memory. The tiles suit small, narrow or ordinary matrices.
void copy_transposing(Builder& T, const Region& source, const Region& destination, const Expr& outside) {
  const auto through = [&](const std::vector<int>& sizes) {
    return [&, sizes] {
      launch(T, destination, sizes, [&](const Tiling& tiling, const std::vector<Expr>& place) {
        const Region part = tiling.tile(destination, place);
        const Region turned = T.alloc_shared(part.extents(), destination.dtype(), "turned");
        T.copy(tiling.tile(source, place), turned, {.fill = outside});
        T.copy(turned, part);
      });
    };
  };
  const Expr height = destination.shape(-2);
  const Expr width = destination.shape(-1);
  choose(T, {{destination.rank() > 2 ? height <= 32 && width <= 32 : Expr(false), through({16, 16, 16})},
             {height <= 8, through({8, 512})},
             {width <= 8, through({512, 8})},
             {true, through({64, 64})}});
}

bool flattens(const Region& region) { return region.rank() == 0 || is_dense(region); }
Region flattened(Builder& T, const Region& region) { return merged(T, region, 0, region.rank()); }

}  // namespace

void copy(Builder& T, const Region& source, const Region& destination, const Expr& outside) {
  if (is_column_major(source) != is_column_major(destination)) return copy_transposing(T, source, destination, outside);
  if (is_column_major(source)) return copy(T, T.transposed(source), T.transposed(destination), outside);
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
  if (is_column_major(destination)) return fill(T, T.transposed(destination), value);
  const Region to = flattens(destination) ? flattened(T, destination) : destination;
  launch_by_width(T, to, size_of(to.dtype()),
                  [&](const Tiling& tiling, const std::vector<Expr>& place) { T.fill(tiling.tile(to, place), value); });
}

}  // namespace tilepp::ops
