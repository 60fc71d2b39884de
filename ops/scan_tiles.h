#pragma once

namespace tilepp::ops {

/// The sizes of the device-wide scan's kernels. None changes a result, beyond rounding. The GPU kit sweeps them.
struct ScanTiles {
  struct Block {
    int bytes;  ///< Of accumulators; a power of two.
    int threads;
  };

  /// A block takes several whole rows.
  Block short_rows = {16384, 256};

  // A block takes a part of its lines and looks back. These are larger, since they must keep memory busy while other
  // blocks wait.
  Block long_row = {32768, 256};
  Block long_columns = {32768, 256};
  Block end_to_end = {32768, 256};  ///< At most 65536 bytes.

  /// With this many blocks, which keep a large GPU's memory busy, each loops along whole lines instead.
  int enough_blocks = 1024;
  int looping_threads = 256;
};

}  // namespace tilepp::ops
