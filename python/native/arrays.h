#pragma once

// Other libraries' arrays, through DLPack. All of this needs the GIL.

#include "python/native/errors.h"
#include "runtime/dlpack.h"

namespace tilepp::python {

/// A GPU's ordinal, or `host`.
using Place = int;
inline constexpr Place host = -1;
/// "cpu" or "cuda:1".
std::string name_of_place(Place place);

/// As NumPy and PyTorch spell it.
const char* python_name(DType dtype);
/// That of an array for such a parameter. For a 4-bit dtype its elements are bytes, each of which holds a pair.
const char* array_dtype_name(DType dtype);

/// What DLPack says of an array.
struct ArrayView {
  DLTensor tensor = {};
  bool is_read_only = false;
  nb::object capsule = {};  ///< If set, `tensor` points into it.
};

struct ExchangeTable;

/// How to read and make the arrays of one Python type. Its other half is a class of tilepp._arrays. A `name` is that of
/// the array's parameter, for messages.
class ArrayLibrary {
 public:
  /// Null if `object` is no array.
  static const ArrayLibrary* of(nb::handle object);

  Place place_of(nb::handle array, const std::string& name) const;
  /// The stream on which the library would now queue work on the array.
  Stream stream_of(nb::handle array, Place place) const;
  /// The array must be at `place`. Work on `stream` may use it, which comes from the library `leader`.
  ArrayView view(nb::handle array, const std::string& name, Place place, Stream stream,
                 const ArrayLibrary& leader) const;
  /// An uninitialized array, where `like` is.
  nb::object empty(nb::handle like, Shape shape, DType dtype, const std::string& name) const;

  /// Throws if the array's memory is not all there is to it, or if it is `written` and may not be.
  void check(nb::handle array, const std::string& name, bool written) const;
  void note_write(nb::handle array) const;
  /// If not, a call waits for its kernels.
  bool has_streams() const { return has_streams_; }

 private:
  ArrayLibrary(nb::handle type, nb::object adapter);
  DLTensor exchanged(nb::handle array, const std::string& name) const;
  ArrayView exported(nb::handle array, const std::string& name, nb::handle stream) const;

  nb::object type_;  ///< Held so that no other type takes its address.
  nb::object adapter_;
  const ExchangeTable* table_;
  bool has_streams_;
  bool is_immutable_;
  // Only for PyTorch. Every call needs these, so they are looked up once.
  nb::object increment_version_;
  nb::object is_neg_;
  nb::object requires_grad_;  ///< The attribute's name.
};

}  // namespace tilepp::python
