// The headers are C, and need nothing of CUDA's.

#include <stddef.h>

#include "first.h"
#include "second.h"

int row_cumsum_from_c(const float* x, float* y, int64_t rows) { return row_cumsum(x, y, rows, NULL); }
