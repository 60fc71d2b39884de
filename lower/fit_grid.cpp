#include "lower/assumptions.h"
#include "lower/passes.h"

namespace tilepp::lower {

using namespace ir;

void fit_grid(Lowering& lowering) {
  const Kernel& kernel = lowering.kernel();
  const Location where = lowering.where();
  if (kernel.options.persistent)
    lowering.remarks.push_back({where, "'.persistent' is dropped: every block of the grid is launched on its own"});
  if (lowering.analyzer.proves(grid_fits(kernel))) return;

  const Variable first = make_variable("first_block");
  const Variable block = make_variable("block");
  Block body;
  Expr total = constant(1);
  for (size_t axis = 0; axis < kernel.grid.size(); ++axis) {
    const Expr extent = max(kernel.grid[axis], 0);
    const Expr index = Expr(block) / total;
    body.push_back(make(where, Let{kernel.indices[axis], axis + 1 == kernel.grid.size() ? index : index % extent}));
    total = total * extent;
  }
  append(body, kernel.body);
  const Expr launched = min(total, max_grid_x);
  // The step is the grid's size wherever a second trip happens.
  const Stmt loop = make(where, For{block, first, total, constant(max_grid_x), std::move(body)});
  lowering.program = {make(where, Kernel{{first}, {launched}, kernel.options, {loop}})};
}

}  // namespace tilepp::lower
