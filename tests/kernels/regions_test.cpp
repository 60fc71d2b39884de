// Every operation, on every kind of region, in every memory.

#include "tests/kernels/harness.h"

namespace tilepp::test {
namespace {

using R = const Region&;
using I = const Index&;
using E = const Expr&;

/// A region of an allocation, said twice: in the language, and as plain arithmetic.
struct Window {
  const char* name;
  Shape whole;
  Shape shape;
  /// `one` is 1, but only at run time.
  Region (*select)(R allocation, E one);
  /// The allocation's index for one of the region's.
  Index (*source)(I index);
  bool overhangs = false;
};

Index same(I i) { return i; }
Region everything(R a, E /*one*/) { return a; }

// clang-format off
const Window windows[] = {
    {"Line", {300}, {300}, everything, same},
    {"OddMatrix", {7, 13}, {7, 13}, everything, same},
    {"Cube", {3, 5, 8}, {3, 5, 8}, everything, same},
    {"Row", {5, 48}, {48}, [](R a, E) { return a(2, all); }, [](I i) { return Index{2, i[0]}; }},
    {"Column", {40, 12}, {40}, [](R a, E one) { return a(all, 5 * one); }, [](I i) { return Index{i[0], 5}; }},
    {"Aligned", {16, 64}, {8, 32}, [](R a, E) { return a(slice(4, 8), slice(16, 32)); },
     [](I i) { return Index{4 + i[0], 16 + i[1]}; }},
    {"Unaligned", {16, 64}, {8, 40}, [](R a, E) { return a(slice(5, 8), slice(3, 40)); },
     [](I i) { return Index{5 + i[0], 3 + i[1]}; }},
    {"RankFour", {3, 4, 5, 6}, {2, 4, 3, 5}, [](R a, E) { return a(slice(1, 2), all, slice(0, 3, 2), slice(1, 5)); },
     [](I i) { return Index{1 + i[0], i[1], 2 * i[2], 1 + i[3]}; }},
    {"RunTimeStart", {8, 32}, {4, 16}, [](R a, E one) { return a(slice(3 * one, 4), slice(7 * one, 16)); },
     [](I i) { return Index{3 + i[0], 7 + i[1]}; }},
    {"RunTimeSize", {400}, {333}, [](R a, E one) { return a(slice(4, 333 * one)); }, [](I i) { return Index{4 + i[0]}; }},
    {"RunTimeMatrix", {9, 20}, {6, 11}, [](R a, E one) { return a(slice(one, 6 * one), slice(one + 1, 11 * one)); },
     [](I i) { return Index{1 + i[0], 2 + i[1]}; }},
    {"NegativeSize", {4, 8}, {4, 0}, [](R a, E one) { return a(all, slice(2, -3 * one)); }, same},
    {"Stepped", {8, 32}, {3, 16}, [](R a, E) { return a(slice(1, 3, 3), slice(1, 16, 2)); },
     [](I i) { return Index{1 + 3 * i[0], 1 + 2 * i[1]}; }},
    {"Backwards", {4, 64}, {2, 64}, [](R a, E) { return a(slice(3, 2, -2), slice(63, 64, -1)); },
     [](I i) { return Index{3 - 2 * i[0], 63 - i[1]}; }},
    {"RunTimeStep", {100}, {30}, [](R a, E one) { return a(slice(95, 30, -3 * one)); },
     [](I i) { return Index{95 - 3 * i[0]}; }},
    {"SliceOfSlice", {200}, {20}, [](R a, E) { return a(slice(10, 90, 2))(slice(70, 20, -3)); },
     [](I i) { return Index{10 + 2 * (70 - 3 * i[0])}; }},
    {"Folded", {384}, {4, 8, 12}, [](R a, E) { return Builder::view(a, {4, 8, 12}); },
     [](I i) { return Index{(i[0] * 8 + i[1]) * 12 + i[2]}; }},
    {"Flattened", {12, 32}, {384}, [](R a, E) { return Builder::view(a, {384}); },
     [](I i) { return Index{i[0] / 32, i[0] % 32}; }},
    {"SliceOfViewOfRows", {8, 12}, {5, 3},
     [](R a, E one) { return Builder::view(a(slice(2 * one, 4), all), {6, 8})(slice(1, 5), slice(4, 3)); },
     [](I i) { return Index{2 + (8 * i[0] + i[1] + 12) / 12, (8 * i[0] + i[1]) % 12}; }},
    {"Transposed", {32, 16}, {16, 32}, [](R a, E) { return Builder::transposed(a); }, [](I i) { return Index{i[1], i[0]}; }},
    {"TransposedSlices", {3, 9, 10}, {3, 7, 4},
     [](R a, E) { return Builder::transposed(a(all, slice(1, 8), all))(all, slice(2, 7), slice(0, 4, 2)); },
     [](I i) { return Index{i[0], 1 + 2 * i[2], 2 + i[1]}; }},
    {"PastTheEnd", {3, 100}, {3, 128}, [](R a, E) { return a(all, slice(0, 128)); }, same, true},
    {"PastBothEnds", {5, 30}, {8, 40}, [](R a, E one) { return a(slice(-one, 8), slice(-4, 40)); },
     [](I i) { return Index{i[0] - 1, i[1] - 4}; }, true},
    {"BackwardsPastBothEnds", {50}, {30}, [](R a, E one) { return a(slice(54, 30 * one, -2)); },
     [](I i) { return Index{54 - 2 * i[0]}; }, true},
    {"RowOutside", {4, 16}, {16}, [](R a, E one) { return a(-one, all); }, [](I i) { return Index{-1, i[0]}; }, true},
    {"PastItsSlice", {100}, {64}, [](R a, E one) { return a(slice(20, 41 * one))(slice(-3, 64)); },
     [](I i) { return Index{i[0] < 3 || i[0] >= 44 ? -1 : 17 + i[0]}; }, true},
    {"ViewPastTheEnd", {90}, {6, 16}, [](R a, E) { return Builder::view(a(slice(8, 96)), {6, 16}); },
     [](I i) { return Index{8 + 16 * i[0] + i[1]}; }, true},
};
// clang-format on

class Regions : public testing::TestWithParam<Window> {
 protected:
  /// Calls `add` with the memory of the window and the memory of the other operand. Over all windows, each pair occurs.
  void for_each_pairing(const std::function<void(Memory, Memory, const std::string&)>& add) const {
    const size_t turn = std::string_view(window.name).size();
    for (const Memory other : all_memories) {
      const Memory own = window.overhangs ? Memory::global : rotated(other, turn);
      add(own, other, to_string(own) + "_with_" + to_string(other));
    }
  }

