#include "ops/look_back.h"

#include <algorithm>

#include "ops/copy.h"

namespace tilepp::ops {
namespace {

constexpr int fan = warp_size;
/// The ticket counter has a cache line to itself.
constexpr int first_node_word = 16;
constexpr int ready_bit = 63;
constexpr uint64_t ready = uint64_t{1} << ready_bit;
constexpr AtomicOptions relaxed{.order = MemoryOrder::relaxed};

}  // namespace

std::vector<LookBack::Field> LookBack::fields_of(const Monoid& monoid, bool counts) {
  std::vector<Field> fields;
  Field next{};
  for (const DType dtype : monoid.dtypes()) {
    const int bits = dtype == boolean ? 1 : std::min(8 * size_of(dtype), counts ? ready_bit : 64);
    next.bits = bits == 64 ? 32 : bits;
    for (next.first_bit = 0; next.first_bit < bits; next.first_bit += next.bits) {
      if (next.shift + next.bits > ready_bit) ++next.word, next.shift = 0;
      fields.push_back(next);
      next.shift += next.bits;
    }
    ++next.value;
  }
  return fields;
}

LookBack::LookBack(Builder& builder, Monoid monoid, const Expr& lines, const Expr& tiles, bool counts)
    : T(builder),
      monoid_(std::move(monoid)),
      fields_(fields_of(monoid_, counts)),
      parts_(fields_.back().word + 1),
      tiles_(tiles),
      nodes_per_line_(T.let(tiles + tiles / fan, "nodes_per_line")),
      state_(T.alloc_global({T.let(padded(first_node_word + lines * nodes_per_line_ * parts_), "words")}, u64,
                            "look_back")) {}

void LookBack::clear() const { fill(T, state_, 0); }

Expr LookBack::take_ticket(const Expr& blocks) const {
  // The clamp changes nothing, but lets the compiler index with 32 bits.
  return T.let(T.max(T.min(T.cast(T.atomic_add(state_(0), 1), i64), blocks - 1), 0), "ticket");
}

Element LookBack::word(const Expr& line, const Expr& node, int part) const {
  return state_(first_node_word + (line * parts_ + part) * nodes_per_line_ + node);
}

Expr LookBack::packed(const Values& total, int part) const {
  Expr word = ready;
  for (const Field& field : fields_)
    if (field.word == part)
      word = word | (T.cast(bits_of(total[field.value]), u64) >> field.first_bit & ((uint64_t{1} << field.bits) - 1))
                        << field.shift;
  return word;
}

Values LookBack::unpacked(const Region& words) const {
  Values total;
  for (const DType dtype : monoid_.dtypes()) {
    Expr bits = uint64_t{0};
    for (const Field& field : fields_)
      if (field.value == total.size())
        bits = bits | (words(field.word) >> field.shift & ((uint64_t{1} << field.bits) - 1)) << field.first_bit;
    total.push_back(from_bits(bits, dtype));
  }
  return total;
}

void LookBack::store(const Expr& line, const Expr& node, const Values& total) const {
  for (int part = 0; part < parts_; ++part) T.atomic_store(word(line, node, part), packed(total, part), relaxed);
}

void LookBack::peek(const Expr& is_needed, const Expr& line, const Expr& node, const Region& words) const {
  for (int part = 0; part < parts_; ++part) {
    words(part) = packed(monoid_.identity(), part);
    T.If(is_needed, [&] { words(part) = T.atomic_load(word(line, node, part), relaxed); });
  }
}

Values LookBack::total_in_warp(const Expr& line, const Expr& node, const Region& words) const {
  for (int part = 0; part < parts_; ++part)
    T.While([&] { return words(part) < ready; }, [&] { words(part) = T.atomic_load(word(line, node, part), relaxed); });
  return monoid_.total_of_lanes(unpacked(words));
}

Regions LookBack::allocate_totals(int lines) const {
  Regions shared;
  for (const DType dtype : monoid_.dtypes()) shared.push_back(T.alloc_shared({lines}, dtype, "tile_totals"));
  return shared;
}

void LookBack::publish(const Regions& shared, const Place& place, const Expr& i, const Values& total) const {
  store(place.first_line + i, place.tile, total);
  store_at(shared, {i}, total);
}

Regions LookBack::publish(const Regions& totals, const Place& place) const {
  const Regions shared = allocate_totals(static_cast<int>(totals[0].shape(0).constant().value()));
  for (auto i : T.Parallel(totals[0].shape(0))) publish(shared, place, i, elements_at(totals, {i}));
  return shared;
}

Regions LookBack::wait_for_earlier(const Regions& totals, const Place& place, int threads) const {
  const Expr& first_line = place.first_line;
  const Expr& tile = place.tile;
  const index_t lines = *totals[0].shape(0).constant();
  const index_t warps = std::min<index_t>(threads / warp_size, lines);
  const index_t rounds = (lines + warps - 1) / warps;
  Regions earlier;
  for (const DType dtype : monoid_.dtypes()) earlier.push_back(T.alloc_shared({lines}, dtype, "earlier"));
  const Expr group = T.let(tile / fan, "group");
  const Expr ends_section = tile % (fan * fan) == fan * fan - 1;

  for (auto thread : T.Threads()) {
    const Expr lane = thread % warp_size;
    const Expr near_node = group * fan + lane;
    const Expr far_group = group / fan * fan + lane;
    const Region near = T.alloc_local({rounds, parts_}, u64, "near");
    const Region far = T.alloc_local({rounds, parts_}, u64, "far");
    Regions in_group;
    for (const DType dtype : monoid_.dtypes()) in_group.push_back(T.alloc_local({rounds}, dtype, "in_group"));
    const auto for_each_line = [&](Callback<void(Expr round, Expr i)> body) {
      for (auto round : T.Unroll(rounds)) {
        const Expr i = round * (threads / warp_size) + thread / warp_size;
        T.If(i < lines, [&] { body(round, i); });
      }
    };
    const auto publish_if = [&](const Expr& condition, const Expr& i, const Values& before) {
      T.If(condition && lane == 0,
           [&] { store(first_line + i, group_node(group + 1), monoid_(before, elements_at(totals, {i}))); });
    };

    for_each_line([&](const Expr& round, const Expr& i) {
      peek(near_node < tile, first_line + i, near_node, near(round, all));
      peek(0 < far_group && far_group <= group, first_line + i, group_node(far_group), far(round, all));
    });
    // A group's total goes out before this block waits for earlier groups; otherwise they would form a chain.
    for_each_line([&](const Expr& round, const Expr& i) {
      const Values before = total_in_warp(first_line + i, near_node, near(round, all));
      store_at(in_group, {round}, before);
      publish_if(tile % fan == fan - 1 && !ends_section, i, before);
    });
    for_each_line([&](const Expr& round, const Expr& i) {
      const Values groups = total_in_warp(first_line + i, group_node(far_group), far(round, all));
      const Values before = monoid_(groups, elements_at(in_group, {round}));
      publish_if(ends_section, i, before);
      T.If(lane == 0, [&] { store_at(earlier, {i}, before); });
    });
  }
  return earlier;
}

}  // namespace tilepp::ops
