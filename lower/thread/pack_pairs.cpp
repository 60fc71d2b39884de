// One instruction computes with two 16-bit floats in a word, or rounds two floats into one. Neither NVRTC nor ptxas
// finds that unaided. Two stores to the halves of a word start it, and it follows their values as far as they are
// alike.

#include <utility>

#include "analysis/analyzing_rewriter.h"
#include "analysis/simplify.h"
#include "ir/effects.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/unpack_integers.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// A store is matched with those that follow it so closely.
constexpr size_t max_distance = 32;

const Pointer* stored_register(const Stmt& stmt) {
  const auto* store = stmt.as<Store>();
  return store && buffer_of(store->place)->space == Space::local ? &std::get<Pointer>(store->place) : nullptr;
}

bool is_straight(const Stmt& stmt) {
  return stored_register(stmt) || (stmt.as<Let>() && !stmt.as<Let>()->variable->is_mutable);
}

DType pair_type(DType half) { return integer_type(2 * size_of(half), false); }

Pointer as_pair(const Pointer& first) { return {first.buffer, first.offset, first.unit, pair_type(first.dtype)}; }

/// How far `b` lies after `a`, in elements; nothing if that is not known.
std::optional<int64_t> distance(const Pointer& a, const Pointer& b, const Analyzer& analyzer) {
  if (a.dtype != b.dtype || a.unit != size_of(a.dtype) || b.unit != a.unit || a.offset->reads_state ||
      b.offset->reads_state)
    return std::nullopt;
  const Linear difference = analyzer.linear(b.offset - a.offset);
  return difference.terms.empty() ? std::optional(difference.constant) : std::nullopt;
}

bool are_halves(const Pointer& low, const Pointer& high, const Analyzer& analyzer) {
  return low.buffer == high.buffer && low.buffer->space == Space::local && size_of(low.buffer->dtype) < 4 &&
         distance(low, high, analyzer) == 1 && analyzer.divisor(low.offset) % 2 == 0;
}

