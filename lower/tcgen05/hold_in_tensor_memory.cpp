// An accumulator's home is in tensor memory. A run of other statements on it loads it first, unless it overwrites it,
// and stores it afterwards if it has changed and is still needed. Clearing it only sets a flag, which the next gemm or
// load obeys.

#include "analysis/outline.h"
#include "analysis/region.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/tcgen05/tensor_matrix.h"
#include "lower/thread/distribute.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

const TileGemm* as_tcgen05_gemm(const Stmt& stmt) {
  const auto* gemm = stmt.as<TileGemm>();
  return gemm && gemm->uses_tensor_memory() ? gemm : nullptr;
}

bool allocates(const Block& block, const Buffer& buffer) {
  return contains<Allocate>(block, [&](const Allocate& allocation) { return allocation.buffer == buffer; });
}

class Accumulator {
 public:
  Accumulator(const TileGemm& gemm, const Lowering& lowering)
      : matrix(gemm.accumulator, gemm.slabs), lowering_(lowering), fragment_(gemm.accumulator) {}

  /// Walks backwards. `is_live` says whether what follows needs the accumulator, and then whether the block does.
  Block place_moves(const Block& block, bool& is_live) {
    Block out;
    const auto prepend = [&](const Block& code) { out.insert(out.begin(), code.begin(), code.end()); };
    for (size_t end = block.size(); end > 0; --end) {
      const Stmt& stmt = block[end - 1];
      if (ends_runs(stmt)) {
        prepend(place_in(stmt, is_live));
      } else if (!uses(stmt)) {
        prepend({stmt});
      } else if (clears(stmt)) {
        prepend({set_flag(stmt, true)});
        is_live = false;
      } else {
        size_t first = end - 1;
        for (size_t i = first; i > 0 && !ends_runs(block[i - 1]); --i)
          if (uses(block[i - 1])) first = i - 1;
        const auto run = std::span(block).subspan(first, end - first);
        prepend(in_registers({run.begin(), run.end()}, is_live));
        end = first + 1;
      }
    }
    return out;
  }

  /// Whether each trip of a loop starts it afresh, multiplies into it and then only reads it. Two of it can then take
  /// turns, and a trip's gemms need not wait for the reading of the last one's.
  bool is_refilled(const Block& block, bool in_loop) const {
    Block users;
    std::ranges::copy_if(block, std::back_inserter(users), [&](const Stmt& stmt) { return uses(stmt); });
    if (users.size() == 1) {
      bool is = false;
      for_each_block(users[0], [&](const Block& inner) { is |= is_refilled(inner, in_loop || is_loop(users[0])); });
      return is;
    }
    const TileGemm* gemm = users.empty() ? nullptr : as_tcgen05_gemm(users[0]);
    if (!in_loop || users.empty() || !(gemm ? gemm->clear : clears(users[0]))) return false;
    const auto first = users.begin() + (gemm ? 0 : 1);
    const auto reader = std::find_if_not(first, users.end(), [&](const Stmt& stmt) { return only_multiplies(stmt); });
    const auto place_of = [&](const Stmt& user) { return std::ranges::find(block, user.get(), &Stmt::get); };
    return reader != first && reader != users.end() &&
           std::none_of(reader, users.end(), [&](const Stmt& stmt) { return multiplies(stmt) || clears(stmt); }) &&
           !exits_early({place_of(*first), place_of(users.back()) + 1});
  }

  TensorMatrix matrix;
  Variable is_zero = make_variable(matrix.fragment->name + "_is_zero", boolean, true);

 private:
  bool uses(const Stmt& stmt) const { return effects_of({stmt}).on(fragment_) != 0; }

  bool multiplies(const Stmt& stmt) const {
    return contains<TileGemm>(
        {stmt}, [&](const TileGemm& gemm) { return gemm.uses_tensor_memory() && gemm.accumulator == fragment_; });
  }

  bool only_multiplies(const Stmt& stmt) const {
    bool only = true;
    for_each_stmt({stmt},
                  [&](const Stmt& inner) { only &= as_tcgen05_gemm(inner) || own_effects(inner).on(fragment_) == 0; });
    return only;
  }

