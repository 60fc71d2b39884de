#pragma once

// How the interpreter's operations, and those of the library, read and write regions.

#include <algorithm>

#include "ir/interpreter/machine.h"

namespace tilepp::ir::interpreter {

/// A region's elements in row-major order.
class Elements {
 public:
  Elements(Machine& machine, const View& view, Touch touch = Touch::read)
      : machine_(machine), region_(machine.resolve(view)), offsets_(region_.locate_all(machine.where)) {
    machine.work += size();
    machine.overhangs.add(machine.where, view->buffer, touch, std::ranges::count(offsets_, outside));
  }

  const EvaluatedView& region() const { return region_; }
  const Extents& shape() const { return region_.shape(); }
  size_t size() const { return offsets_.size(); }
  int64_t offset(size_t i) const { return offsets_[i]; }
  bool has(size_t i) const { return offsets_[i] != outside; }

  Scalar read(size_t i) const { return has(i) ? machine_.read(region_, offsets_[i]) : Scalar{region_.dtype, 0}; }
  void write(size_t i, Scalar value) const {
    if (has(i)) machine_.write(region_, offsets_[i], value);
  }
  void write_all(const std::vector<Scalar>& values) const {
    for (size_t i = 0; i < size(); ++i) write(i, values[i]);
  }

  void expect_shape(const Extents& expected) const;

 private:
  Machine& machine_;
  EvaluatedView region_;
  std::vector<int64_t> offsets_;
};

std::vector<Elements> elements_of(Machine& machine, const std::vector<View>& views, Touch touch);

/// The lines of a region along one axis.
struct Lines {
  Lines(Extents shape, int axis)
      : length(std::max<int64_t>(shape[axis], 0)), inner(count_of(std::span(shape).subspan(axis + 1))) {
    shape.erase(shape.begin() + axis);
    count = count_of(shape);
    others = std::move(shape);
  }

  /// The place of a line's element in row-major order.
  size_t at(size_t line, size_t position) const { return (line / inner * length + position) * inner + line % inner; }

  size_t length;
  size_t inner;
  size_t count;
  Extents others;  ///< The shape without the axis.
};

/// The tuples that an operation will write, once it has read everything. Places that get none stay as they are.
class Results {
 public:
  Results(const std::vector<Elements>& destinations, const Extents& shape) : destinations_(destinations) {
    for (const Elements& destination : destinations) {
      destination.expect_shape(shape);
      values_.emplace_back(destination.size());
    }
  }

  void set(size_t i, const std::vector<Scalar>& tuple) {
    for (size_t k = 0; k < tuple.size(); ++k) values_[k][i] = tuple[k];
  }
  void write() const {
    for (size_t k = 0; k < values_.size(); ++k)
      for (size_t i = 0; i < values_[k].size(); ++i)
        if (const std::optional<Scalar>& value = values_[k][i]) destinations_[k].write(i, *value);
  }

 private:
  const std::vector<Elements>& destinations_;
  std::vector<std::vector<std::optional<Scalar>>> values_;
};

/// Where each segment of a line starts, and then where the last ends. Without `offsets`, the line is one segment.
std::vector<size_t> bounds_of_segments(Machine& machine, const std::vector<View>& offsets, size_t length);

/// The order of sorts and of argmax: NaN is the largest, and the zeros are equal.
bool is_below(Scalar a, Scalar b);

}  // namespace tilepp::ir::interpreter
