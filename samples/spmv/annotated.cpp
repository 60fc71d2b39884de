// The annotated twin of kernel.h: both make the same program. The arrays are those of a SciPy csr_array.
//
//   tilepp run annotated.cpp --in offsets=indptr.npy --in indices=indices.npy --in values=data.npy --in x=x.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Bounds{"bounds"}, Entries{"entries"}, Columns{"columns"};

TILEPP_KERNEL void spmv(In<int, Bounds> offsets, In<int, Entries> indices, In<float, Entries> values,
                        In<float, Columns> x, Out<float, Rows> y) {
  T.require(Rows == Bounds - 1);

  auto products = T.alloc_global({Entries}, f32);
  for (auto block : T.Kernel(T.ceildiv(Entries, 1024), {.threads = 256})) {
    for (auto i : T.Parallel(1024)) {
      const index_t entry = block * 1024 + i;
      products(entry) = values(entry) * x(indices(entry));
    }
  }
  T.reduce_sum(T.segments(products, offsets), y);
}
