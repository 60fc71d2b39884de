#pragma once

namespace tilepp::fuzz {

/// For the rest of this process, NVRTC leaves out its expensive optimizations and stops at PTX, which is all that the
/// simulator needs. The disk cache is off.
void start_skimming();

}  // namespace tilepp::fuzz
