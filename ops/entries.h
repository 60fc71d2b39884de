#pragma once

// Sorting and selecting work on entries: a key, and perhaps a tag that travels with it. The tag is a payload's bits,
// or else the element's index, by which several payloads are fetched at the end. Equal keys stay in their order.

#include <optional>

#include "ops/definition.h"
#include "ops/key_code.h"

namespace tilepp::ops {

/// Lines of entries. The functions trace scalar code, and take only places that exist.
struct Entries {
  using Reader = std::function<Expr(const Expr& line, const Expr& position)>;

  Expr lines;
  Expr length;
  KeyCode code;
  std::optional<DType> tag_dtype;  ///< u32 or u64.
  Reader key;
  Reader tag;

  /// Of an entry, in registers.
  int bytes() const { return size_of(code.key_dtype()) + (tag_dtype ? size_of(*tag_dtype) : 0); }
  /// The key where `exists`, and otherwise the last key.
  Expr key_if(const Expr& exists, const Expr& line, const Expr& position) const;
  Expr tag_if(const Expr& exists, const Expr& line, const Expr& position) const;
};

/// Entries that are sorted together: a line, or a segment of one.
struct Run {
  Expr line;
  Expr start;
  Expr length;
};

struct EntryWriter {
  using Writer = std::function<void(const Expr& line, const Expr& position, const Expr& value)>;
  Writer key;
  Writer tag;
};

struct SortJob {
  Entries input;
  EntryWriter output;
  Expr kept;  ///< The output takes only so many entries of each line.
};

/// The first source has the keys. There is a destination for each source, and then perhaps one for the indices.
struct SortOperands {
  Regions sources;
  Regions destinations;
  int axis;
  bool descending;
  bool has_segments = false;  ///< Those lie within the tensor, so no element needs another rank than its position.
};

/// Where no destination overlaps a source. `original` is the first source, or what that is a copy of.
SortJob sort_job_for(Builder& T, SortOperands operands, const Region& original);

inline constexpr const char* segment_outside_message =
    "T.sort takes segments within their tensor, but segment {} overhangs it";

/// For the reference interpreter: sorts each line or segment, and keeps as much of it as the destinations hold.
void interpret_sorted(ir::interpreter::Machine& machine, const ir::LibraryCall& call, int axis, bool descending);

/// Temporary room for sets of lines like those of `like`, each line of up to `capacity` entries.
class EntryBuffer {
 public:
  EntryBuffer(Builder& T, const Entries& like, int sets, const Expr& capacity);

  Entries entries(const Expr& set, const Expr& length) const;
  EntryWriter writer(const Expr& set) const;

 private:
  Entries like_;
  Region keys_;
  Region tags_;
};

}  // namespace tilepp::ops
