// Operations on regions of any rank: long lines, run-time extents, and the operations on the whole device.

#include <algorithm>

#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

Shape choose_shape(Scene& scene) {
  Dice& dice = scene.dice;
  Shape shape(dice.among({0, 1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4}));
  for (index_t& extent : shape) extent = scene.shrinkable(dice.among({1, 2, 2, 3, 3, 4, 5, 8}));
  if (shape.empty()) return shape;
  index_t& longest = shape[dice.percent(50) ? shape.size() - 1 : dice.below(std::ssize(shape))];
  longest = 1;
  const index_t length = dice.percent(scene.in_kernel() ? 75 : 45)
                             ? dice.among({1, 4, 7, 16, 31, 32, 33, 64, 100, 128, 256, 257})
                             : dice.among({500, 1000, 1024, 1025, 2048, 4096, 4097, 8193, 9000, 17000});
  const index_t most = scene.in_kernel() ? 5000 : 20000;
  longest = scene.shrinkable(std::min(length, most / count_of(shape)));
  if (dice.percent(scene.style.has_empty_tensors ? 25 : 1)) shape[dice.below(std::ssize(shape))] = 0;
  return shape;
}

/// A shape, and the part of it that an operation works on.
class RankedOperation {
 public:
  explicit RankedOperation(Scene& scene) : scene_(scene), dice_(scene.dice), T(scene.T), shape_(choose_shape(scene)) {
    part_.assign(shape_.size(), Slice(all));
    if (!shape_.empty() && dice_.percent(30)) {
      const index_t axis = any_axis();
      const index_t start = std::min<index_t>(dice_.below(3), shape_[axis] / 2);
      const Expr size = shape_[axis] - start - (dice_.percent(70) ? scene.below(4) : scene.below(shape_[axis] + 2));
      if (shape_[axis] > 0) part_[axis] = slice(start, size);
    }
    type_ = dice_.percent(5) ? boolean : scene.dtype();
  }

  void trace() {
    if (shape_.empty()) return dice_.percent(50) && scene_.in_kernel() ? compute() : copy();
    using Self = RankedOperation;
    const auto operation = scene_.in_kernel()
                               ? dice_.among({&Self::copy, &Self::overlap, &Self::scan, &Self::scan, &Self::reduce,
                                              &Self::reduce, &Self::compute, &Self::sort, &Self::topk})
                               : dice_.among({&Self::copy, &Self::overlap, &Self::scan, &Self::scan, &Self::reduce,
                                              &Self::reduce, &Self::sort, &Self::topk, &Self::by_segments,
                                              &Self::by_segments, &Self::compact, &Self::multiply});
    (this->*operation)();
  }

 private:
  index_t any_axis() { return dice_.below(std::ssize(shape_)); }

  Memory memory() {
    const Memory where = scene_.memory();
    return where == Memory::fragment && count_of(shape_) > index_t{12} * scene_.kernel().threads ? Memory::shared
                                                                                                 : where;
  }

  Region input(index_t magnitude = 3) {
    return scene_.region(shape_, {.dtype = type_, .use = Use::read, .magnitude = magnitude});
  }

  /// One that may be written.
  Region filled(Memory where, index_t magnitude = 3) {
    const Region values = scene_.region(shape_, {.dtype = type_, .memory = where, .magnitude = magnitude});
    if (where != Memory::parameter) T.copy(input(magnitude), values, {.fill = dice_.below(2)});
    return values;
  }

  Region source() { return dice_.percent(scene_.in_kernel() ? 30 : 80) ? input() : filled(memory()); }

  void show(const Region& values, const Shape& shape, const std::vector<Subscript>& part) {
    scene_.step(
        [&] { T.copy(values, scene_.region(shape, {.dtype = values.dtype(), .use = Use::write}).sliced(part)); });
  }

  /// Calls `write` on that part of a new region, and shows it.
  void produce(const Shape& shape, const std::vector<Subscript>& part, DType type,
               Callback<void(const Region&)> write) {
    const Memory where = memory();
    const Region values = scene_.region(shape, {type, where}).sliced(part);
    write(values);
    if (where != Memory::parameter) show(values, shape, part);
  }

  /// Calls `change` on all of a new region with data, and shows it.
  void modify(Callback<void(const Region&)> change) {
    const Memory where = memory();
    const Region values = filled(where);
    change(values);
    if (where != Memory::parameter) show(values, shape_, {shape_.size(), Slice(all)});
  }

  void copy() {
    if (dice_.percent(25)) return modify([&](const Region& values) { T.fill(values.sliced(part_), scene_.below(4)); });
    const Region from = source().sliced(part_);
    produce(shape_, part_, dice_.percent(50) ? type_ : scene_.dtype(),
            [&](const Region& to) { T.copy(from, to, {.fill = dice_.below(3)}); });
  }

