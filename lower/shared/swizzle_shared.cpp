// Replays each access of a tile for one warp, under each candidate swizzle, and counts the wavefronts.

#include <array>
#include <bit>
#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/decisions.h"
#include "lower/layout/layout_function.h"
#include "lower/mma/block_scales.h"
#include "lower/passes.h"
#include "lower/shared/swizzle_atoms.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int bank_count = 32;
constexpr int bank_bytes = 4;
/// log2 of the bytes that all banks hold side by side.
constexpr int row_bits = 7;

struct WarpAccess {
  std::array<int64_t, warp_size> addresses;
  int bytes;

  bool operator==(const WarpAccess&) const = default;
};

struct TileUse {
  std::vector<WarpAccess> accesses;
  int widest = 1;
  bool is_addressed = false;  ///< An instruction takes its address, and expects the order that it has.
};

/// The offset in one lane of the first warp, with every other variable and every load taken as 0.
Scalar sample(const Expr& expr, const ThreadGroup& group, int lane, const Substitution& lets, int depth = 0) {
  constexpr int max_depth = 4;
  if (const auto* value = expr.as<Scalar>()) return *value;
  const Scalar zero = Scalar::from_integer(0, expr.dtype());
  if (const auto* variable = expr.as<Variable>()) {
    if (*variable == group.lane || *variable == group.thread) return Scalar::from_integer(lane);
    const auto let = lets.find(*variable);
    return let != lets.end() && depth < max_depth ? sample(let->second, group, lane, lets, depth + 1) : zero;
  }
  const auto* node = expr.as<Call>();
  if (!node) return zero;
  std::array<Scalar, 3> operands;
  for (size_t i = 0; i < node->operands.size(); ++i) operands[i] = sample(node->operands[i], group, lane, lets, depth);
  return evaluate(node->op, expr.dtype(), {operands.data(), node->operands.size()}).value_or(zero);
}

int64_t swizzled(int64_t address, const Swizzle& swizzle) {
  return address ^ ((address >> swizzle.shift) & (((int64_t{1} << swizzle.bits) - 1) << swizzle.base));
}

/// A wide access is served a half or a quarter of a warp at a time.
int wavefronts(const WarpAccess& access, const Swizzle& swizzle) {
  const int lanes_at_once = warp_size / std::max(access.bytes / bank_bytes, 1);
  int total = 0;
  for (int first = 0; first < warp_size; first += lanes_at_once) {
    std::array<int64_t, warp_size> words{};
    std::array<int, bank_count> load{};
    int distinct = 0;
    for (int lane = first; lane < first + lanes_at_once; ++lane) {
      const int64_t word = swizzled(access.addresses[lane], swizzle) / bank_bytes;
      if (std::find(words.begin(), words.begin() + distinct, word) != words.begin() + distinct) continue;
      words[distinct++] = word;
      ++load[word & (bank_count - 1)];
    }
    total += *std::ranges::max_element(load);
  }
  return total;
}

Swizzle best_swizzle(const Buffer& tile, const TileUse& use) {
  const auto cost = [&](const Swizzle& swizzle) {
    int total = 0;
    for (const WarpAccess& access : use.accesses) total += wavefronts(access, swizzle);
    return total;
  };
  int least = 0;
  for (const WarpAccess& access : use.accesses) least += std::max(access.bytes / bank_bytes, 1);
  Swizzle best;
  int best_cost = cost(best);
  const int least_base = std::countr_zero(static_cast<unsigned>(std::max(use.widest, bank_bytes)));
  const int64_t bytes = element_count(tile) * size_of(tile->dtype);
  for (int base = least_base; base < row_bits; ++base) {
    for (int from = row_bits; best_cost > least && (int64_t{1} << from) < bytes; ++from) {
      for (int bits = row_bits - base; bits > 0; --bits) {
        const Swizzle candidate{bits, base, from - base};
        if (const int candidate_cost = cost(candidate); candidate_cost < best_cost) {
          best = candidate;
          best_cost = candidate_cost;
        }
      }
    }
  }
  return best;
}

int bytes_of(const Stmt& stmt, const Pointer& pointer) {
  int bytes = stmt.as<Move>() ? stmt.as<Move>()->bytes : size_of(pointer.dtype);
  for_each_operand(stmt, [&](const Expr& operand) {
    for_each_node(operand, [&](const Expr& node) {
      if (const auto* address = node.as<AddressOf>(); address && buffer_of(address->place) == pointer.buffer)
        bytes = address->bytes;
    });
  });
  return bytes;
}

