#pragma once

#include <cstddef>
#include <functional>

namespace tilepp::compile {

/// Calls `work` on 0 to `count`, from `jobs` threads, or for 0 from one a core. Passes on one of its exceptions.
void in_parallel(size_t count, int jobs, const std::function<void(size_t)>& work);

}  // namespace tilepp::compile
