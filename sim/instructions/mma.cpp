// mma.sync, and ldmatrix and stmatrix, which move its fragments.
#include <cstring>

#include "sim/instructions/matrix.h"
#include "sim/instructions/table.h"
#include "sim/machine/launch.h"
#include "sim/machine/traffic.h"

namespace tilepp::sim {
namespace {

Action decode_mma(Decoder& decoder) {
  for (const auto* modifier : {"sync", "aligned", "row", "col"}) decoder.require_one({modifier});
  decoder.instruction().tally = &Counters::matrix_instructions;
  if (decoder.take("f64")) return decode_f64_mma(decoder);
  if (std::optional<Action> action = decode_mma_with_kind(decoder)) return std::move(*action);
  const MatrixProduct product(decoder);
  if (product.rows != kWarpRows || product.columns != 8 || decoder.type().kind != product.d_type.kind) {
    Decoder::reject("the simulator takes the m16n8 shapes, with one type for both accumulators");
  }
  const std::vector<Register> d = decoder.destinations(kU32, 4);
  const std::vector<Register> a = decoder.sources(kU32, product.depth_bytes() / 8);
  const std::vector<Register> b = decoder.sources(kU32, product.depth_bytes() / 16);
  const std::vector<Register> c = decoder.sources(product.d_type, 4);
  return [=](Warp& warp, Mask mask) {
    if (!warp.gather_full_warp(mask)) return;
    std::array<float, kMaxDepth * 8> right;
    for (int column = 0; column < 8; ++column) {
      std::array<uint32_t, 8> words{};
      for (size_t word = 0; word < b.size() * 4; ++word) words[word] = warp.read(b[word / 4])[column * 4 + word % 4];
      MatrixProduct::decode(product.b_type, reinterpret_cast<const std::byte*>(words.data()), product.depth_bytes(),
                            &right[column], 8);
    }
    product.accumulate(warp, product.read_a(warp, a), right.data(), 1, c, d);
  };
}

// Up to four 8x8 matrices of 16-bit elements. Lane 8i + r gives the address of row r of matrix i.
// stmatrix also takes 16x8 matrices of bytes, which it transposes into the same 8 rows of 16 bytes.
class MatrixMove {
 public:
  MatrixMove(Decoder& decoder, bool stores)
      : stores_(stores),
        transposes_(decoder.take("trans")),
        has_bytes_(stores && transposes_ && decoder.take("b8")),
        space_(decoder.space()) {
    for (const auto* modifier : {"sync", "aligned", has_bytes_ ? "m16n8" : "m8n8"}) decoder.require_one({modifier});
    if (!has_bytes_) decoder.require_one({"b16"});
    const size_t count = size_t{1} << decoder.require_one({"x1", "x2", "x4"});
    if (!stores) registers_ = decoder.destinations(kU32, count);
    address_ = decoder.address();
    if (stores) registers_ = decoder.sources(kU32, count);
  }

  void operator()(Warp& warp, Mask mask) const {
    if (!warp.gather_full_warp(mask)) return;
    std::array<Matrix, 4> matrices{};
    for (size_t i = 0; stores_ && i < registers_.size(); ++i) {
      for (int lane = 0; lane < kLanes; ++lane) put(matrices[i], lane, warp.read(registers_[i])[lane]);
    }
    Traffic traffic(stores_ ? Traffic::store : Traffic::load, kRowBytes);
    for (int lane = 0; lane < 8 * std::ssize(registers_); ++lane) {
      traffic.add(lane, move_row(warp, lane, reinterpret_cast<std::byte*>(matrices[lane / 8][lane % 8].data())));
    }
    traffic.count(warp.counters());
    for (size_t i = 0; !stores_ && i < registers_.size(); ++i) {
      for (int lane = 0; lane < kLanes; ++lane) {
        warp.lanes(registers_[i])[lane] = element(matrices[i], lane, 0) | uint64_t{element(matrices[i], lane, 1)} << 16;
      }
    }
    if (stores_) ++warp.launch.changes;
  }

 private:
  using Matrix = std::array<std::array<uint16_t, 8>, 8>;
  static constexpr uint32_t kRowBytes = 16;

  uint16_t& element(Matrix& matrix, int lane, int half) const {
    return transposes_ ? matrix[lane % 4 * 2 + half][lane / 4] : matrix[lane / 4][lane % 4 * 2 + half];
  }

  void put(Matrix& matrix, int lane, uint64_t word) const {
    if (!has_bytes_) {
      for (const int half : {0, 1}) element(matrix, lane, half) = word >> (16 * half);
      return;
    }
    for (int byte = 0; byte < 4; ++byte) {
      auto* row = reinterpret_cast<uint8_t*>(matrix[lane % 4 * 2 + byte % 2].data());
      row[lane / 4 + byte / 2 * 8] = word >> (8 * byte);
    }
  }

  Place move_row(Warp& warp, int lane, std::byte* row) const {
    const Accessor accessor(warp, lane);
    const Place place = accessor.locate(space_, address_, kRowBytes);
    if (place.space != Space::shared) {
      fail(FaultKind::illegal_instruction, "{} gives a matrix row that is not in shared memory", warp.describe(lane));
    }
    if (stores_) {
      accessor.check_write(place, row);
      std::memcpy(place.data, row, kRowBytes);
    } else {
      accessor.check_read(place);
      std::memcpy(row, place.data, kRowBytes);
    }
    return place;
  }

  bool stores_;
  bool transposes_;
  bool has_bytes_;
  Space space_;
  std::vector<Register> registers_;
  Address address_;
};

}  // namespace

void add_mma(InstructionTable& table) {
  table.add("mma", decode_mma);
  table.add("ldmatrix", [](Decoder& decoder) -> Action { return MatrixMove(decoder, false); });
  table.add("stmatrix", [](Decoder& decoder) -> Action { return MatrixMove(decoder, true); });
}

}  // namespace tilepp::sim