/// Whether one of two straight statements writes what the other touches.
bool interfere(const Stmt& a, const Stmt& b, const Analyzer& analyzer) {
  bool found = false;
  for (const auto& [writer, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const Pointer* written = stored_register(*writer);
    if (!written) continue;
    for_each_access(*other, [&](const Place& place, unsigned) {
      const auto& pointer = std::get<Pointer>(place);
      found |= pointer.buffer == written->buffer && distance(*written, pointer, analyzer).value_or(0) == 0;
    });
  }
  return found;
}

/// Computes two values as one word, before the statement at `end`.
class PairBuilder {
 public:
  PairBuilder(const Block& block, size_t end, Lowering& lowering)
      : block_(block), end_(end), where_(block[end].where()), lowering_(lowering), analyzer_(lowering.analyzer) {}

  Expr pack(const Expr& low_name, const Expr& high_name) {
    for (const auto& [low, high, word] : packed_)
      if (same(low, low_name) && same(high, high_name)) return word;
    Expr word = same(low_name, high_name) ? Expr() : pack_alike(definition_of(low_name), definition_of(high_name));
    if (!word) {
      const DType type = pair_type(low_name.dtype());
      const auto bits = [&](const Expr& half) {
        return cast(reinterpret(half, integer_type(size_of(half.dtype()), false)), type);
      };
      word = call(Op::bit_or,
                  {bits(low_name), call(Op::shl, {bits(high_name), constant(8 * size_of(low_name.dtype()), type)})});
    }
    packed_.emplace_back(low_name, high_name, word);
    return word;
  }

  Block code;  ///< Empty if nothing was gained.

 private:
  /// A name's value, if that is still the same here.
  Expr definition_of(const Expr& value) const {
    if (!value.as<Variable>()) return value;
    for (size_t i = end_; i-- > 0;) {
      if (end_ - i > max_distance || !is_straight(block_[i])) break;
      const auto* let = block_[i].as<Let>();
      if (!let || let->variable != *value.as<Variable>()) continue;
      for (size_t later = i + 1; later < end_; ++later)
        if (interfere(block_[i], block_[later], analyzer_)) return value;
      return definition_of(let->value);
    }
    return value;
  }

  /// Null unless they are the two halves of a word in registers.
  Expr loaded_pair(const Expr& low, const Expr& high) const {
    if (!low.as<Load>() || !high.as<Load>()) return {};
    const auto& first = std::get<Pointer>(low.as<Load>()->place);
    return are_halves(first, std::get<Pointer>(high.as<Load>()->place), analyzer_) ? load(as_pair(first)) : Expr();
  }

  Expr pack_alike(const Expr& low, const Expr& high) {
    if (Expr word = loaded_pair(low, high)) return word;
    const auto* a = low.as<Call>();
    const auto* b = high.as<Call>();
    if (!a || !b || a->op != b->op || a->operands[0].dtype() != b->operands[0].dtype()) return {};
    const DType type = low.dtype();
    if (a->op == Op::cast) return convert(a->operands[0], b->operands[0], type);
    const bool may_fuse = lowering_.kernel().options.fast_math;
    const bool exists = a->op == Op::add || a->op == Op::sub || a->op == Op::mul || a->op == Op::min ||
                        a->op == Op::max || a->op == Op::neg || a->op == Op::abs || (a->op == Op::fma && may_fuse);
    if (!exists || size_of(type) != 2) return {};
    std::vector<Expr> words;
    for (size_t i = 0; i < a->operands.size(); ++i) words.push_back(pack(a->operands[i], b->operands[i]));
    return compute(a->op, type, std::move(words));
  }

  Expr compute(Op op, DType type, std::vector<Expr> words) {
    const Variable result = make_variable("pair", u32);
    code.push_back(make(where_, PairOp{op, type, std::move(words), result}));
    return result;
  }

  /// With its bits in the lowest of the exponent's, a value is too small by the difference of the two biases.
  Expr widen_float4(const Expr& low, const Expr& high, DType to) {
    const auto code_of = [](const Expr& value) { return cast(reinterpret(value, u8), u32); };
    const Expr byte = bind_value(where_, "codes", call(Op::bit_or, {code_of(low), code_of(high) * 16}), code);
    const auto in_halves = [&](int shift, int64_t mask) {
      return call(Op::bit_and, {byte * (0x1001 << shift), constant((mask << shift) * 0x10001, u32)});
    };
    const Expr small = call(Op::bit_or, {in_halves(to == f16 ? 9 : 6, 7), in_halves(12, 8)});
    const auto factor = static_cast<int64_t>(Scalar::from_double(to == f16 ? 0x1p14 : 0x1p126, to).bits);
    return compute(Op::mul, to, {small, constant(factor * 0x10001, u32)});
  }

  Expr convert(const Expr& low, const Expr& high, DType to) {
    const DType from = low.dtype();
    const bool has_f8 = lowering_.target.has(feature::f8_conversions);
    if (to == f16 && (from == f8e4m3 || from == f8e5m2) && has_f8) return compute(Op::cast, from, {pack(low, high)});
    if (from == f4e2m1 && size_of(to) == 2) return widen_float4(low, high, to);
    if (is_integer(from) && size_of(to) == 2) {
      const Expr bytes = size_of(from) == 1 ? loaded_pair(low, high) : Expr();
      if (Expr word = unpack_integers(where_, definition_of(low), definition_of(high), bytes, to, analyzer_, code))
        return word;
    }
    // An integer that f32 cannot hold is far beyond the range of every narrow float but bf16.
    const bool rounds_once = from == f32 || size_of(from) < 4 || (is_integer(from) && to != bf16);
    if (!rounds_once || (size_of(to) == 1 && !has_f8)) return {};
    const Pointer word = pointer_to(allocate(where_, "pair", Space::local, pair_type(to), {1}, code), constant(0));
    code.push_back(make(where_, RoundToWord{to, {cast(low, f32), cast(high, f32)}, word}));
    return load(word);
  }

  const Block& block_;
  size_t end_;
  Location where_;
  Lowering& lowering_;
  Analyzer& analyzer_;
  std::vector<std::tuple<Expr, Expr, Expr>> packed_;
};

class PairPacker : public AnalyzingRewriter {
 public:
  explicit PairPacker(Lowering& lowering) : AnalyzingRewriter(lowering.analyzer), lowering_(lowering) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  Block rewrite_block(const Block& block) override {
    Block out = AnalyzingRewriter::rewrite_block(block);
    pack_stores(out);
    return out;
  }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const auto* loop = stmt.as<For>();
    if (!loop || !is_pairable(*loop)) return out.push_back(rewrite_fields(stmt));
    const Variable pair = make_variable("pair");
    analyzer_.declare(pair, {0, *as_integer(loop->stop) / 2 - 1});
    const auto trip = [&](int which) {
      return simplify(Cloner({{loop->index, Expr(pair) * 2 + which}}).rewrite_block(loop->body), analyzer_);
    };
    Block body = interleaved(trip(0), trip(1));
    out.push_back(pack_stores(body)
                      ? counted_loop(stmt.where(), pair, loop->stop / 2, std::move(body), For::Kind::unrolled)
                      : rewrite_fields(stmt));
  }

 private:
  static bool stores_narrow_float(const Stmt& stmt) {
    return stored_register(stmt) && is_narrow_float(stored_register(stmt)->dtype) &&
           !is_storage_only(stored_register(stmt)->dtype);
  }

  static bool is_pairable(const For& loop) {
    return loop.kind == For::Kind::unrolled && as_integer(loop.start) == 0 && as_integer(loop.step) == 1 &&
           as_integer(loop.stop).value_or(1) % 2 == 0 && as_integer(loop.stop) > 0 &&
           loop.body.size() <= max_distance && std::ranges::all_of(loop.body, is_straight) &&
           std::ranges::any_of(loop.body, stores_narrow_float);
  }

  /// Statement by statement, if the trips are independent.
  Block interleaved(Block first, const Block& second) const {
    const bool are_independent =
        first.size() == second.size() && std::ranges::none_of(first, [&](const Stmt& a) {
          return std::ranges::any_of(second, [&](const Stmt& b) { return interfere(a, b, analyzer_); });
        });
    for (size_t i = 0; i < second.size(); ++i)
      first.insert(are_independent ? first.begin() + static_cast<std::ptrdiff_t>(2 * i + 1) : first.end(), second[i]);
    return first;
  }

  /// Returns whether it packed any.
  bool pack_stores(Block& block) {
    bool packed = false;
    for (size_t first = 0; first < block.size(); ++first) {
      if (!stores_narrow_float(block[first])) continue;
      // The first store waits for the second.
      for (size_t second = first + 1; second < std::min(block.size(), first + max_distance) &&
                                      is_straight(block[second]) && !interfere(block[first], block[second], analyzer_);
           ++second) {
        if (!stores_narrow_float(block[second]) || !pack_two(block, first, second)) continue;
        packed = true;
        --first;
        break;
      }
    }
    return packed;
  }

  bool pack_two(Block& block, size_t first, size_t second) {
    const bool is_reversed = are_halves(*stored_register(block[second]), *stored_register(block[first]), analyzer_);
    const Stmt low = block[is_reversed ? second : first];
    const Stmt high = block[is_reversed ? first : second];
    if (!are_halves(*stored_register(low), *stored_register(high), analyzer_)) return false;
    PairBuilder builder(block, second, lowering_);
    const Expr word = builder.pack(low.as<Store>()->value, high.as<Store>()->value);
    if (builder.code.empty()) return false;
    builder.code.push_back(make(low.where(), Store{as_pair(*stored_register(low)), word}));
    const auto at = [&](size_t index) { return block.begin() + static_cast<std::ptrdiff_t>(index); };
    block.insert(block.erase(at(second)), builder.code.begin(), builder.code.end());
    block.erase(at(first));
    return true;
  }

  Lowering& lowering_;
};

}  // namespace

void pack_pairs(Lowering& lowering) { lowering.program = PairPacker(lowering).rewrite_block(lowering.program); }

}  // namespace tilepp::lower
