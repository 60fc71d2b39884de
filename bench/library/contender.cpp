#include "bench/library/contender.h"

#include <fmt/core.h>
#include <tilepp/signature.h>

#include <algorithm>

namespace tilepp::bench {

LibraryContender::LibraryContender(const LibraryCase& chosen, HostArrays& arrays, const Device& device)
    : case_(chosen), arrays_(arrays), device_(device) {
  for (const HostArray& array : arrays) {
    const Tensor& tensor = tensors_.emplace_back(device.empty({array.size}, array.dtype));
    if (array.is_input) {
      tensor.write(array.bytes.data(), array.dtype);
    } else {
      tensor.poison();
    }
  }
}

void LibraryContender::run_tilepp(const LaunchOptions& options) {
  if (!module_) {
    module_ = device_.compile(library_program(case_.operation, arrays_));
    arguments_.assign(tensors_.begin(), tensors_.begin() + std::ssize(parameters_of(module_->program())));
  }
  module_->launch(arguments_, options);
}

void LibraryContender::run_cub() {
  std::vector<void*> pointers(tensors_.size());
  std::ranges::transform(tensors_, pointers.begin(), &Tensor::data);
  const auto call = [&](void* storage, size_t bytes) {
    // Where there are segments, the second array holds their offsets.
    const CubArguments given{pointers.data(), static_cast<int>(arrays_[0].size), static_cast<int>(arrays_[1].size - 1),
                             storage, &bytes};
    if (const int status = case_.cub(given))
      throw std::runtime_error(fmt::format("CUB fails with CUDA error {}", status));
    return static_cast<index_t>(bytes);
  };
  if (!cub_storage_) cub_storage_ = device_.empty({call(nullptr, 0)}, u8);
  call(cub_storage_->data(), cub_storage_->size());
}

void LibraryContender::check() const {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (arrays_[i].is_input) continue;
    arrays_[i].bytes.resize(arrays_[i].size_in_bytes());
    tensors_[i].read(arrays_[i].bytes.data(), arrays_[i].dtype);
  }
  if (!case_.is_right(arrays_)) throw std::runtime_error("the result is wrong");
}

}  // namespace tilepp::bench
