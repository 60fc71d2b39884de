// Picks tcgen05, wgmma, mma.sync or plain multiply-adds for each gemm, and with that the layouts of its fragments and
// tiles.

#include <numeric>

#include "analysis/analyzing_rewriter.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/mma/block_scales.h"
#include "lower/mma/operand.h"
#include "lower/mma/plan_tcgen05.h"
#include "lower/mma/unpack_scaled.h"
#include "lower/passes.h"
#include "lower/tile/combiner.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;
using Family = MmaInstruction::Family;

namespace {

/// For each thread.
constexpr int64_t max_accumulators = 128;

/// Whether every value of `from` is one of `to`, where f32 stands for tf32.
bool holds_exactly(DType to, DType from) {
  return from == to || size_of(from) == 1 || (to == f32 && is_narrow_float(from));
}

/// What tensor cores would multiply; nothing if they cannot give this gemm's result.
std::optional<DType> tensor_core_type(const Gemm& gemm, const Target& target) {
  const DType a = gemm.a->dtype;
  const DType b = gemm.b->dtype;
  const DType sum = gemm_accumulator_type(a, b, gemm.c->dtype);
  if (sum == f64) return f64;
  const bool are_bytes = size_of(a) == 1 && size_of(b) == 1;
  if (are_bytes && is_integer(a) && is_integer(b)) return size_of(sum) == 4 ? std::optional(i8) : std::nullopt;
  if (sum != f32) return std::nullopt;
  if (are_bytes && is_float(a) && is_float(b) && target.mma(Family::warp, a)) return a;
  for (const DType type : {f16, bf16, f32})
    if (holds_exactly(type, a) && holds_exactly(type, b) && a != f32 && b != f32) return type;
  const auto may_round = [](DType type) { return is_float(type) || size_of(type) == 1; };
  return gemm.tf32 && may_round(a) && may_round(b) ? std::optional(f32) : std::nullopt;
}

std::string why_not_tensor_cores(const Gemm& gemm) {
  const DType a = gemm.a->dtype;
  const DType b = gemm.b->dtype;
  for (const DType type : {a, b})
    if (is_integer(type) && size_of(type) > 1)
      return fmt::format("tensor cores take no {}; use 8-bit integers, or floats", name_of(type));
  if (a == f32 || b == f32) return "tensor cores would round f32; '.tf32' allows that";
  return fmt::format("tensor cores do not sum in {}; use an accumulator of i32", name_of(gemm.c->dtype));
}

class GemmExpander : public AnalyzingRewriter {
 public:
  explicit GemmExpander(Lowering& lowering)
      : AnalyzingRewriter(lowering.analyzer), lowering_(lowering), groups_(lowering.program), tcgen05_(lowering) {
    // The user's own PTX expects a tile whose address it takes to be row-major.
    for_each_node(lowering.program, [&](const Expr& node) {
      if (const auto* address = node.as<AddressOf>(); address && buffer_of(address->place)->space == Space::shared)
        lowering.swizzles.try_emplace(buffer_of(address->place));
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (stmt.as<For>()) {
      loops_.push_back({stmt});
      const Stmt result = rewrite_fields(stmt);
      append(out, loops_.back().before);
      out.push_back(result);
      append(out, loops_.back().after);
      return loops_.pop_back();
    }
    if (!stmt.as<Gemm>()) return out.push_back(rewrite_fields(stmt));
    where_ = stmt.where();
    out_ = &out;
    Gemm gemm = *stmt.as<Gemm>();
    if (gemm.a_scaling.is_set() || gemm.b_scaling.is_set()) {
      if (!use_block_scales(gemm)) append(out, rewrite_block(unpack_scaled(where_, gemm)));
      return;
    }
    if (const std::optional<Block> loops = in_patches(gemm)) return append(out, rewrite_block(*loops));
    const auto type = tensor_core_type(gemm, lowering_.target);
    const auto is_matrix = [](const View& view) {
      return as_integer(view->shape[0]) > 1 && as_integer(view->shape[1]) > 1;
    };
    const bool has_tensor_shape = is_matrix(gemm.a) && is_matrix(gemm.b) && is_matrix(gemm.c);
    if (gemm.b->buffer->space == Space::fragment) gemm.b = moved_to_shared(gemm.b);
    if (type && has_tensor_shape) return use_tensor_cores(gemm, *type);
    remark("this gemm uses multiply-adds: " +
           (type ? "tensor cores need static extents above 1" : why_not_tensor_cores(gemm)));
    if (gemm.a->buffer->space == Space::fragment) gemm.a = moved_to_shared(gemm.a);
    multiply_add(gemm);
  }

 private:
  struct OpenLoop {
    Stmt stmt;
    Block before;
    Block after;
  };

  void remark(std::string message) { lowering_.remarks.push_back({where_, std::move(message)}); }
  void copy(const View& from, const View& to) { out_->push_back(make(where_, Copy{from, to, constant(0, to->dtype)})); }

  /// A result in memory that is too large for registers is made a patch at a time.
  std::optional<Block> in_patches(Gemm gemm) {
    const auto shape = static_shape(gemm.c->shape);
    const int64_t most = max_accumulators * lowering_.group.size;
    if (!shape || !is_memory(gemm.c->buffer) || saturating_product(*shape) <= most ||
        may_overlap(gemm.a, gemm.c, analyzer_) || may_overlap(gemm.b, gemm.c, analyzer_))
      return std::nullopt;
    std::vector<int64_t> patch = *shape;
    while (saturating_product(patch) > most / 2) {
      int64_t& longer = patch[patch[0] < patch[1] ? 1 : 0];
      longer = int64_t{16} * tiles_in(longer, 32);
    }
    Block out;
    for (View* operand : {&gemm.a, &gemm.b})
      if ((*operand)->buffer->space == Space::fragment) *operand = moved_to_shared(*operand);
    // A shorter last patch has code of its own, since only tensors can be sliced past their ends.
    for (const bool is_last_row : {false, true}) {
      for (const bool is_last_column : {false, true}) {
        const Indices at(2);
        std::vector<Cut> cuts;
        std::vector<int64_t> counts;
        for (const int axis : {0, 1}) {
          const bool is_last = axis == 0 ? is_last_row : is_last_column;
          const int64_t whole_patches = (*shape)[axis] / patch[axis];
          const int64_t rest = (*shape)[axis] % patch[axis];
          cuts.push_back({(is_last ? constant(whole_patches) : at.values[axis]) * patch[axis],
                          constant(is_last ? rest : patch[axis])});
          counts.push_back(is_last ? std::min<int64_t>(rest, 1) : whole_patches);
        }
        if (counts[0] == 0 || counts[1] == 0) continue;
        Gemm part = gemm;
        part.a = sliced(gemm.a, {cuts[0], {constant(0), gemm.a->shape[1]}});
        part.b = sliced(gemm.b, {{constant(0), gemm.b->shape[0]}, cuts[1]});
        part.c = sliced(gemm.c, cuts);
        const Stmt columns =
            counted_loop(where_, at.variables[1], constant(counts[1]), {make(where_, part)}, For::Kind::rolled);
        out.push_back(counted_loop(where_, at.variables[0], constant(counts[0]), {columns}, For::Kind::rolled));
      }
    }
    return out;
  }

  View moved_to_shared(const View& operand) {
    remark(fmt::format("'{}' goes through shared memory to be an operand of this gemm", operand->buffer->name));
    const bool is_transposed = operand->kind == ViewNode::Kind::transpose;
    const View source = is_transposed ? operand->base : operand;
    const View tile = allocate_like(where_, source, Space::shared, source->dtype, analyzer_, *out_);
    copy(source, tile);
    return is_transposed ? transposed(tile) : tile;
  }

  /// Whether `a` comes from an accumulator whose rows several warps share, each of which would need all of them.
  bool has_shared_rows(const View& a) const {
    return std::ranges::any_of(lowering_.fragment_layouts, [&](const auto& entry) {
      return groups_.are_connected(entry.first, a->buffer) &&
             static_shape(entry.first->shape) == static_shape(a->shape) && entry.second.axes[1].size() > 1 &&
             entry.second.axes[1].back().source == Digit::Source::warp;
    });
  }

  /// `view` as a whole fragment of `dtype` in `layout`: itself if it is or can become one, else a new one.
  View as_fragment(const View& view, DType dtype, const std::optional<Layout>& layout, bool may_be_itself = true) {
    const bool fits = may_be_itself && is_whole_fragment(view) && view->dtype == dtype;
    if (fits && (!layout || lowering_.fragment_layouts.try_emplace(view->buffer, *layout).first->second == *layout))
      return view;
    const View fragment = allocate_like(where_, view, Space::fragment, dtype, analyzer_, *out_);
    if (layout) lowering_.fragment_layouts[fragment->buffer] = *layout;
    return fragment;
  }

  /// A tile is converted once for the block. Otherwise each warp converts the elements that it loads, one by one.
  View converted(const View& operand, DType type) {
    if (operand->dtype == type || operand->buffer->space != Space::shared) return operand;
    const bool is_transposed = operand->kind == ViewNode::Kind::transpose;
    const View source = is_transposed ? operand->base : operand;
    const View tile = allocate_like(where_, source, Space::shared, type, analyzer_, *out_);
    copy(source, tile);
    return is_transposed ? transposed(tile) : tile;
  }

  /// Whether wgmma takes the gemm only once its 8-bit floats have 16 bits, which is exact.
  bool needs_wider_floats(const Gemm& gemm, DType type) {
    if (size_of(type) > 1 || !is_float(type) || objection_to_warpgroups(gemm, f16)) return false;
    const auto is_k_major = [&](const View& operand) {
      return operand->buffer->space == Space::shared && as_integer(normalize(operand).strides[1]) == 1;
    };
    return !is_k_major(gemm.a) || !is_k_major(transposed(gemm.b));
  }

  bool use_block_scales(Gemm gemm) {
    const bool by_warps = lowering_.target.has(feature::block_scaled_mma);
    if (!by_warps && !has_tcgen05()) return false;
    Block widening;
    gemm = with_float8_operands(where_, gemm, widening);
    const char* objection = objection_to_block_scales(gemm);
    std::string lacking = objection ? objection : "";
    if (objection || (!by_warps && !tcgen05_.plan(gemm, f8e4m3, lacking))) {
      remark("this gemm unpacks its operands, since block-scaled instructions need " + lacking);
      return false;
    }
    append(*out_, widening);
    View& a_scales = gemm.a_scaling.scales[0];
    View& b_scales = gemm.b_scaling.scales[0];
    a_scales = arrange_scales(where_, a_scales, lowering_, *out_);
    b_scales = transposed(arrange_scales(where_, transposed(b_scales), lowering_, *out_));
    use_tensor_cores(gemm, f8e4m3);
    return true;
  }

  bool has_tcgen05() const {
    return lowering_.target.has(feature::tcgen05) && lowering_.kernel().options.tensor_memory;
  }

  /// A strip that fills no large instruction either way round misses nothing.
  static bool is_strip(const Gemm& gemm) { return extent_of(gemm.c, 0) <= 16 && extent_of(gemm.c, 1) <= 32; }

  /// tcgen05 has no registers in which to promote its sums, so the block does that.
  void add_integer_product(const Gemm& gemm, DType type) {
    Gemm exact = gemm;
    exact.c = allocate_like(where_, gemm.c, Space::fragment, i32, analyzer_, *out_);
    exact.clear = true;
    use_tensor_cores(exact, type);
    if (gemm.clear) return copy(exact.c, gemm.c);
    const Indices at(2);
    const AccessPtr sum(gemm.c, reads | writes);
    const Expr zero = constant(0, f32);
    const Expr total = sum.load(at.values, zero) + AccessPtr(exact.c, reads).load(at.values, zero);
    out_->push_back(at.parallel(where_, gemm.c->shape, {sum.store(where_, at.values, total)}));
  }

  GemmPlan plan_for(const Gemm& gemm, DType type, bool sums_integers_in_floats) {
    std::string lacking;
    std::optional<GemmPlan> plan =
        has_tcgen05() ? tcgen05_.plan(gemm, type, lacking) : plan_for_warpgroups(gemm, type, sums_integers_in_floats);
    if (!lacking.empty() && !is_strip(gemm)) remark("this gemm uses mma.sync, since tcgen05 needs " + lacking);
    if (!plan)
      plan = plan_for_warps(gemm, type,
                            sums_integers_in_floats || loses_bits(gemm, *lowering_.target.mma(Family::warp, type)));
    if ((gemm.hints.stage > 0 || gemm.hints.order != 0) && (plan->columns == 0 || plan->promotes))
      remark("'.stage' and '.order' are dropped: this gemm ends before the next statement starts");
    const int warps_along_m = plan->layout.select({0}).distinct_threads() / 8;
    if (gemm.hints.warps_along_m > 0 && gemm.hints.warps_along_m != warps_along_m)
      remark(fmt::format("'.warps_along_m' is dropped, and {} are used: {}", warps_along_m,
                         plan->slabs.rows > 0 ? "tensor memory decides which warp has which rows"
                                              : "it must divide the block's warps, and for wgmma be a multiple of 4 "
                                                "that leaves each warp a multiple of 16 rows"));
    if (plan->layout.span(0) != extent_of(gemm.c, 0) || plan->layout.span(1) != extent_of(gemm.c, 1) ||
        extent_of(gemm.a, 1) % step_elements(type) != 0)
      remark("this gemm is padded to the shapes of the tensor cores' instructions");
    return *plan;
  }

  void use_tensor_cores(Gemm gemm, DType type) {
    const DType sum = gemm_accumulator_type(type, type, gemm.c->dtype);
    const bool sums_integers_in_floats = is_integer(type) && is_float(sum);
    const bool suits_tcgen05 = has_tcgen05() && !tcgen05_.objection_to_shapes(gemm, type);
    if (suits_tcgen05 && sums_integers_in_floats && gemm.b->buffer->space == Space::shared &&
        gemm.a->buffer->space != Space::global)
      return add_integer_product(gemm, type);
    // A fragment holds pairs along K, which f64's instruction does not take.
    if (gemm.a->buffer->space == Space::fragment &&
        (type == f64 || has_shared_rows(gemm.a) || (suits_tcgen05 && !tcgen05_.can_hold_a(gemm, type))))
      gemm.a = moved_to_shared(gemm.a);
    if (lowering_.budget.is_generous && needs_wider_floats(gemm, type)) {
      remark("this gemm multiplies in f16, since wgmma takes 8-bit operands only from tiles with K along their rows");
      type = f16;
    }
    if (lowering_.budget.is_generous && size_of(type) == 2) {
      gemm.a = converted(gemm.a, type);
      gemm.b = converted(gemm.b, type);
    }
    const GemmPlan plan = plan_for(gemm, type, sums_integers_in_floats);
    View a = gemm.a;
    if (a->buffer->space == Space::fragment) {
      const int64_t depth = int64_t{tiles_in(extent_of(a, 1), step_elements(type))} * step_elements(type);
      a = as_fragment(gemm.a, plan.slabs.rows > 0 ? type : a->dtype,
                      accumulator_layout(plan.layout.axes[0], depth, {}, warp_size), a->buffer != gemm.c->buffer);
      if (a != gemm.a) copy(gemm.a, a);
    }
    lowering_.uses_tensor_cores = true;
    const bool splits_depth = plan.layout.axes.size() > 2;
    const View sums = as_fragment(gemm.c, sum, splits_depth ? std::nullopt : std::optional(plan.layout));
    if (sums != gemm.c && !gemm.clear) copy(gemm.c, sums);
    const TileGemm product{a,          gemm.b,     sums->buffer,   gemm.clear,    type, plan.columns, plan.promotes,
                           gemm.hints, plan.slabs, gemm.a_scaling, gemm.b_scaling};
    if (product.uses_tensor_memory()) tcgen05_.adopt(product);
    splits_depth ? sum_parts(product, plan.layout, sums == gemm.c) : out_->push_back(make(where_, product));
    if (sums != gemm.c) copy(sums, gemm.c);
  }

  /// Each warp multiplies a part of K. The parts are added up once, after the loops that only add to the accumulator.
  void sum_parts(TileGemm product, const Layout& layout, bool may_wait) {
    const Buffer sums = product.accumulator;
    const auto only_adds = [&](const OpenLoop& loop) {
      int uses = 0;
      for_each_stmt({loop.stmt}, [&](const Stmt& stmt) {
        uses += own_effects(stmt).on(sums) != 0 || (stmt.as<Allocate>() && stmt.as<Allocate>()->buffer == sums) ? 1 : 0;
      });
      return may_wait && !product.clear && uses == 1 && !exits_early({loop.stmt});
    };
    const auto loop = std::ranges::find_if(loops_, only_adds);
    const bool waits = loop != loops_.end();
    Block& before = waits ? loop->before : *out_;
    std::vector<int64_t> shape = *static_shape(sums->shape);
    shape.push_back(layout.span(2));
    const Buffer parts = allocate(where_, sums->name + "_parts", Space::fragment, sums->dtype, shape, before);
    lowering_.fragment_layouts[parts] = layout;
    if (waits) before.push_back(make(where_, Fill{whole(parts), constant(0, parts->dtype)}));
    const Reduce total{{whole(parts)}, {whole(sums)}, 2, product.clear, {Combiner::Kind::sum}};
    product.accumulator = parts;
    product.clear = !waits;
    out_->push_back(make(where_, product));
    (waits ? loop->after : *out_).push_back(make(where_, total));
  }

  /// Whether the instruction would sum over more of K than it may without promotion.
  bool loses_bits(const Gemm& gemm, const MmaInstruction& instruction) const {
    return instruction.loses_bits && !lowering_.kernel().options.fast_math &&
           !(gemm.clear && extent_of(gemm.a, 1) <= max_lossy_depth);
  }

  GemmPlan plan_for_warps(const Gemm& gemm, DType type, bool promotes) const {
    const WarpGrid grid = choose_warp_grid(gemm, type, groups_, lowering_.group.size / warp_size);
    const std::vector<Digit> row_digits = {{Digit::Source::lane, 8, 4},
                                           {Digit::Source::reg, 2},
                                           {Digit::Source::reg, tiles_in(extent_of(gemm.c, 0), 16 * grid.down)},
                                           {Digit::Source::warp, grid.down, warp_size}};
    return {accumulator_layout(row_digits, extent_of(gemm.c, 1), grid, warp_size), 0, promotes};
  }

  /// What the block or the shapes lack for wgmma; null if nothing.
  const char* objection_to_warpgroups(const Gemm& gemm, DType type) const {
    if (!lowering_.target.mma(Family::warpgroup, type)) return "operands other than f64";
    if (const char* lacking = type == f32 ? objection_to_tf32(gemm, lowering_) : nullptr) return lacking;
    if (lowering_.group.size % warpgroup_size != 0) return "a multiple of 128 threads";
    if (extent_of(gemm.c, 0) % 64 != 0) return "a multiple of 64 rows";
    if (extent_of(gemm.c, 1) % 8 != 0) return "a multiple of 8 columns";
    return extent_of(gemm.a, 1) % step_elements(type) != 0 ? "a multiple of 32 bytes along K" : nullptr;
  }

  std::optional<GemmPlan> plan_for_warpgroups(const Gemm& gemm, DType type, bool promotes) {
    if (!lowering_.target.has(feature::wgmma) || is_strip(gemm)) return std::nullopt;
    const auto decline = [&](std::string_view why) {
      remark(fmt::format("this gemm uses mma.sync, since wgmma needs {}", why));
      return std::nullopt;
    };
    if (const char* why = objection_to_warpgroups(gemm, type)) return decline(why);
    const MmaInstruction& instruction = *lowering_.target.mma(Family::warpgroup, type);
    const int64_t rows = extent_of(gemm.c, 0);
    const int64_t columns = extent_of(gemm.c, 1);
    const bool a_is_held = gemm.a->buffer->space == Space::fragment;
    if (a_is_held && size_of(type) != 2) return decline("an 8-bit operand in a shared tile");
    for (const View& operand : {gemm.a, transposed(gemm.b)}) {
      const std::string& name = operand->buffer->name;
      if (operand == gemm.a && a_is_held) continue;
      if (operand->buffer->space != Space::shared) return decline(fmt::format("'{}' in a shared tile", name));
      if (size_of(type) > 1 && operand->dtype != type)
        return decline(fmt::format("'{}' in {}, for which shared memory has no room", name, name_of(type)));
      if (!instruction.takes_mn_major && as_integer(normalize(operand).strides[1]) != 1)
        return decline(fmt::format("K along the rows of '{}', at 8 bits", name));
    }
    promotes |= loses_bits(gemm, instruction);

    const int groups = lowering_.group.size / warpgroup_size;
    const int asked = gemm.hints.warps_along_m / 4;
    const bool follows_hint =
        asked > 0 && gemm.hints.warps_along_m % 4 == 0 && groups % asked == 0 && rows / 64 % asked == 0;
    const int down = follows_hint ? asked : static_cast<int>(std::gcd<int64_t>(groups, rows / 64));
    const auto a = a_is_held ? std::nullopt : SharedOperand::of(gemm.a, 64, lowering_);
    for (int across = groups / down; across > 0 && (a_is_held || a); --across) {
      if (groups / down % across != 0 || columns % across != 0) continue;
      const int64_t held = promotes ? rows / down * columns / across / warpgroup_size : 0;
      const int piece = widest_piece(gemm.b, columns / across, type, held);
      if (piece == 0) continue;
      adopt_operands(gemm.a, 64, gemm.b, piece, lowering_);
      const std::vector<Digit> row_digits = {{Digit::Source::lane, 8, 4},
                                             {Digit::Source::reg, 2},
                                             {Digit::Source::warp, 4, warp_size},
                                             {Digit::Source::reg, static_cast<int>(rows / 64 / down)},
                                             {Digit::Source::warp, down, warpgroup_size}};
      const int left = groups / down / across;
      const WarpGrid grid{down, across, may_split_depth(gemm, type, left) ? left : 1};
      return GemmPlan{accumulator_layout(row_digits, columns, grid, warpgroup_size), piece, promotes};
    }
    return decline(what_tiles_need(a_is_held || a ? gemm.b : gemm.a));
  }

  /// The largest N of one wgmma that divides `columns`, beside `held` other accumulators; 0 if there is none.
  int widest_piece(const View& b, int64_t columns, DType type, int64_t held) {
    constexpr int64_t least_accumulators = 16;
    const int64_t room = registers_at_launch(lowering_.group.size + warpgroup_size) - working_registers;
    const int64_t spare = held == 0 ? room : consumer_registers(lowering_.group.size) - working_registers - held;
    for (int piece = static_cast<int>(2 * std::clamp(std::min(room, spare), least_accumulators, int64_t{128})) / 8 * 8;
         piece > 0; piece -= 8) {
      const bool exists = is_float(type) || piece <= 32 || piece % 16 == 0;
      if (exists && columns % piece == 0 && SharedOperand::of(transposed(b), piece, lowering_)) return piece;
    }
    return 0;
  }

  static Expr plus_product(const Expr& sum, const Expr& a, const Expr& b) {
    return is_float(sum.dtype()) ? call(Op::fma, {a, b, sum}) : wrapping(Op::add, sum, wrapping(Op::mul, a, b));
  }

  void multiply_add(const Gemm& gemm) {
    const DType type = gemm_accumulator_type(gemm.a->dtype, gemm.b->dtype, gemm.c->dtype);
    const Expr zero = constant(0, type);
    const Indices at(2);
    const Variable k = make_variable("k");
    const Expr a = AccessPtr(gemm.a, reads).load({at.values[0], k}, zero);
    const Expr b = AccessPtr(gemm.b, reads).load({k, at.values[1]}, zero);
    if (saturating_product(capacity_of(gemm.c, analyzer_)) > max_held_elements * lowering_.group.size)
      return dot_products(gemm, at, k, a, b);

    // With K outermost, a thread reads each operand once for all its accumulators.
    const View sums = as_fragment(gemm.c, type, std::nullopt);
    if (gemm.clear) out_->push_back(make(where_, Fill{sums, zero}));
    if (sums != gemm.c && !gemm.clear) copy(gemm.c, sums);
    const AccessPtr sum(sums, reads | writes);
    const Stmt update = sum.store(where_, at.values, plus_product(sum.load(at.values, zero), a, b));
    out_->push_back(counted_loop(where_, k, gemm.a->shape[1], {at.parallel(where_, sums->shape, {update})}));
    if (sums != gemm.c) copy(sums, gemm.c);
  }

  /// For a result that is too large to hold.
  void dot_products(const Gemm& gemm, const Indices& at, const Variable& k, const Expr& a, const Expr& b) {
    const AccessPtr result(gemm.c, reads | writes);
    const Expr zero = constant(0, a.dtype());
    const Variable sum = make_variable("sum", zero.dtype(), true);
    out_->push_back(
        at.parallel(where_, gemm.c->shape,
                    {make(where_, Let{sum, gemm.clear ? zero : result.load(at.values, zero)}),
                     counted_loop(where_, k, gemm.a->shape[1], {make(where_, Assign{sum, plus_product(sum, a, b)})}),
                     result.store(where_, at.values, sum)}));
  }

  Lowering& lowering_;
  FragmentGroups groups_;
  Tcgen05Planner tcgen05_;
  std::vector<OpenLoop> loops_;
  Location where_;
  Block* out_ = nullptr;
};

}  // namespace

void expand_gemms(Lowering& lowering) { lowering.program = GemmExpander(lowering).rewrite_block(lowering.program); }

}  // namespace tilepp::lower
