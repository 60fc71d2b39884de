#include "sim/checks/shadow.h"

#include <bit>
#include <cstring>

namespace tilepp::sim {
namespace {

Stamp stamp_at(const std::vector<Stamp>& plane, size_t cell) { return plane.empty() ? Stamp{} : plane[cell]; }

}  // namespace

Stamp& Shadow::Page::at(std::vector<Stamp>& plane, size_t cell) const {
  if (plane.empty()) plane.resize(kPageBytes >> cell_bits);
  return plane[cell];
}

void Shadow::Page::split(int bits) {
  for (std::vector<Stamp>* plane : {&writes, &reads[0], &reads[1]}) {
    if (plane->empty()) continue;
    std::vector<Stamp> finer(kPageBytes >> bits);
    for (size_t cell = 0; cell < finer.size(); ++cell) finer[cell] = (*plane)[cell >> (cell_bits - bits)];
    *plane = std::move(finer);
  }
  cell_bits = bits;
}

void Shadow::Page::record_write(size_t cell, Stamp stamp) {
  at(writes, cell) = stamp;
  forget_reads(cell);
}

void Shadow::Page::forget_reads(size_t cell) {
  for (std::vector<Stamp>& plane : reads) {
    if (!plane.empty()) plane[cell] = {};
  }
}

inline Shadow::Page& Shadow::find_page(uint64_t number) {
  auto& recent = recent_pages_[number % recent_pages_.size()];
  if (recent.second == nullptr || recent.first != number) recent = {number, &pages_[number]};
  return *recent.second;
}

template <class Visit>
std::optional<Conflict> Shadow::for_each_cell(uint64_t address, uint64_t bytes, Visit visit) {
  const int bits = std::countr_zero(address | bytes);
  for (const uint64_t end = address + bytes; address < end;) {
    Page& page = find_page(address / kPageBytes);
    if (bits < page.cell_bits) page.split(bits);
    if (auto conflict = visit(page, (address % kPageBytes) >> page.cell_bits, address)) return conflict;
    address += uint64_t{1} << page.cell_bits;
  }
  return std::nullopt;
}

inline bool Shadow::races(Stamp earlier, bool was_write, const Access& access, bool is_write) {
  if (!earlier || ordering_.plainly_precedes(earlier, access.observer)) return false;
  const Semantics& first = kernel_.code[earlier.position].semantics;
  const Semantics& second = kernel_.code[access.stamp.position].semantics;
  const bool in_scope =
      ordering_.block_of(earlier) == access.observer.block || !(first.block_scope || second.block_scope);
  if (first.non_coherent || (first.strong && second.strong && in_scope)) return false;
  // A compare-and-swap loop starts from a plain load, and then checks what it got.
  if ((first.compare_and_swap && !is_write) || (second.compare_and_swap && !was_write)) return false;
  return !ordering_.precedes(earlier, access.observer);
}

int Shadow::distance(Stamp a, Stamp b) const {
  if (ordering_.block_of(a) != ordering_.block_of(b)) return 3;
  if (a.thread / kLanes != b.thread / kLanes) return 2;
  return a.thread != b.thread ? 1 : 0;
}

inline void Shadow::record_read(Page& page, size_t cell, Stamp stamp, const Observer& observer) {
  Stamp& first = page.at(page.reads[0], cell);
  if (!first || ordering_.plainly_precedes(first, observer)) {
    first = stamp;
    return;
  }
  Stamp& second = page.at(page.reads[1], cell);
  if (!second || ordering_.plainly_precedes(second, observer) || distance(stamp, first) >= distance(second, first)) {
    second = stamp;
  }
}

std::optional<Conflict> Shadow::read_non_coherent(const Access& access) {
  const auto visit = [&](Page& page, size_t cell, uint64_t address) -> std::optional<Conflict> {
    Stamp& write = page.at(page.writes, cell);
    if (write && !is_non_coherent(write)) return Conflict{write, true, address};
    write = access.stamp;
    return std::nullopt;
  };
  return for_each_cell(access.address, access.bytes, visit);
}

std::optional<Conflict> Shadow::read(const Access& access) {
  if (is_non_coherent(access.stamp)) return read_non_coherent(access);
  const auto visit = [&](Page& page, size_t cell, uint64_t address) -> std::optional<Conflict> {
    const Stamp write = stamp_at(page.writes, cell);
    // The reader may be ordered after any one of the duplicates, and only the first is remembered.
    if (!write.is_duplicate && races(write, true, access, false)) return Conflict{write, true, address};
    record_read(page, cell, access.stamp, access.observer);
    return std::nullopt;
  };
  return for_each_cell(access.address, access.bytes, visit);
}

std::optional<Conflict> Shadow::write(const Access& access, const std::byte* before, const std::byte* after) {
  const auto visit = [&](Page& page, size_t cell, uint64_t address) -> std::optional<Conflict> {
    const auto keeps_value = [&] {
      const uint64_t offset = address - access.address;
      return before != nullptr && std::memcmp(before + offset, after + offset, size_t{1} << page.cell_bits) == 0;
    };
    Stamp& write = page.at(page.writes, cell);
    if (write && is_non_coherent(write)) return Conflict{write, false, address};
    if (races(write, true, access, true)) {
      if (!keeps_value()) return Conflict{write, true, address};
      // Like a read, a duplicate conflicts only with what changes the value.
      Stamp duplicate = access.stamp;
      write.is_duplicate = duplicate.is_duplicate = 1;
      record_read(page, cell, duplicate, access.observer);
      return std::nullopt;
    }
    for (const std::vector<Stamp>& plane : page.reads) {
      const Stamp read = stamp_at(plane, cell);
      if (!races(read, read.is_duplicate, access, true)) continue;
      if (write.is_duplicate && keeps_value()) return std::nullopt;
      return Conflict{read, read.is_duplicate != 0, address};
    }
    page.record_write(cell, access.stamp);
    return std::nullopt;
  };
  return for_each_cell(access.address, access.bytes, visit);
}

std::optional<Conflict> Shadow::find_write(uint64_t address, uint64_t bytes,
                                           const std::function<bool(Stamp)>& is_wanted) {
  return for_each_cell(address, bytes, [&](Page& page, size_t cell, uint64_t at) -> std::optional<Conflict> {
    const Stamp write = stamp_at(page.writes, cell);
    if (write && !is_non_coherent(write) && is_wanted(write)) return Conflict{write, true, at};
    return std::nullopt;
  });
}

void Shadow::note_read(const Access& access) {
  for_each_cell(access.address, access.bytes, [&](Page& page, size_t cell, uint64_t) -> std::optional<Conflict> {
    record_read(page, cell, access.stamp, access.observer);
    return std::nullopt;
  });
}

std::optional<Conflict> Shadow::find_read(uint64_t address, uint64_t bytes,
                                          const std::function<bool(Stamp)>& is_wanted) {
  return for_each_cell(address, bytes, [&](Page& page, size_t cell, uint64_t at) -> std::optional<Conflict> {
    for (const std::vector<Stamp>& plane : page.reads) {
      const Stamp read = stamp_at(plane, cell);
      if (read && is_wanted(read)) return Conflict{read, false, at};
    }
    return std::nullopt;
  });
}

std::optional<Conflict> Shadow::find_any_read(uint64_t address, uint64_t bytes) {
  if (auto read = find_read(address, bytes, [](Stamp) { return true; })) return read;
  return for_each_cell(address, bytes, [&](Page& page, size_t cell, uint64_t at) -> std::optional<Conflict> {
    const Stamp load = stamp_at(page.writes, cell);
    return load && is_non_coherent(load) ? std::optional(Conflict{load, false, at}) : std::nullopt;
  });
}

void Shadow::forget_reads(uint64_t address, uint64_t bytes) {
  for_each_cell(address, bytes, [](Page& page, size_t cell, uint64_t) -> std::optional<Conflict> {
    page.forget_reads(cell);
    return std::nullopt;
  });
}

void Shadow::restamp(uint64_t address, uint64_t bytes, Stamp from, Stamp to) {
  for_each_cell(address, bytes, [&](Page& page, size_t cell, uint64_t) -> std::optional<Conflict> {
    for (std::vector<Stamp>* plane : {&page.writes, &page.reads[0], &page.reads[1]}) {
      const Stamp found = stamp_at(*plane, cell);
      if (found.time == from.time && found.thread == from.thread)
        (*plane)[cell] = {to.time, to.position, to.thread, found.is_duplicate};
    }
    return std::nullopt;
  });
}

void Shadow::overwrite(uint64_t address, uint64_t bytes, Stamp stamp) {
  for_each_cell(address, bytes, [&](Page& page, size_t cell, uint64_t) -> std::optional<Conflict> {
    page.record_write(cell, stamp);
    return std::nullopt;
  });
}

void Shadow::clear() {
  pages_.clear();
  recent_pages_ = {};
}

}  // namespace tilepp::sim