  Array gathered(Real outside) const {
    return tabulate(window.shape, i32,
                    [&](I i) { return whole.contains(window.source(i)) ? whole.at(window.source(i)) : outside; });
  }

  Array scattered(const Array& values) const {
    Array result = whole;
    for_each_index(window.shape, [&](I i) {
      if (whole.contains(window.source(i))) result.at(window.source(i)) = values.at(i);
    });
    return result;
  }

  Region select(R allocation) const { return window.select(allocation, one); }

  /// All of `region`, with `extents` for a shape: equal numbers, but perhaps run-time ones.
  static Region shaped(R region, const std::vector<Expr>& extents) {
    std::vector<Subscript> parts;
    for (E extent : extents) parts.emplace_back(extent.constant() ? Slice(all) : slice(0, extent));
    return parts.empty() ? region : region.sliced(parts);
  }

  int axis_for(Memory memory) const { return rank - 1 - static_cast<int>(memory) % rank; }

  const Window& window = GetParam();
  const int rank = static_cast<int>(window.shape.size());
  const Array whole = whole_numbers(window.whole, i32, -999, -1);
  const Array part = whole_numbers(window.shape, i32, 1, 999, 1);
  TestProgram T;
  const Expr one = T.unknown(1);
};

TEST_P(Regions, Copy) {
  const Region x = T.given(whole);
  const Region values = T.given(part);
  for_each_pairing([&](Memory own, Memory other, const std::string& name) {
    const Region taken = T.expecting(gathered(77), "from_" + name);
    const Region changed = T.changing(whole, scattered(part), "into_" + name);
    T.add_step([=, this] {
      const Region source = select(T.staged(x, own));
      T.produce(taken, other, [&](R tile) { T.copy(source, shaped(tile, source.extents()), {.fill = 77}); });
      T.modify(changed, own, [&](R tile) { T.copy(shaped(T.staged(values, other), source.extents()), select(tile)); });
    });
  });
  T.check(thorough);
}

TEST_P(Regions, FillAndAtomics) {
  const Region values = T.given(part);
  Array sums = gathered(0);
  for (index_t i = 0; i < sums.size(); ++i) sums[i] += part[i];
  for_each_pairing([&](Memory own, Memory other, const std::string& name) {
    const Region marked = T.changing(whole, scattered(filled(window.shape, i32, 5)), "fill_" + name);
    const Region added = T.changing(whole, scattered(sums), "add_" + name);
    T.add_step([=, this] {
      T.modify(marked, own, [&](R tile) { T.fill(select(tile), 5); });
      T.modify(added, own,
               [&](R tile) { T.atomic_add(select(tile), shaped(T.staged(values, other), select(tile).extents())); });
    });
  });
  T.check();
}

TEST_P(Regions, Scan) {
  const Region x = T.given(whole);
  for_each_pairing([&](Memory own, Memory other, const std::string& name) {
    const int axis = axis_for(other);
    const bool reverse = other == Memory::shared;
    const Array sums = scanned(gathered(0), i32, sum(), {axis, reverse});
    const Array peaks = scanned(gathered(lowest_of(i32)), i32, maximum(i32), {axis, !reverse, true});
    const Region in_place = T.changing(whole, scattered(sums), "cumsum_" + name);
    const Region apart = T.expecting(peaks, "cummax_" + name);
    T.add_step([=, this] {
      T.modify(in_place, own, [&](R tile) { T.cumsum(select(tile), {.dim = axis, .reverse = reverse}); });
      const Region source = select(T.staged(x, own));
      T.produce(apart, other, [&](R tile) {
        T.cummax(source, shaped(tile, source.extents()), {.dim = axis, .reverse = !reverse, .exclusive = true});
      });
    });
  });
  T.check();
}

TEST_P(Regions, Reduce) {
  const Region x = T.given(whole);
  for_each_pairing([&](Memory own, Memory other, const std::string& name) {
    const int axis = axis_for(other);
    const Region sums = T.expecting(reduced(gathered(0), i32, sum(), axis), "sum_" + name);
    const Region peaks = T.expecting(reduced(gathered(lowest_of(i32)), i32, maximum(i32), axis), "max_" + name);
    T.add_step([=, this] {
      const Region source = select(T.staged(x, own));
      std::vector<Expr> others = source.extents();
      others.erase(others.begin() + axis);
      T.produce(sums, other, [&](R tile) { T.reduce_sum(source, shaped(tile, others), {.dim = axis}); });
      T.produce(peaks, other, [&](R tile) { T.reduce_max(source, shaped(tile, others), {.dim = axis - rank}); });
    });
  });
  T.check();
}

TEST_P(Regions, Elements) {
  const auto for_each_element = [&](R region, const std::function<void(const std::vector<Expr>&)>& body) {
    for (auto flat : T.Parallel(part.size())) {
      std::vector<Expr> index(rank);
      Expr rest = flat;
      for (int axis = rank; axis-- > 0; rest = rest / T.max(region.shape(axis), 1))
        index[axis] = rest % T.max(region.shape(axis), 1);
      body(index);
    }
  };
  for (const Memory memory : all_memories) {
    if (window.overhangs && memory != Memory::global) continue;
    const Region taken = T.expecting(gathered(0), "from_" + to_string(memory));
    const Region changed = T.changing(whole, scattered(mapped(gathered(0), i32, std::negate())), to_string(memory));
    T.add_step([=, this] {
      T.modify(changed, memory, [&](R tile) {
        const Region region = select(tile);
        for_each_element(region, [&](const std::vector<Expr>& index) {
          const Expr old = region.at(index);
          region.at(index) = -old;
          taken.at(index) = old;
        });
      });
    });
  }
  T.check();
}

INSTANTIATE_TEST_SUITE_P(, Regions, testing::ValuesIn(windows), by_name);

}  // namespace
}  // namespace tilepp::test
