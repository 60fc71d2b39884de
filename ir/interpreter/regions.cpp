// Operations on regions. Each reads all that it needs before it writes anything, so regions may overlap.

#include <algorithm>

#include "ir/fail.h"
#include "ir/identity.h"
#include "ir/interpreter/elements.h"
#include "ir/narrow.h"

namespace tilepp::ir::interpreter {
namespace {

Scalar apply(Op op, Scalar a, Scalar b) {
  const Scalar operands[] = {a, b};
  return *evaluate(op, a.dtype, operands);
}

/// It holds every integer of 64 bits, of either sign.
__extension__ using Whole = __int128;

Whole whole_of(Scalar value) { return is_signed_integer(value.dtype) ? Whole{value.integer()} : Whole{value.bits}; }

/// Folds tuples from the left.
class Accumulator {
 public:
  Accumulator(Machine& machine, const Combiner& combiner, DType source, DType destination)
      : machine_(machine), combiner_(combiner), destination_(destination) {
    if (combiner.kind != Combiner::Kind::custom) {
      identity_ = {identity_of(combiner.kind, accumulator_type(combiner.kind, source, destination))};
      compares_integers_ = is_integer(identity_[0].dtype) && combiner.kind != Combiner::Kind::sum &&
                           combiner.kind != Combiner::Kind::product;
    } else if (combiner.identity.empty()) {
      for (const Variable& operand : combiner.left) identity_.push_back({operand->dtype, 0});
    } else {
      for (const Expr& value : combiner.identity) identity_.push_back(machine.evaluate(value));
    }
    incoming_ = identity_;
  }

  /// What to store: zeros, if there is neither an identity nor an operand yet.
  const std::vector<Scalar>& total() {
    if (!compares_integers_) return total_;
    const std::optional<Scalar> none = stored_identity(combiner_.kind, identity_[0].dtype, destination_);
    total_[0] = none && best_ == whole_of(identity_[0]) ? *none : Scalar{u64, static_cast<uint64_t>(best_)};
    return total_;
  }

  void reset() {
    total_ = identity_;
    if (compares_integers_) best_ = whole_of(identity_[0]);
    is_empty_ = combiner_.kind == Combiner::Kind::custom && combiner_.identity.empty();
  }

  /// Starts from the values that `regions` hold, as they are.
  void resume(const std::vector<Elements>& regions, size_t i) {
    reset();
    if (compares_integers_) return regions[0].has(i) ? compare(whole_of(regions[0].read(i))) : void();
    if (!fetch(regions, i)) return;
    total_ = incoming_;
    // Its identity is 0, which is not neutral beside an old value below that.
    if (combiner_.kind == Combiner::Kind::absmax) total_[0] = apply(Op::max, total_[0], identity_[0]);
    is_empty_ = false;
  }

  void add(const std::vector<Elements>& regions, size_t i) {
    if (is_empty_) return resume(regions, i);
    if (compares_integers_) {
      const Whole value = whole_of(regions[0].read(i));
      if (regions[0].has(i)) compare(combiner_.kind == Combiner::Kind::absmax && value < 0 ? -value : value);
      return;
    }
    if (!fetch(regions, i)) return;
    if (combiner_.kind == Combiner::Kind::custom) {
      combine_custom();
    } else {
      total_[0] = combine_built_in(total_[0], incoming_[0]);
    }
  }

 private:
  /// False if any part of the tuple is outside, in which case it is skipped.
  bool fetch(const std::vector<Elements>& regions, size_t i) {
    if (!std::ranges::all_of(regions, [&](const Elements& region) { return region.has(i); })) return false;
    for (size_t k = 0; k < regions.size(); ++k) incoming_[k] = convert(regions[k].read(i), identity_[k].dtype);
    return true;
  }

  void compare(Whole value) {
    best_ = combiner_.kind == Combiner::Kind::min ? std::min(best_, value) : std::max(best_, value);
  }

  Scalar combine_built_in(Scalar left, Scalar right) const {
    switch (combiner_.kind) {
      case Combiner::Kind::sum: return apply(Op::add, left, right);
      case Combiner::Kind::product: return apply(Op::mul, left, right);
      case Combiner::Kind::min: return apply(Op::min, left, right);
      case Combiner::Kind::absmax: return apply(Op::max, left, *evaluate(Op::abs, right.dtype, {&right, 1}));
      default: return apply(Op::max, left, right);
    }
  }

  void combine_custom() {
    for (size_t k = 0; k < total_.size(); ++k) {
      machine_.set(combiner_.left[k], total_[k]);
      machine_.set(combiner_.right[k], incoming_[k]);
    }
    machine_.run(combiner_.body);
    for (size_t k = 0; k < total_.size(); ++k) total_[k] = machine_.evaluate(combiner_.results[k]);
  }

