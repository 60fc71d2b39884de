#pragma once

// A library operation is a line in <tilepp/library.h> and one file here. The file has:
//
//   library::name   takes the user's operands through a CallRecorder, and refuses mistakes;
//   a Definition    says what the call means, for the interpreter, and traces the code that replaces it.
//
// Both front ends, the printer, the verifier and exports follow from those.

#include "dsl/trace.h"
#include "ir/interpreter/elements.h"
#include "ops/tiling.h"
#include "target/target.h"

namespace tilepp::ops {

/// A call that is being replaced. On the host, no destination overlaps a source.
struct Call {
  Builder& T;
  const Target& target;
  const ir::LibraryCall& node;
  Regions sources;
  Regions destinations;
  Regions offsets;
};

struct Definition : ir::LibraryOperation {
  void (*on_device)(const Call& call);
  /// Null if the operation cannot stand in a kernel.
  void (*in_block)(const Call& call, int threads) = nullptr;
  bool leaves_some_untouched = false;  ///< Of its destinations' elements.
};

class CallRecorder {
 public:
  /// Refuses a level at which the operation cannot stand.
  CallRecorder(Builder& T, const Definition& definition, const std::vector<LibraryOperand>& operands,
               const Location& location);

  // Each of these takes the operand at `position` into the call. Zipped regions have one shape.

  std::vector<ir::View> sources(size_t position, bool may_be_segments = false);
  /// There must be `count`.
  std::vector<ir::View> destinations(size_t position, size_t count);
  /// One region of integers.
  ir::View integer_destination(size_t position, std::string_view what);
  /// One integer, given as an element or as a region of one.
  ir::View count_destination(size_t position);
  /// A predicate of the elements of the sources so far.
  void predicate(size_t position);

  /// Refuses a region that has not exactly one axis.
  void expect_vector(const ir::View& view) const;
  void finish(std::vector<int64_t> options = {});

  dsl::Trace& trace;
  std::string name;  ///< As users write it.
  Location where;

 private:
  const Region& region_of(const RegionOrStart& operand) const;
  const std::vector<RegionOrStart>& regions_at(size_t position) const;
  void expect_integers(const ir::View& view, std::string_view what) const;

  const std::vector<LibraryOperand>& operands_;
  ir::LibraryCall call_;
};

}  // namespace tilepp::ops
