#pragma once

// Other libraries' arrays, for Device::wrap. They are recognized by their members, so none of their headers is
// included.

#include <tilepp/tensor.h>

#include <utility>

namespace tilepp::foreign {

/// A `cuda::std::mdspan` or a `std::mdspan` over a plain pointer.
template <class T>
concept Mdspan = T::is_always_strided() && std::is_pointer_v<typename T::data_handle_type> &&
                 std::is_same_v<typename T::reference, typename T::element_type&>;

/// A span, or a Thrust vector, whose `data()` is a class around the pointer.
template <class T>
concept Vector = requires(T& values) {
  values.size();
} && (requires(T& values) { *values.data().get(); } || std::is_pointer_v<decltype(std::declval<T&>().data())>);

template <class T>
concept Array = Mdspan<std::remove_cvref_t<T>> || Vector<std::remove_reference_t<T>>;

/// For the type of a forwarding reference. A view owns nothing, and so is trivial to destroy.
template <class T>
inline constexpr bool outlives_call = std::is_lvalue_reference_v<T> || std::is_trivially_destructible_v<T>;

template <class E>
struct Layout {
  using element_type = E;

  E* first;
  Shape shape;
  Shape strides = {};
};
template <class E, class... Shapes>
Layout(E*, Shapes...) -> Layout<E>;

template <Mdspan View>
auto layout_of(const View& view) {
  Layout layout{view.data_handle(), Shape()};
  if constexpr (View::rank() > 0) {
    for (size_t axis = 0; axis < View::rank(); ++axis) {
      layout.shape.push_back(static_cast<index_t>(view.extent(axis)));
      layout.strides.push_back(static_cast<index_t>(view.stride(axis)));
    }
  }
  // Where a stride is negative, the first element is not the one at the handle.
  const auto origin = [&]<size_t... axes>(std::index_sequence<axes...>) {
    return view.mapping()(static_cast<typename View::index_type>(0 * axes)...);
  };
  if (!view.empty()) layout.first += origin(std::make_index_sequence<View::rank()>());
  return layout;
}

template <Vector Values>
auto layout_of(Values& values) {
  const Shape shape = {static_cast<index_t>(values.size())};
  if constexpr (std::is_pointer_v<decltype(values.data())>) {
    return Layout{values.data(), shape};
  } else {
    return Layout{values.data().get(), shape};
  }
}

/// With its `const`, if it has one.
template <Array T>
using Element = typename decltype(layout_of(std::declval<T&>()))::element_type;

}  // namespace tilepp::foreign