  Machine& machine_;
  const Combiner& combiner_;
  DType destination_;
  /// Max, min or absmax of integers, whose total is then `best_`.
  bool compares_integers_ = false;
  Whole best_ = 0;
  std::vector<Scalar> identity_;
  std::vector<Scalar> incoming_;
  std::vector<Scalar> total_;
  bool is_empty_ = true;
};

int64_t argmax(const Elements& source, const Lines& lines, size_t line, size_t start, size_t end) {
  const DType dtype = source.region().dtype;
  Scalar best = Scalar::lowest(accumulator_type(Combiner::Kind::argmax, dtype, dtype));
  size_t best_position = start;
  for (size_t position = start; position < end; ++position) {
    const size_t i = lines.at(line, position);
    if (!source.has(i)) continue;
    if (const Scalar value = convert(source.read(i), best.dtype); is_below(best, value)) {
      best = value;
      best_position = position;
    }
  }
  return static_cast<int64_t>(best_position - start);
}

/// A gemm's operand, each of whose elements is read times its scale, if it has one.
class Factor {
 public:
  /// `depth_axis` is that of K, counted from the end.
  Factor(Machine& machine, const View& view, const Scaling& scaling, int depth_axis)
      : machine_(machine),
        values_(machine, view),
        scales_(elements_of(machine, scaling.scales, Touch::read)),
        depth_axis_(view->rank() + depth_axis),
        lines_(values_.shape(), depth_axis_),
        dtype_(multiplied_type(view, scaling)) {}

  const Extents& shape() const { return values_.shape(); }
  size_t size() const { return values_.size(); }
  void expect_shape(const Extents& expected) const { values_.expect_shape(expected); }

  Scalar read(size_t i) const {
    if (scales_.empty()) return values_.read(i);
    const auto groups = static_cast<size_t>(scales_[0].shape()[depth_axis_]);
    const size_t place = i / lines_.inner / (lines_.length / groups) * lines_.inner + i % lines_.inner;
    const Scalar scale = scales_[0].read(place);
    if (scale.dtype == f8e4m3 && scale.to_double() < 0)
      fail(machine_.where,
           "a scale in `{}` is {}, but tensor cores take an f8e4m3 scale as unsigned; give the sign to the elements",
           scales_[0].region().storage->buffer->name, to_string(scale));
    const DType wide = dtype_ == f64 ? f64 : f32;
    return convert(apply(Op::mul, convert(values_.read(i), wide), convert(scale, wide)), dtype_);
  }