  /// Copies or scans a region onto itself, shifted or reversed.
  void overlap() {
    const index_t axis = any_axis();
    const index_t shift = std::min<index_t>(dice_.among({1, 1, 2, 4, 16}), shape_[axis] / 2);
    const index_t size = shape_[axis] - shift;
    std::vector<Subscript> from = part_;
    std::vector<Subscript> to = part_;
    const Expr start = scene_.below(shift + 1);
    from[axis] = size > 0 && dice_.percent(25) ? slice(start + size - 1, size, -1) : slice(start, size);
    to[axis] = slice(scene_.below(shift + 1), size);
    modify([&](const Region& values) {
      if (dice_.percent(30)) return random_scan(scene_, values.sliced(from), values.sliced(to));
      T.copy(values.sliced(from), values.sliced(to));
    });
  }

  void scan() {
    if (dice_.percent(35))
      return modify([&](const Region& values) {
        const Region part = values.sliced(part_);
        random_scan(scene_, part, part);
      });
    const Region from = source().sliced(part_);
    produce(shape_, part_, total_type(scene_, type_), [&](const Region& to) { random_scan(scene_, from, to); });
  }

  void reduce() {
    const Region from = source().sliced(part_);
    const index_t axis = any_axis();
    Shape shape = shape_;
    std::vector<Subscript> part = part_;
    shape.erase(shape.begin() + axis);
    part.erase(part.begin() + axis);
    produce(shape, part, total_type(scene_, type_), [&](const Region& to) {
      const bool clear = dice_.percent(70);
      if (!clear) T.fill(to, 2);
      random_reduction(scene_, from, to, {static_cast<int>(axis), clear});
    });
  }

  /// A parallel loop over all axes, in which one operand is broadcast along some.
  void compute() {
    const Region a = source().sliced(part_);
    const Region b = source();
    const index_t broadcast = dice_.below(16);
    const Memory where = dice_.among({Memory::parameter, Memory::shared, Memory::fragment});
    const Region to =
        scene_.region(shape_, {scene_.dtype(), count_of(shape_) > 1024 ? Memory::parameter : where}).sliced(part_);
    const auto body = [&](const std::vector<Expr>& at) {
      std::vector<Expr> other = at;
      for (size_t axis = 0; axis < at.size(); ++axis)
        if ((broadcast >> axis & 1) != 0 && shape_[axis] > 0) other[axis] = shape_[axis] / 2;
      to.at(at) = scene_.folded(T.cast(a.at(at), i32) + 2 * T.cast(b.at(other), i32) + (at.empty() ? 1 : at[0]));
    };
    parallel(a.extents(), body);
    show(to, shape_, part_);
  }

  void parallel(const std::vector<Expr>& n, Callback<void(const std::vector<Expr>&)> body) {
    if (n.empty()) return body({});
    if (n.size() == 1) {
      for (auto i : T.Parallel(n[0])) body({i});
    } else if (n.size() == 2) {
      for (auto [i, j] : T.Parallel(n[0], n[1])) body({i, j});
    } else if (n.size() == 3) {
      for (auto [i, j, k] : T.Parallel(n[0], n[1], n[2])) body({i, j, k});
    } else {
      for (auto [i, j, k, l] : T.Parallel(n[0], n[1], n[2], n[3])) body({i, j, k, l});
    }
  }

  index_t key_magnitude() { return dice_.among({3, 100, 100000, 4000000}); }
  Region indices(const Shape& shape) {
    return scene_.region(shape, {.dtype = dice_.among({i32, i64}), .use = Use::write});
  }

  void sort() {
    const bool is_in_place = dice_.percent(15);
    const index_t magnitude = key_magnitude();
    const Region keys = (is_in_place         ? filled(Memory::parameter, magnitude)
                         : dice_.percent(30) ? source()
                                             : input(magnitude))
                            .sliced(part_);
    const SortOptions options{dice_.percent(60) ? -1 : static_cast<int>(any_axis()), dice_.percent(40)};
    if (is_in_place) return T.sort(keys, keys, indices(shape_).sliced(part_), options);
    produce(shape_, part_, type_, [&](const Region& values) { sort_into(keys, values, options); });
  }

  /// Alone, with indices, or with a payload.
  void sort_into(const Region& keys, const Region& values, const SortOptions& options) {
    const index_t form = dice_.below(3);
    if (form == 0) return T.sort(keys, values, options);
    if (form == 1) return T.sort(keys, values, indices(shape_).sliced(part_), options);
    const Region payload = scene_.region(shape_, {.dtype = scene_.dtype(), .use = Use::read}).sliced(part_);
    const Region moved = scene_.region(shape_, {.dtype = scene_.dtype(), .use = Use::both}).sliced(part_);
    T.sort(T.zip(keys, payload), T.zip(values, moved), options);
  }

