// A block takes each tile of the result, and hands its operands' scales on to the gemm in its loop. That needs groups
// of a length that is known at compile time. Any length that divides the real one will do, with the scales repeated.

#include "ops/scaled_gemm.h"

#include <numeric>

#include "dsl/access.h"
#include "ir/narrow.h"

namespace tilepp::ops {
namespace {

/// An operand and its scales, with K along the last axis.
struct ScaledTensor {
  Region values;
  Region scales;  ///< May be empty.
  Expr group;     ///< The length of its groups.

  bool has_scales() const { return scales.node() != nullptr; }
};

ScaledTensor scaled_tensor(Builder& T, const ir::View& operand, const ir::Scaling& scaling, bool is_b) {
  const auto along_k = [&](const ir::View& view) {
    return dsl::wrap(T.trace(), !is_b                                         ? view
                                : view->kind == ir::ViewNode::Kind::transpose ? view->base
                                                                              : transposed(view));
  };
  const Region values = along_k(operand);
  if (!scaling.is_set()) return {values, {}, index_t{0}};
  const Region scales = along_k(scaling.scales[0]);
  return {values, scales, T.let(T.max(values.shape(-1) / T.max(scales.shape(-1), 1), 1), "group")};
}

/// What a kernel may assume of an operand's groups.
struct Grouping {
  int64_t length;
  bool is_exact;  ///< If not, the real length is a multiple of it.
};

class ScaledGemmLauncher {
 public:
  ScaledGemmLauncher(Builder& builder, const ir::Gemm& gemm, const Region& result)
      : T(builder),
        gemm_(gemm),
        operands_{scaled_tensor(T, gemm.a, gemm.a_scaling, false), scaled_tensor(T, gemm.b, gemm.b_scaling, true)},
        result_(result),
        side_(accumulator_type(gemm) == f64 ? 64 : 128) {
    const Values extents = result.extents();
    batch_.assign(extents.begin(), extents.end() - 2);
  }

  /// For the operands whose groups are known only at launch. Constant if there are none.
  Expr suits(const Grouping& assumed) const {
    Expr all = true;
    for (const ScaledTensor& operand : operands_)
      if (!operand.group.constant())
        all = all && (assumed.is_exact ? operand.group == assumed.length : operand.group % assumed.length == 0);
    return all;
  }

  void launch(const Grouping& assumed) const {
    const auto grouping_of = [&](const ScaledTensor& operand) {
      return operand.group.constant() ? Grouping{*operand.group.constant(), true} : assumed;
    };
    const int depth = std::min(depth_for(operands_[0], grouping_of(operands_[0])),
                               depth_for(operands_[1], grouping_of(operands_[1])));
    for (auto [x, y, z] : T.Kernel(T.ceildiv(result_.shape(-1), side_), T.ceildiv(result_.shape(-2), side_),
                                   product(batch_), {.threads = 256})) {
      const Region c = matrix_of(result_, z)(slice(y * side_, side_), slice(x * side_, side_));
      const Region sums = T.alloc_fragment({side_, side_}, accumulator_type(gemm_), "sums");
      gemm_.clear ? T.clear(sums) : T.copy(c, sums);
      const Tiles a = allocate(operands_[0], grouping_of(operands_[0]), depth, "a");
      const Tiles b = allocate(operands_[1], grouping_of(operands_[1]), depth, "b");
      for (auto step : T.Pipelined(T.ceildiv(operands_[0].values.shape(-1), depth))) {
        const Region left = load(operands_[0], a, z, y * side_, step);
        const Region right = load(operands_[1], b, z, x * side_, step);
        T.gemm(left, right, sums, {.transpose_a = a.is_turned, .transpose_b = !b.is_turned, .tf32 = gemm_.tf32});
      }
      T.copy(sums, c);
    }
  }

 private:
  /// They lie as the operand's tensor does.
  struct Tiles {
    Region values;
    Region scales;
    bool is_turned;  ///< K runs down their columns.
    int depth;
    int group = 0;
    bool repeats_scales = false;
  };

  /// Rows of 128 bytes, in the tile of values and in that of scales.
  static int depth_for(const ScaledTensor& operand, const Grouping& grouping) {
    const int depth = std::min(1024 / width_in_bits(operand.values.dtype()), 256);
    if (!operand.has_scales()) return depth;
    return std::min(
        depth, 128 / size_of(operand.scales.dtype()) * static_cast<int>(std::gcd<int64_t>(grouping.length, depth)));
  }

  Tiles allocate(const ScaledTensor& operand, const Grouping& grouping, int depth, const std::string& name) const {
    const bool is_turned = is_column_major(operand.values);
    const auto tile = [&](int length, const Region& tensor, const std::string& tile_name) {
      return T.alloc_shared(is_turned ? Extents{length, side_} : Extents{side_, length}, tensor.dtype(), tile_name);
    };
    const Region values = tile(depth, operand.values, name + "_tile");
    if (!operand.has_scales()) return {values, {}, is_turned, depth};
    const auto group = static_cast<int>(std::gcd<int64_t>(grouping.length, depth));
    return {values, tile(depth / group, operand.scales, name + "_scales"), is_turned, depth,
            group,  !grouping.is_exact || group != grouping.length};
  }

  Region matrix_of(const Region& region, const Expr& number) const {
    if (region.rank() == 2) return region;
    std::vector<Subscript> subscripts;
    for (const Expr& index : unflatten(number, batch_)) subscripts.emplace_back(Operand(index));
    subscripts.insert(subscripts.end(), 2, Slice(all));
    return region.sliced(subscripts);
  }

  /// Fills the tiles for one step along K, and gives the gemm's operand.
  Region load(const ScaledTensor& operand, const Tiles& tiles, const Expr& matrix, const Expr& row,
              const Expr& step) const {
    const auto copy = [&](const Region& tensor, int length, const Region& tile) {
      const Region part = matrix_of(tensor, matrix)(slice(row, side_), slice(step * length, length));
      T.copy(tiles.is_turned ? T.transposed(part) : part, tile);
    };
    copy(operand.values, tiles.depth, tiles.values);
    if (!operand.has_scales()) return tiles.values;
    if (tiles.repeats_scales) {
      const Region scales = tiles.is_turned ? T.transposed(tiles.scales) : tiles.scales;
      for (auto [i, j] : T.Parallel(side_, tiles.depth / tiles.group))
        scales(i, j) =
            matrix_of(operand.scales, matrix)(row + i, (step * tiles.depth + j * tiles.group) / operand.group);
    } else {
      copy(operand.scales, tiles.depth / tiles.group, tiles.scales);
    }
    return T.scaled(tiles.values, tiles.scales);
  }

  Builder& T;
  const ir::Gemm& gemm_;
  ScaledTensor operands_[2];
  Region result_;
  int side_;
  Values batch_;
};

}  // namespace

void scaled_gemm(Builder& T, const ir::Gemm& gemm, const Region& result) {
  const ScaledGemmLauncher launcher(T, gemm, result);
  std::vector<Case> cases;
  // Those of NVFP4 and of the MX formats come first.
  for (const Grouping assumed : {Grouping{16, true}, Grouping{32, true}, Grouping{32, false}})
    cases.push_back({launcher.suits(assumed), [&launcher, assumed] { launcher.launch(assumed); }});
  cases.push_back({true, [&] { launcher.launch({1, false}); }});
  choose(T, cases);
}

}  // namespace tilepp::ops