 private:
  Machine& machine_;
  Elements values_;
  std::vector<Elements> scales_;
  int depth_axis_;
  Lines lines_;
  DType dtype_;
};

/// Computes in `Native`, which is the C++ type of `dtype`, or for an integer the unsigned one that wraps as it does.
template <class Native>
std::vector<Scalar> multiply(const Factor& a, const Factor& b, const Elements& c, bool clear, DType dtype) {
  const auto values_of = [&](const auto& region) {
    std::vector<Native> values(region.size());
    for (size_t i = 0; i < values.size(); ++i) convert(region.read(i), dtype).write(&values[i]);
    return values;
  };
  const std::vector<Native> left = values_of(a);
  const std::vector<Native> right = values_of(b);
  std::vector<Native> sums = clear ? std::vector<Native>(c.size()) : values_of(c);
  const int64_t depth = a.shape().back();
  const int64_t columns = c.shape().back();
  const int64_t rows = c.shape().rbegin()[1];
  for (int64_t row = 0; row * columns < std::ssize(sums); ++row) {
    const int64_t left_row = a.shape().size() > 2 ? row : row % rows;
    const int64_t right_matrix = b.shape().size() > 2 ? row / rows : 0;
    for (int64_t k = 0; k < depth; ++k)
      for (int64_t column = 0; column < columns; ++column)
        sums[row * columns + column] +=
            left[left_row * depth + k] * right[(right_matrix * depth + k) * columns + column];
  }
  std::vector<Scalar> results;
  for (const Native& sum : sums) results.push_back(Scalar::read(&sum, dtype));
  return results;
}

}  // namespace

void execute(Machine& machine, const Gemm& node) {
  const Factor a(machine, node.a, node.a_scaling, -1);
  const Factor b(machine, node.b, node.b_scaling, -2);
  const Elements c(machine, node.c, Touch::write);
  const auto with_batch = [&](const Factor& operand, int64_t rows, int64_t columns) {
    Extents shape(c.shape().begin(), c.shape().begin() + std::ssize(operand.shape()) - 2);
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  a.expect_shape(with_batch(a, c.shape().rbegin()[1], b.shape().rbegin()[1]));
  b.expect_shape(with_batch(b, a.shape().back(), c.shape().back()));
  const DType dtype = accumulator_type(node);
  const auto run = dtype == f64          ? multiply<double>
                   : dtype == f32        ? multiply<float>
                   : size_of(dtype) == 8 ? multiply<uint64_t>
                                         : multiply<uint32_t>;
  // The products are native arithmetic, far quicker than an element's access.
  machine.work += c.size() * a.shape().back() / 64;
  c.write_all(run(a, b, c, node.clear, dtype));
}

void execute(Machine& machine, const Copy& node) {
  const Scalar fill = machine.evaluate(node.fill);
  const Elements source(machine, node.source);
  const Elements destination(machine, node.destination, Touch::write);
  destination.expect_shape(source.shape());
  std::vector<Scalar> values(source.size(), fill);
  for (size_t i = 0; i < values.size(); ++i)
    if (source.has(i) && destination.has(i)) values[i] = source.read(i);
  destination.write_all(values);
}

void execute(Machine& machine, const Fill& node) {
  const Scalar value = machine.evaluate(node.value);
  const Elements destination(machine, node.destination, Touch::write);
  for (size_t i = 0; i < destination.size(); ++i) destination.write(i, value);
}

void execute(Machine& machine, const AtomicRegion& node) {
  const Elements source(machine, node.source);
  const Elements destination(machine, node.destination, Touch::write);
  destination.expect_shape(source.shape());
  std::vector<Scalar> values(source.size());
  for (size_t i = 0; i < values.size(); ++i)
    if (destination.has(i)) values[i] = source.read(i);
  for (size_t i = 0; i < values.size(); ++i)
    if (destination.has(i))
      machine.update(destination.region(), destination.offset(i), node.op, node.order, values[i], {}, false);
}

void execute(Machine& machine, const Scan& node) {
  const std::vector<Elements> sources = elements_of(machine, node.sources, Touch::read);
  const std::vector<Elements> destinations = elements_of(machine, node.destinations, Touch::write);
  for (const Elements& source : sources) source.expect_shape(sources[0].shape());
  const Lines lines(sources[0].shape(), node.axis);
  Accumulator accumulator(machine, node.combiner, node.sources[0]->dtype, node.destinations[0]->dtype);
  Results results(destinations, sources[0].shape());
  const std::vector<size_t> bounds = bounds_of_segments(machine, node.offsets, lines.length);
  for (size_t line = 0; line < lines.count; ++line) {
    for (size_t segment = 0; segment + 1 < bounds.size(); ++segment) {
      accumulator.reset();
      for (size_t step = 0; step < bounds[segment + 1] - bounds[segment]; ++step) {
        const size_t i = lines.at(line, node.reverse ? bounds[segment + 1] - 1 - step : bounds[segment] + step);
        if (node.exclusive) results.set(i, accumulator.total());
        accumulator.add(sources, i);
        if (!node.exclusive) results.set(i, accumulator.total());
      }
    }
  }
  results.write();
}

void execute(Machine& machine, const Reduce& node) {
  const std::vector<Elements> sources = elements_of(machine, node.sources, Touch::read);
  const std::vector<Elements> destinations = elements_of(machine, node.destinations, Touch::write);
  for (const Elements& source : sources) source.expect_shape(sources[0].shape());
  const Lines lines(sources[0].shape(), node.axis);
  Accumulator accumulator(machine, node.combiner, node.sources[0]->dtype, node.destinations[0]->dtype);
  const std::vector<size_t> bounds = bounds_of_segments(machine, node.offsets, lines.length);
  Results results(destinations, node.offsets.empty() ? lines.others : Extents{std::ssize(bounds) - 1});
  for (size_t line = 0; line < lines.count; ++line) {
    for (size_t segment = 0; segment + 1 < bounds.size(); ++segment) {
      // There is one line, or one segment.
      const size_t place = line + segment;
      if (node.combiner.kind == Combiner::Kind::argmax) {
        results.set(place,
                    {Scalar::from_integer(argmax(sources[0], lines, line, bounds[segment], bounds[segment + 1]))});
        continue;
      }
      node.clear ? accumulator.reset() : accumulator.resume(destinations, place);
      for (size_t i = bounds[segment]; i < bounds[segment + 1]; ++i) accumulator.add(sources, lines.at(line, i));
      results.set(place, accumulator.total());
    }
  }
  results.write();
}

}  // namespace tilepp::ir::interpreter
