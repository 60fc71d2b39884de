#include "runtime/host_arrays.h"

#include <algorithm>

#include "runtime/shapes.h"

namespace tilepp::runtime {

std::vector<std::shared_ptr<void>> map_host_arrays(Backend& device, std::span<Tensor> tensors) {
  struct Span {
    char* begin;
    char* end;
    Tensor* tensor;
  };
  std::vector<Span> spans;
  for (Tensor& tensor : tensors) {
    // A null pointer stays one, so that the launch refuses it by name.
    if (!tensor.data() || tensor.size() == 0) continue;
    const Reach reach(tensor.shape(), tensor.strides());
    char* data = static_cast<char*>(tensor.data());
    spans.push_back({data - reach.bytes_before(tensor.dtype()), data + reach.bytes_after(tensor.dtype()), &tensor});
  }
  std::ranges::sort(spans, {}, &Span::begin);

  std::vector<std::shared_ptr<void>> mappings;
  for (auto first = spans.begin(); first != spans.end();) {
    char* const begin = first->begin;
    char* end = first->end;
    auto last = first;
    for (; last != spans.end() && last->begin < end; ++last) end = std::max(end, last->end);
    auto* mapped = static_cast<char*>(mappings.emplace_back(device.map_host(begin, end - begin)).get());
    for (; first != last; ++first)
      Backend::move_to(*first->tensor, mapped + (static_cast<char*>(first->tensor->data()) - begin));
  }
  return mappings;
}

}  // namespace tilepp::runtime