  void use_one_axis() {
    shape_ = {count_of(shape_)};
    part_ = {Slice(all)};
  }
  Region changed(DType type) { return scene_.region(shape_, {.dtype = type, .use = Use::both}); }

  /// The offsets are running sums of small numbers, or of their powers, up to the length.
  void by_segments() {
    use_one_axis();
    const index_t count = scene_.shrinkable(dice_.among({1, 2, 7, 100, 3000}));
    const Region draws = scene_.region({count + 1}, {.dtype = i32, .use = Use::read});
    const Region sums = T.alloc_global({count + 1}, i64);
    const Region offsets = T.alloc_global({count + 1}, dice_.among({i32, i64}));
    const index_t scale = dice_.among({1, 1, 5, 300});
    const index_t power = dice_.among({0, 3});
    for (auto block : T.Kernel(1)) {
      for (auto i : T.Parallel(count + 1)) sums(i) = T.abs(draws(i)) * scale << T.min(T.abs(draws(i)), 3) * power;
      T.cumsum(sums);
      for (auto i : T.Parallel(count + 1)) offsets(i) = T.min(sums(i), shape_[0]);
    }
    const index_t kind = dice_.below(3);
    const Region x = scene_.region(shape_, {.dtype = type_, .memory = Memory::temporary, .is_whole = true});
    T.copy(input(kind == 0 ? key_magnitude() : 3), x);
    const Region segments = T.segments(x, offsets);
    if (kind == 0 && dice_.percent(50)) return T.sort(segments, changed(type_), {.descending = dice_.percent(40)});
    if (kind == 0) return T.sort(segments, changed(type_), scene_.region(shape_, {.dtype = i32, .use = Use::both}));
    if (kind == 1) return random_scan(scene_, segments, changed(total_type(scene_, type_)));
    const Region totals = scene_.region({count}, {.dtype = total_type(scene_, type_), .use = Use::both});
    random_reduction(scene_, segments, totals, {.clear = dice_.percent(70)});
  }

  void compact() {
    use_one_axis();
    const Region x = source();
    const Region kept = changed(dice_.percent(70) ? type_ : scene_.dtype());
    const Region count = indices({1});
    const index_t form = dice_.below(3);
    if (form == 0) return T.select(x, input(), kept, count);
    const Expr least = scene_.below(3);
    if (form == 1)
      return T.select(x, [&](const Expr& value) { return T.cast(value, f32) >= T.cast(least, f32); }, kept, count);
    T.unique(x, kept, scene_.region({shape_[0] + 1}, {.dtype = i32, .use = Use::both}), count);
  }

  void multiply() {
    const auto size = [&](std::initializer_list<index_t> sizes) { return scene_.shrinkable(dice_.among(sizes)); };
    const index_t m = size({1, 5, 16, 72});
    const index_t n = size({1, 8, 40, 136});
    const index_t k = size({3, 64, 200, 2100});
    const DType type = dice_.among({f16, f16, bf16, f32, i8, f64});
    const GemmOptions options{dice_.percent(30), dice_.percent(50), dice_.percent(60)};
    const index_t batch = dice_.among({0, 0, 2});
    const auto matrices = [&](Shape shape, bool is_transposed, bool has_batch, const Needs& needs) {
      if (is_transposed) std::swap(shape[0], shape[1]);
      if (has_batch) shape.insert(shape.begin(), batch);
      return scene_.region(shape, needs);
    };
    const Region a = matrices({m, k}, options.transpose_a, batch > 0, {.dtype = type, .use = Use::read});
    const Region b =
        matrices({k, n}, options.transpose_b, batch > 0 && dice_.percent(50), {.dtype = type, .use = Use::read});
    T.gemm(a, b, matrices({m, n}, false, batch > 0, {.dtype = type == i8 ? i32 : f32, .use = Use::both}), options);
  }

  void topk() {
    part_.back() = Slice(all);
    const Region keys = (dice_.percent(30) ? source() : input(key_magnitude())).sliced(part_);
    Shape best = shape_;
    best.back() = scene_.shrinkable(std::min<index_t>(best.back(), dice_.among({1, 2, 5, 32, 100, 1024, 1500})));
    const Region order = indices(best).sliced(part_);
    produce(best, part_, type_, [&](const Region& values) { T.topk(keys, values, order); });
  }

  Scene& scene_;
  Dice& dice_;
  Builder& T;
  Shape shape_;
  std::vector<Subscript> part_;
  DType type_ = f32;
};

}  // namespace

void ranked_step(Scene& scene) { RankedOperation(scene).trace(); }

}  // namespace tilepp::fuzz
