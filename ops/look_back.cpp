#include "ops/look_back.h"

#include "ops/copy.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr int fan = warp_size;
/// The ticket counter has a cache line to itself.
constexpr int first_node_word = 16;
constexpr uint64_t ready = uint64_t{1} << 32;
constexpr AtomicOptions relaxed{.order = MemoryOrder::relaxed};

DType bits_type(DType dtype) { return integer_type(size_of(dtype), false); }

}  // namespace

LookBack::LookBack(Builder& builder, const Monoid& monoid, const Expr& lines, const Expr& tiles)
    : T(builder),
      monoid_(monoid),
      parts_(size_of(monoid.dtype) == 8 ? 2 : 1),
      tiles_(tiles),
      nodes_per_line_(T.let(tiles + tiles / fan, "nodes_per_line")),
      state_(T.alloc_global({T.let(padded(first_node_word + lines * nodes_per_line_ * parts_), "words")}, u64,
                            "look_back")) {
  fill(T, state_, 0);
}

Expr LookBack::take_ticket(const Expr& blocks) const {
  // The clamp changes nothing, but lets the compiler index with 32 bits.
  return T.let(T.max(T.min(T.cast(T.atomic_add(state_(0), 1), i64), blocks - 1), 0), "ticket");
}

Element LookBack::word(const Expr& line, const Expr& node, int part) const {
  return state_(first_node_word + (line * nodes_per_line_ + node) * parts_ + part);
}

Expr LookBack::packed(const Expr& value, int part) const {
  const Expr bits = is_float(monoid_.dtype) ? T.reinterpret(value, bits_type(monoid_.dtype)) : value;
  return T.cast(T.cast(T.cast(bits, u64) >> (32 * part), u32), u64) | ready;
}

void LookBack::store(const Expr& line, const Expr& node, const Expr& value) const {
  for (int part = 0; part < parts_; ++part) T.atomic_store(word(line, node, part), packed(value, part), relaxed);
}

void LookBack::peek(const Expr& is_needed, const Expr& line, const Expr& node, const Region& words) const {
  for (int part = 0; part < parts_; ++part) {
    words(part) = packed(monoid_.identity(), part);
    T.If(is_needed, [&] { words(part) = T.atomic_load(word(line, node, part), relaxed); });
  }
}

Expr LookBack::total_in_warp(const Expr& line, const Expr& node, const Region& words) const {
  Expr bits = uint64_t{0};
  for (int part = 0; part < parts_; ++part) {
    T.While([&] { return words(part) < ready; }, [&] { words(part) = T.atomic_load(word(line, node, part), relaxed); });
    bits = bits | (words(part) & (ready - 1)) << (32 * part);
  }
  const DType dtype = monoid_.dtype;
  Var total =
      T.alloc_var(dtype, is_float(dtype) ? T.reinterpret(T.cast(bits, bits_type(dtype)), dtype) : bits, "total");
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const Expr other = T.shuffle_xor(total, distance);
    total = monoid_(total, other);
  }
  return total;
}

Region LookBack::publish(const Region& totals, const Place& place) const {
  const Region shared = T.alloc_shared(totals.extents(), monoid_.dtype, "tile_totals");
  for (auto i : T.Parallel(totals.shape(0))) {
    store(place.first_line + i, place.tile, totals(i));
    shared(i) = totals(i);
  }
  return shared;
}

Region LookBack::wait_for_earlier(const Region& totals, const Place& place, int threads) const {
  const Expr& first_line = place.first_line;
  const Expr& tile = place.tile;
  const index_t lines = *totals.shape(0).constant();
  const index_t warps = std::min<index_t>(threads / warp_size, lines);
  const index_t rounds = (lines + warps - 1) / warps;
  const Region earlier = T.alloc_shared({lines}, monoid_.dtype, "earlier");
  const Expr group = T.let(tile / fan, "group");
  const Expr ends_group = tile % fan == fan - 1;
  const Expr ends_section = tile % (fan * fan) == fan * fan - 1;

  for (auto thread : T.Threads()) {
    const Expr lane = thread % warp_size;
    const Expr near_node = group * fan + lane;
    const Expr far_group = group / fan * fan + lane;
    const Region near = T.alloc_local({rounds, parts_}, u64, "near");
    const Region far = T.alloc_local({rounds, parts_}, u64, "far");
    const Region in_group = T.alloc_local({rounds}, monoid_.dtype, "in_group");
    const auto for_each_line = [&](Callback<void(Expr round, Expr i)> body) {
      for (auto round : T.Unroll(rounds)) {
        const Expr i = round * (threads / warp_size) + thread / warp_size;
        T.If(i < lines, [&] { body(round, i); });
      }
    };
    const auto publish_if = [&](const Expr& condition, const Expr& i, const Expr& before) {
      const Expr total = T.if_then_else(place.restarts, totals(i), monoid_(before, totals(i)));
      T.If(condition && lane == 0, [&] { store(first_line + i, group_node(group + 1), total); });
    };

    for_each_line([&](const Expr& round, const Expr& i) {
      peek(place.since <= near_node && near_node < tile, first_line + i, near_node, near(round, all));
      peek(place.since < far_group * fan && far_group <= group, first_line + i, group_node(far_group), far(round, all));
    });
    // A group's total goes out before this block waits for earlier groups; otherwise they would form a chain.
    for_each_line([&](const Expr& round, const Expr& i) {
      const Expr before = total_in_warp(first_line + i, near_node, near(round, all));
      in_group(round) = before;
      publish_if(ends_group && !ends_section, i, before);
    });
    for_each_line([&](const Expr& round, const Expr& i) {
      const Expr groups = total_in_warp(first_line + i, group_node(far_group), far(round, all));
      const Expr before = T.let(monoid_(groups, in_group(round)), "before");
      publish_if(ends_section, i, before);
      T.If(lane == 0, [&] { earlier(i) = before; });
    });
  }
  return earlier;
}

}  // namespace tilepp::ops
