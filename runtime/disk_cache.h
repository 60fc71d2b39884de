#pragma once

// Compiled code on disk. Any number of processes may share it: an entry appears whole or not at all, and one that fails
// its checksum counts as missing. Nothing here fails; at worst the compiler runs again.

#include <optional>
#include <string>
#include <vector>

namespace tilepp::runtime {

class DiskCache {
 public:
  using Fields = std::vector<std::string>;

  /// An empty `directory` turns the cache off.
  explicit DiskCache(std::string directory) : directory_(std::move(directory)) {}
  /// In TILEPP_CACHE_DIR, else under XDG_CACHE_HOME, else under ~/.cache.
  static DiskCache from_environment();

  std::optional<Fields> load(const Fields& key) const;
  void store(const Fields& key, const Fields& value) const;

 private:
  std::string path_of(const Fields& key) const;

  std::string directory_;
};

}  // namespace tilepp::runtime
