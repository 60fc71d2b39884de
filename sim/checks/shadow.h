// Remembers who last touched each byte of one memory, to find races.
//
// A cell holds the last write and two of the reads since, chosen to be as far apart as possible. So a reported race
// is always real, and one is missed only if the writer is ordered after both of those readers but not after a third.
// A page's cells are 16 bytes wide until a narrower access splits them, and each of its three planes exists only
// once it is needed. A non-coherent load takes the write's place, since it allows no write in the whole launch.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sim/checks/ordering.h"

namespace tilepp::sim {

struct Conflict {
  Stamp earlier;
  bool was_write = false;
  uint64_t address = 0;
};

class Shadow {
 public:
  struct Access {
    uint64_t address;
    uint64_t bytes;
    Stamp stamp;
    Observer observer;
  };

  Shadow(const Kernel& kernel, Ordering& ordering) : kernel_(kernel), ordering_(ordering) {}

  std::optional<Conflict> read(const Access& access);
  // A store passes the bytes before and after it, since equal stores do not race. An atomic passes nulls.
  std::optional<Conflict> write(const Access& access, const std::byte* before, const std::byte* after);
  // The two halves of a read that happens some time after it is checked.
  std::optional<Conflict> find_write(uint64_t address, uint64_t bytes, const std::function<bool(Stamp)>& is_wanted);
  void note_read(const Access& access);
  std::optional<Conflict> find_read(uint64_t address, uint64_t bytes, const std::function<bool(Stamp)>& is_wanted);
  // Non-coherent loads too.
  std::optional<Conflict> find_any_read(uint64_t address, uint64_t bytes);
  void forget_reads(uint64_t address, uint64_t bytes);
  // Records a write that was checked when it was issued.
  void overwrite(uint64_t address, uint64_t bytes, Stamp stamp);
  // Credits what is still remembered of one access to another time and thread.
  void restamp(uint64_t address, uint64_t bytes, Stamp from, Stamp to);
  void clear();

 private:
  static constexpr uint64_t kPageBytes = 4096;

  struct Page {
    int cell_bits = 4;
    std::vector<Stamp> writes;
    std::array<std::vector<Stamp>, 2> reads;

    Stamp& at(std::vector<Stamp>& plane, size_t cell) const;
    void split(int bits);
    void record_write(size_t cell, Stamp stamp);
    void forget_reads(size_t cell);
  };

  Page& find_page(uint64_t number);
  template <class Visit>
  std::optional<Conflict> for_each_cell(uint64_t address, uint64_t bytes, Visit visit);
  bool is_non_coherent(Stamp stamp) const { return kernel_.code[stamp.position].semantics.non_coherent; }
  std::optional<Conflict> read_non_coherent(const Access& access);
  bool races(Stamp earlier, bool was_write, const Access& access, bool is_write);
  void record_read(Page& page, size_t cell, Stamp stamp, const Observer& observer);
  int distance(Stamp a, Stamp b) const;

  const Kernel& kernel_;
  Ordering& ordering_;
  std::unordered_map<uint64_t, Page> pages_;
  std::array<std::pair<uint64_t, Page*>, 64> recent_pages_{};
};

}  // namespace tilepp::sim