std::unordered_map<Buffer, TileUse> survey(const Lowering& lowering) {
  std::unordered_map<Buffer, TileUse> uses;
  Substitution lets;
  for_each_stmt(lowering.program, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) lets[let->variable] = let->value;
    for_each_access(stmt, [&](const Place& place, unsigned) {
      const auto& pointer = std::get<Pointer>(place);
      if (pointer.buffer->space != Space::shared) return;
      WarpAccess access{{}, bytes_of(stmt, pointer)};
      for (int lane = 0; lane < warp_size; ++lane)
        access.addresses[lane] =
            (sample(pointer.offset, lowering.group, lane, lets).integer() & INT32_MAX) * pointer.unit;
      TileUse& use = uses[pointer.buffer];
      use.widest = std::max(use.widest, access.bytes);
      use.is_addressed |= access.bytes == 0;
      if (std::ranges::find(use.accesses, access) == use.accesses.end()) use.accesses.push_back(access);
    });
  });
  return uses;
}

class Swizzler : public AnalyzingRewriter {
 public:
  explicit Swizzler(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Place rewrite_place(const Place& place) override {
    auto pointer = std::get<Pointer>(Rewriter::rewrite_place(place));
    if (const auto order = lowering_.tile_orders.find(pointer.buffer); order != lowering_.tile_orders.end())
      pointer.offset = simplify(place_in(*order->second, pointer), analyzer_);
    const auto found = lowering_.swizzles.find(pointer.buffer);
    if (found == lowering_.swizzles.end() || found->second.bits == 0) return pointer;
    if (lowering_.atom_tiles.contains(pointer.buffer))
      pointer.offset =
          simplify(SwizzleAtoms::of(pointer.buffer, lowering_)->place(pointer.offset, pointer.unit), analyzer_);

    // Multiples of the pattern's period stay outside it, where they become constants of the instruction.
    const auto [bits, base, shift] = found->second;
    const int64_t period = (int64_t{1} << (base + shift + bits)) / pointer.unit;
    const Linear sum = analyzer_.linear(pointer.offset, Analyzer::Names::kept);
    Linear inside = sum.filtered([&](const Linear::Term& term) { return term.factor % period != 0; });
    Linear outside = sum.filtered([&](const Linear::Term& term) { return term.factor % period == 0; });
    inside.constant = sum.constant % period;
    outside.constant = sum.constant - inside.constant;
    const Flipped parts = flipped(inside, (((int64_t{1} << bits) - 1) << base) / pointer.unit, shift);
    if (as_integer(parts.xored) == 0) {
      pointer.offset = outside.expr() + parts.own + parts.added;
      return pointer;
    }
    // The XOR comes last, on a whole address in bytes, so that it is the one instruction that an access adds.
    const Linear moving = outside.filtered([&](const Linear::Term& term) { return !becomes_constant(term.atom); });
    Linear fixed = outside.filtered([&](const Linear::Term& term) { return becomes_constant(term.atom); });
    fixed.constant = outside.constant;
    const int unit = std::exchange(pointer.unit, 1);
    pointer.offset =
        exclusive_or((moving.expr() + parts.own) * unit, parts.xored * unit) + (fixed.expr() + parts.added) * unit;
    return pointer;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* loop = stmt.as<For>(); loop && loop->kind == For::Kind::unrolled) unrolled_.insert(loop->index);
    AnalyzingRewriter::rewrite_stmt(stmt, out);
  }

 private:
  /// `(own ^ xored) + added`, of which the last two are constants once loops are unrolled.
  struct Flipped {
    Expr own;
    Expr xored = constant(0);
    Expr added = constant(0);
  };

  /// `offset` with its bits in `mask` flipped by those `shift` places above.
  ///
  /// XOR distributes over terms that share no bits. So a thread swizzles its own part once, and each unrolled access
  /// XORs that with one constant and adds another. Neither NVRTC nor ptxas finds this reliably.
  Flipped flipped(const Linear& offset, int64_t mask, int shift) const {
    const auto flips = [&](const Linear& part) {
      return (bits_of(part) >> shift & mask) == 0
                 ? constant(0)
                 : call(Op::bit_and, {call(Op::shr, {part.expr(), constant(shift)}), constant(mask)});
    };
    const Linear own = offset.filtered([&](const Linear::Term& term) { return !becomes_constant(term.atom); });
    Linear fixed = offset.filtered([&](const Linear::Term& term) { return becomes_constant(term.atom); });
    fixed.constant = offset.constant;
    const int64_t fixed_bits = bits_of(fixed);
    if ((bits_of(own) & fixed_bits) != 0) return {exclusive_or(offset.expr(), flips(offset))};
    const auto part_in = [&](int64_t wanted) {
      if ((fixed_bits & wanted) == 0) return constant(0);
      return (fixed_bits & ~wanted) == 0 ? fixed.expr()
                                         : call(Op::bit_and, {fixed.expr(), constant(fixed_bits & wanted)});
    };
    return {exclusive_or(own.expr(), flips(own)), exclusive_or(part_in(mask), flips(fixed)), part_in(~mask)};
  }