  bool ends_runs(const Stmt& stmt) const {
    return multiplies(stmt) || exits_early({stmt}) || allocates({stmt}, fragment_);
  }

  /// The value that the statement gives every element, without reading any; null if it does not.
  Expr overwriting_value(const Stmt& stmt) const {
    const auto* loop = stmt.as<Parallel>();
    if (!loop || static_shape(loop->extents) != static_shape(fragment_->shape) ||
        effects_of(loop->body).on(fragment_) != writes)
      return {};
    const Expr own =
        AccessPtr(whole(fragment_), writes).pointer({Variable(loop->indices[0]), Variable(loop->indices[1])}).offset;
    for (const Stmt& inner : loop->body) {
      const auto* store = inner.as<Store>();
      if (!store || buffer_of(store->place) != fragment_ || store->value.dtype() != fragment_->dtype) continue;
      const Linear distance = lowering_.analyzer.linear(std::get<Pointer>(store->place).offset - own);
      if (distance.terms.empty() && distance.constant == 0) return store->value;
    }
    return {};
  }

  bool clears(const Stmt& stmt) const {
    const Expr value = overwriting_value(stmt);
    return value && stmt.as<Parallel>()->body.size() == 1 && is_zero_bits(value);
  }

  Stmt set_flag(const Stmt& stmt, bool value) const { return make(stmt.where(), Assign{is_zero, truth(value)}); }

  Block in_registers(Block run, bool& is_live) const {
    if (const Stmt last = run.back(); is_live && effects_of(run).changes(fragment_))
      append(run, {in_each_thread(last.where(), matrix.move(last.where(), true, lowering_)), set_flag(last, false)});
    is_live = !overwriting_value(run[0]);
    if (!is_live) return run;
    const Location where = run[0].where();
    const Variable index = make_variable("r");
    const Stmt zeros = counted_loop(where, index, constant(lowering_.fragment_layouts.at(fragment_).registers()),
                                    {make(where, Store{pointer_to(fragment_, index), constant(0, fragment_->dtype)})},
                                    For::Kind::unrolled);
    run.insert(run.begin(),
               in_each_thread(where, {make(where, If{is_zero, {zeros}, matrix.move(where, false, lowering_)})}));
    return run;
  }

  Block place_in(const Stmt& stmt, bool& is_live) {
    const Location& where = stmt.where();
    if (const auto* branch = stmt.as<If>()) {
      bool in_else = is_live;
      If result{branch->condition, place_moves(branch->then_body, is_live), place_moves(branch->else_body, in_else)};
      is_live |= in_else;
      return {make(where, std::move(result))};
    }
    if (const auto* scope = stmt.as<Scope>()) {
      is_live_after_[scope->label] = is_live;
      return {make(where, Scope{scope->label, place_moves(scope->body, is_live)})};
    }
    if (const auto* loop = stmt.as<Loop>()) return {make(where, Loop{place_in_trip(loop->body, is_live)})};
    if (stmt.as<For>()) {
      For loop = *stmt.as<For>();
      loop.body = place_in_trip(loop.body, is_live);
      return {make(where, std::move(loop))};
    }
    if (const auto* exit = stmt.as<Exit>()) return is_live = is_live_after_.at(exit->label), Block{stmt};
    // What is new counts as zeros, so that nothing loads cells which were never written.
    is_live = stmt.as<TileGemm>() && !stmt.as<TileGemm>()->clear;
    return {stmt, set_flag(stmt, stmt.as<Allocate>() != nullptr)};
  }

  Block place_in_trip(const Block& trip, bool& is_live) {
    if (!is_live) place_moves(trip, is_live);
    bool at_start = is_live;
    return place_moves(trip, at_start);
  }

  const Lowering& lowering_;
  Buffer fragment_;
  std::unordered_map<Label, bool> is_live_after_;
};

