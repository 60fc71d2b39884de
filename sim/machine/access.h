// One thread's access to memory: where it lands, and every check on it.
#pragma once

#include <cstddef>
#include <string>

#include "sim/address_space.h"
#include "sim/machine/block.h"

namespace tilepp::sim {

// Bytes that are known to be in bounds.
struct Place {
  std::byte* data = nullptr;
  uint64_t address = 0;  // a global address, or an offset into the block's shared memory
  uint32_t bytes = 0;
  uint16_t window = 0;
  Space space = Space::generic;
  Block* block = nullptr;  // whose shared memory it is

  Place part(uint32_t offset, uint32_t length) const {
    return {data + offset, address + offset, length, window, space, block};
  }
};

class Accessor {
 public:
  Accessor(Warp& warp, int lane) : warp_(warp), lane_(lane) {}

  uint64_t evaluate(const Address& address) const { return warp_.read(address.base)[lane_] + address.offset; }

  // Throws unless the bytes lie inside what the address was derived from, and the address is aligned. The bytes
  // start `skipped` after it.
  Place locate(Space space, uint64_t address, uint32_t bytes, uint32_t alignment, uint32_t skipped = 0) const;
  Place locate(Space space, const Address& address, uint32_t bytes) const {
    return locate(space, evaluate(address), bytes, bytes);
  }

  // The bytes from `place` to the end of its allocation or shared buffer.
  uint64_t room_at(const Place& place) const;

  // These check the access and record it. The caller moves the data afterwards.
  void check_read(const Place& place) const;
  void check_write(const Place& place, const std::byte* value) const;
  void check_update(const Place& place) const;

  // Writes `value` to shared memory and closes the bytes until the returned operation completes.
  AsyncOperation write_async(const Place& place, const std::byte* value) const;

  // What a strong load, store or atomic does for the memory model.
  void observe(const Place& place) const;
  void publish(const Place& place, bool continues_sequence) const;

  // The parts of those checks that accesses through the async proxy need.
  void check_initialized(const Place& place) const;
  // The same, but it only tells of bytes that nothing has written.
  bool is_initialized(const Place& place) const;
  Shadow& shadow_of(const Place& place) const;
  [[noreturn]] void fail_race(const Place& place, bool is_write, const Conflict& conflict) const;

  // "x at byte offset 16".
  std::string describe(const Place& place) const;

 private:
  Place locate_global(uint64_t address, uint32_t bytes) const;
  Place locate_shared(uint32_t address, uint32_t bytes) const;
  Place locate_private(Space space, uint64_t address, uint32_t bytes) const;
  [[noreturn]] void fail_bounds(std::string_view name, int64_t offset, uint32_t bytes, uint64_t size) const;

  void check_not_in_flight(const Place& place) const;
  void check_not_being_read(const Place& place) const;
  Shadow::Access access_to(const Place& place) const;
  void check_race(const Place& place, bool is_write, const std::byte* value) const;

  Warp& warp_;
  int lane_;
};

}  // namespace tilepp::sim
