// Pipelined gemms of scaled operands: mostly in the formats that Blackwell's tensor cores take, and sometimes not.

#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

struct ScaledFormat {
  DType element;
  DType scale;
  index_t group;
};

/// A tensor of `rows` by `trips` tiles along K, or its transpose. One of elements may lack the last rows.
class WalkedTensor {
 public:
  WalkedTensor(Scene& scene, const Needs& needs, index_t rows, index_t depth, index_t trips, bool is_turned)
      : T(scene.T), is_turned_(is_turned), depth_(depth), shape_(in_order({rows, depth})) {
    const index_t short_by = needs.is_positive ? 0 : scene.dice.among({0, 0, 0, 2, 16});
    tensor_ = scene.tensor(in_order({std::max<index_t>(rows - short_by, 2), trips * depth}), needs);
  }

  Region fetch(const Expr& trip, Memory memory) const {
    const Region tile = memory == Memory::shared ? T.alloc_shared(shape_, tensor_.dtype(), "tile")
                                                 : T.alloc_fragment(shape_, tensor_.dtype(), "held");
    is_turned_ ? T.copy(tensor_(trip * depth_, 0), tile) : T.copy(tensor_(0, trip * depth_), tile);
    return tile;
  }

 private:
  Shape in_order(const Shape& shape) const { return is_turned_ ? Shape{shape[1], shape[0]} : shape; }

  Builder& T;
  bool is_turned_;
  index_t depth_;
  Shape shape_;
  Region tensor_;
};

}  // namespace

void scaled_gemm_step(Scene& scene) {
  Dice& dice = scene.dice;
  Builder& T = scene.T;
  const auto format = dice.percent(90) ? dice.among<ScaledFormat>({{f8e4m3, f8e8m0, 32},
                                                                   {f8e5m2, f8e8m0, 32},
                                                                   {f4e2m1, f8e8m0, 32},
                                                                   {f4e2m1, f8e4m3, 16},
                                                                   {f4e2m1, f8e4m3, 16}})
                                       : dice.among<ScaledFormat>({{i4, f16, 8}, {i8, f32, 16}, {f4e2m1, f8e8m0, 8}});
  const index_t rows = dice.among({128, 128, 128, 128, 256, 64, 16, 48, 24});
  const index_t columns = rows > 128 ? 128 : dice.among({128, 128, 128, 128, 256, 192, 16, 32, 40});
  const index_t groups = dice.among({4, 4, 4, 8, format.group == 16 ? 12 : 4, 2});
  const index_t trips = scene.shrinkable(scene.visits() > 2 ? 1 : dice.among({1, 2, 3}));
  const bool is_turned[] = {dice.percent(10), dice.percent(15)};
  std::vector<WalkedTensor> tensors;
  for (const int side : {0, 1}) {
    const index_t extent = side == 0 ? rows : columns;
    const bool is_mixed = format.scale == f8e8m0 && format.group == 32 && dice.percent(12);
    tensors.emplace_back(
        scene,
        Needs{.dtype = is_mixed ? dice.among({f4e2m1, f8e4m3}) : format.element, .use = Use::read, .is_dense = true},
        extent, groups * format.group, trips, is_turned[side]);
    tensors.emplace_back(scene, Needs{.dtype = format.scale, .use = Use::read, .magnitude = 2, .is_positive = true},
                         extent, groups, trips, is_turned[side]);
  }
  const Tile sums{T.alloc_fragment({rows, columns}, f32, "sums"), rows, columns, Memory::fragment, dice.next()};
  T.fill(sums.region, dice.among({0, 0, 1}));
  const Expr count = dice.percent(60) ? trips : trips - scene.below(2);
  const Memory of_scales = dice.percent(88) ? Memory::shared : Memory::fragment;
  const bool scales_b = dice.percent(95);
  for (auto trip : T.Pipelined(count, {.num_stages = dice.among({0, 1, 2, 2, 3})})) {
    const Region a = tensors[0].fetch(trip, Memory::shared);
    const Region a_scales = tensors[1].fetch(trip, of_scales);
    const Region b = tensors[2].fetch(trip, Memory::shared);
    T.gemm(T.scaled(a, a_scales), scales_b ? T.scaled(b, tensors[3].fetch(trip, Memory::shared)) : b, sums.region,
           {.transpose_a = is_turned[0], .transpose_b = !is_turned[1]});
  }
  scene.show(sums);
}

}  // namespace tilepp::fuzz