/// Also stores each A that is in a fragment: before its gemm, or before the loops that leave it as it is.
class GemmIssuer : public Rewriter {
 public:
  GemmIssuer(const std::vector<Accumulator>& accumulators, const Lowering& lowering, Block& allocations)
      : accumulators_(accumulators), lowering_(lowering), allocations_(allocations) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    const TileGemm* gemm = as_tcgen05_gemm(stmt);
    if (!gemm && !is_control(stmt)) return out.push_back(stmt);
    const size_t outer = stored_.size();
    if (gemm || is_loop(stmt)) store_operands(stmt, out);
    if (gemm) {
      const Accumulator& sums = *std::ranges::find(accumulators_, gemm->accumulator,
                                                   [](const Accumulator& each) { return each.matrix.fragment; });
      const auto a = operands_.find(gemm->a->buffer);
      out.push_back(
          in_issuer(stmt.where(), issue_gemm(stmt, sums.matrix, gemm->clear ? truth(false) : negation(sums.is_zero),
                                             a == operands_.end() ? nullptr : &a->second, lowering_, allocations_)));
    } else {
      out.push_back(rewrite_fields(stmt));
    }
    stored_.resize(outer);
  }

 private:
  void store_operands(const Stmt& stmt, Block& out) {
    for_each_stmt({stmt}, [&](const Stmt& inner) {
      const TileGemm* gemm = as_tcgen05_gemm(inner);
      const Buffer a = gemm ? gemm->a->buffer : nullptr;
      if (!a || a->space != Space::fragment || std::ranges::count(stored_, a) > 0 || effects_of({stmt}).changes(a) ||
          allocates({stmt}, a))
        return;
      const auto [entry, is_new] = operands_.try_emplace(a, a, gemm->slabs);
      if (is_new) allocations_.push_back(make(a->where, Allocate{entry->second.cells}));
      out.push_back(in_each_thread(inner.where(), entry->second.move(inner.where(), true, lowering_)));
      stored_.push_back(a);
    });
  }

  const std::vector<Accumulator>& accumulators_;
  const Lowering& lowering_;
  Block& allocations_;
  std::unordered_map<Buffer, TensorMatrix> operands_;
  std::vector<Buffer> stored_;
};

int64_t columns_in(const Block& declarations) {
  int64_t columns = 0;
  for (const Stmt& stmt : declarations)
    if (const auto* allocation = stmt.as<Allocate>()) columns += element_count(allocation->buffer);
  return columns;
}

/// The kernel's body after its declarations, which go to `declarations`.
Block with_moves(std::vector<Accumulator>& accumulators, const Lowering& lowering, Block& declarations) {
  Block body = lowering.kernel().body;
  for (Accumulator& accumulator : accumulators) {
    const Location& where = accumulator.matrix.fragment->where;
    append(declarations,
           {make(where, Allocate{accumulator.matrix.cells}), make(where, Let{accumulator.is_zero, truth(true)})});
    bool is_live = false;
    body = accumulator.place_moves(body, is_live);
  }
  return GemmIssuer(accumulators, lowering, declarations).rewrite_block(body);
}

}  // namespace

void hold_in_tensor_memory(Lowering& lowering) {
  std::vector<Accumulator> accumulators;
  std::unordered_set<Buffer> seen;
  for_each_stmt(lowering.program, [&](const Stmt& stmt) {
    const TileGemm* gemm = as_tcgen05_gemm(stmt);
    if (gemm && seen.insert(gemm->accumulator).second) accumulators.emplace_back(*gemm, lowering);
  });
  if (accumulators.empty()) return;
  Block declarations;
  Block body = with_moves(accumulators, lowering, declarations);
  int64_t columns = columns_in(declarations);
  if (columns > tensor_memory_columns) throw TensorMemoryOverflow();

  for (Accumulator& accumulator : accumulators) {
    const Buffer single = accumulator.matrix.cells;
    if (!lowering.kernel().options.overlap || columns + element_count(single) > tensor_memory_columns ||
        !accumulator.is_refilled(lowering.kernel().body, false))
      continue;
    columns += element_count(single);
    const Buffer doubled =
        make_buffer(single->name, Space::tensor, u32, {constant(2), single->shape[1]}, single->where);
    body = replace_buffers(body, {{single, doubled}});
    for (Stmt& stmt : declarations)
      if (allocates({stmt}, single)) stmt = make(stmt.where(), Allocate{doubled});
  }
  append(declarations, body);
  lowering.replace_body(std::move(declarations));
}

}  // namespace tilepp::lower
