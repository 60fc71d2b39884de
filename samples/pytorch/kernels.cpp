// A softmax of each row, and its gradient. These keep a row in registers; samples/softmax takes wider ones too.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Columns{"columns"};

template <int Width, class E = float, int Threads = 128>
TILEPP_KERNEL void softmax(In<E, Rows, Columns> x, Out<E, Rows, Columns> y) {
  T.require(Columns <= Width, "a row must fit the tile");
  for (auto row : T.Kernel(Rows, {.threads = Threads})) {
    auto v = T.alloc_fragment({Width}, type_of<E>);
    auto peak = T.alloc_fragment({1}, type_of<E>), total = T.alloc_fragment({1}, type_of<E>);
    T.copy(x(row, 0), v, {.fill = -T.infinity(type_of<E>)});
    T.reduce_max(v, peak);
    for (auto i : T.Parallel(Width)) v(i) = T.exp(v(i) - peak(0));
    T.reduce_sum(v, total);
    for (auto i : T.Parallel(Width)) y(row, i) = v(i) / total(0);
  }
}

// The names join it to the forward kernel: `y` is that one's output, and `grad_x` the gradient of its input `x`.
template <int Width, class E = float>
TILEPP_KERNEL void softmax_backward(In<E, Rows, Columns> y, In<E, Rows, Columns> grad_y, Out<E, Rows, Columns> grad_x) {
  T.require(Columns <= Width, "a row must fit the tile");
  for (auto row : T.Kernel(Rows)) {
    auto products = T.alloc_fragment({Width}, type_of<E>);
    auto total = T.alloc_fragment({1}, type_of<E>);
    for (auto i : T.Parallel(Width)) products(i) = y(row, i) * grad_y(row, i);
    T.reduce_sum(products, total);
    for (auto i : T.Parallel(Width)) grad_x(row, i) = products(i) - y(row, i) * total(0);
  }
}
