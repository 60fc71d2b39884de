#include "sim/cudart/fatbin.h"

#include <cstdint>
#include <cstring>

namespace tilepp::sim {
namespace {

struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* data;
};

struct Header {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

struct Entry {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t compressed_bytes;
};

constexpr uint32_t kHeaderMagic = 0xba55ed50;
constexpr uint16_t kPtxKind = 1;

template <class T>
T read(const void* data) {
  T value;
  std::memcpy(&value, data, sizeof value);
  return value;
}

std::string_view target_of(std::string_view ptx) {
  constexpr std::string_view kDirective = ".target ";
  const size_t start = ptx.find(kDirective);
  if (start == std::string_view::npos) return {};
  ptx.remove_prefix(start + kDirective.size());
  return ptx.substr(0, ptx.find_first_of(", \r\n"));
}

}  // namespace

std::string_view find_ptx(const void* registered, const Arch& arch) {
  const char* data = read<Wrapper>(registered).data;
  const auto header = read<Header>(data);
  if (header.magic != kHeaderMagic) return {};
  std::string_view best;
  for (uint64_t offset = 0; offset < header.payload_bytes;) {
    const char* start = data + header.header_bytes + offset;
    const auto entry = read<Entry>(start);
    offset += entry.header_bytes + entry.payload_bytes;
    if (entry.kind != kPtxKind || entry.compressed_bytes != 0) continue;
    const std::string_view ptx(start + entry.header_bytes, strnlen(start + entry.header_bytes, entry.payload_bytes));
    if (arch.runs(target_of(ptx)) && version_of(target_of(ptx)) > version_of(target_of(best))) best = ptx;
  }
  return best;
}

}  // namespace tilepp::sim
