#include "runtime/disk_cache.h"

#include <fmt/core.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>
#include <filesystem>
#include <fstream>

#include "runtime/environment.h"

namespace tilepp::runtime {
namespace {

constexpr size_t digest_length = 32;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string pack(const DiskCache::Fields& fields) {
  std::string bytes;
  for (const std::string& field : fields) {
    const uint64_t size = field.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  return bytes;
}

std::optional<DiskCache::Fields> unpack(std::string_view bytes) {
  DiskCache::Fields fields;
  uint64_t size = 0;
  while (bytes.size() >= sizeof size) {
    std::memcpy(&size, bytes.data(), sizeof size);
    bytes.remove_prefix(sizeof size);
    if (size > bytes.size()) return std::nullopt;
    fields.emplace_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return fields;
}

}  // namespace

DiskCache DiskCache::from_environment() {
  if (const char* chosen = std::getenv("TILEPP_CACHE_DIR")) return DiskCache(chosen);
  if (const std::string root = environment("XDG_CACHE_HOME"); !root.empty()) return DiskCache(root + "/tilepp");
  const std::string home = environment("HOME");
  return DiskCache(home.empty() ? "" : home + "/.cache/tilepp");
}

std::string DiskCache::path_of(const Fields& key) const { return directory_ + "/" + digest(pack(key)); }

std::optional<DiskCache::Fields> DiskCache::load(const Fields& key) const {
  if (directory_.empty()) return std::nullopt;
  const std::string path = path_of(key);
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size < digest_length) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size));
  const std::string_view payload = std::string_view(entry).substr(digest_length);
  return entry.starts_with(digest(payload)) ? unpack(payload) : std::nullopt;
}

void DiskCache::store(const Fields& key, const Fields& value) const {
  if (directory_.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(directory_, ignored);
  const std::string path = path_of(key);
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return;
  const std::string payload = pack(value);
  const std::string entry = digest(payload) + payload;
  const bool written = write(file, entry.data(), entry.size()) == static_cast<ssize_t>(entry.size());
  if (close(file) != 0 || !written || std::rename(draft.c_str(), path.c_str()) != 0) unlink(draft.c_str());
}

}  // namespace tilepp::runtime