  static Expr exclusive_or(const Expr& a, const Expr& b) {
    return as_integer(a) == 0 ? b : as_integer(b) == 0 ? a : call(Op::bit_xor, {a, b});
  }

  bool becomes_constant(const Expr& atom) const {
    bool is_fixed = !atom->reads_state;
    for_each_node(
        atom, [&](const Expr& node) { is_fixed &= !node.as<Variable>() || unrolled_.contains(*node.as<Variable>()); });
    return is_fixed;
  }

  /// A mask of the bits that may be set.
  int64_t bits_of(const Linear& sum) const {
    const auto spanned = [&](const Linear& part) -> int64_t {
      const Interval values = analyzer_.range(part);
      if (!values.within({0, INT32_MAX})) return -1;
      const int64_t divisor = std::max<int64_t>(analyzer_.divisor(part), 1);
      return ((int64_t{1} << std::bit_width(static_cast<uint64_t>(values.high))) - 1) & -(divisor & -divisor);
    };
    int64_t bits = sum.constant;
    for (const Linear::Term& term : sum.terms) {
      const int64_t more = spanned(Linear{{term}});
      if ((bits & more) != 0) return spanned(sum);  // It may carry.
      bits |= more;
    }
    return bits;
  }

  Lowering& lowering_;
  std::unordered_set<Variable> unrolled_;
};

TileOrder row_major_order(TileOrder order) {
  order.place.value = constant(0);
  order.span = 1;
  for (size_t axis = 0; axis < order.shape.size(); ++axis) {
    order.place.value = order.place.value * order.shape[axis] + order.place.indices[axis];
    order.span *= order.shape[axis];
  }
  return order;
}

/// Asks the Swizzler itself where each run of the tile goes.
SwizzleDecision describe_swizzle(const Buffer& tile, const Swizzle& swizzle, Lowering& lowering) {
  SwizzleDecision decision{tile, swizzle,
                           lowering.atom_tiles.contains(tile) ? SwizzleAtoms::of(tile, lowering)->bytes() : 0};
  const int run = 1 << swizzle.base;
  Swizzler swizzler(lowering);
  for (int64_t index = 0; index * run < element_count(tile) * size_of(tile->dtype); ++index) {
    const Place place = swizzler.rewrite_place(Pointer{tile, constant(index * run), 1, u8});
    decision.run_offsets.push_back(static_cast<int>(as_integer(std::get<Pointer>(place).offset).value()));
  }
  return decision;
}

}  // namespace

void swizzle_shared(Lowering& lowering) {
  for (const auto& [tile, use] : survey(lowering)) {
    const auto [entry, is_free] = lowering.swizzles.try_emplace(tile);
    if (is_free && !use.is_addressed) entry->second = best_swizzle(tile, use);
    // The user's layout may be too fine for a view of wider elements.
    if ((1 << entry->second.base) < use.widest) entry->second = {};
    const auto order = lowering.tile_orders.find(tile);
    if (order != lowering.tile_orders.end() && !is_in_scale_pieces(tile, lowering) &&
        (use.is_addressed || order->second->run_bytes < use.widest))
      order->second = std::make_shared<const TileOrder>(row_major_order(*order->second));
  }
  if (!lowering.tile_orders.empty() ||
      std::ranges::any_of(lowering.swizzles, [](const auto& entry) { return entry.second.bits > 0; }))
    lowering.program = Swizzler(lowering).rewrite_block(lowering.program);
  if (!lowering.decisions) return;
  // Larger tiles are refused next.
  for (const auto& [tile, swizzle] : lowering.swizzles)
    if (swizzle.bits > 0 && element_count(tile) * size_of(tile->dtype) <= lowering.target.max_shared_bytes)
      lowering.decisions->swizzles.push_back(describe_swizzle(tile, swizzle, lowering));
  for (const auto& [tile, order] : lowering.tile_orders) {
    const Swizzle runs{.base = std::countr_zero(static_cast<unsigned>(order->run_bytes))};
    lowering.decisions->swizzles.push_back(describe_swizzle(tile, runs, lowering));
  }
}

}  // namespace tilepp::lower
