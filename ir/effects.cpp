#include "ir/effects.h"

#include <algorithm>

#include "ir/fields.h"
#include "ir/visit.h"

namespace tilepp::ir {
namespace {

// What each kind of statement does to the regions that it names. Elements are covered by for_each_access.

void add_all(Effects& effects, const std::vector<View>& views, unsigned mask) {
  for (const View& view : views) effects.add(view->buffer, mask);
}

void add_all(Effects& effects, const std::vector<Buffer>& buffers, unsigned mask) {
  for (const Buffer& buffer : buffers) effects.add(buffer, mask);
}

void add_order(Effects& effects, MemoryOrder order) {
  effects.acquires |= order == MemoryOrder::acquire || order == MemoryOrder::acq_rel;
  effects.releases |= order == MemoryOrder::release || order == MemoryOrder::acq_rel;
}

/// A statement that declares nothing may do anything to the regions that it names.
template <class Node>
void declare(const Node& node, Effects& effects) {
  for_each_field(node, [&]<class Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, View>) effects.add(field->buffer, reads | writes);
  });
}
void declare(const Print& /*node*/, Effects& effects) { effects.prints = true; }
void declare(const Ptx& node, Effects& effects) { effects.unknown |= !node.is_pure; }
/// A call that gives nothing back must be there for what it shows.
void declare(const CallDevice& node, Effects& effects) {
  effects.prints |= !node.result && std::ranges::none_of(node.arguments, &Expr::as<AddressOf>);
}
void declare(const Barrier& /*node*/, Effects& effects) { effects.synchronizes = true; }
void declare(const SyncWarp& /*node*/, Effects& effects) { effects.synchronizes = true; }
void declare(const SyncGrid& /*node*/, Effects& effects) { effects.synchronizes = true; }
void declare(const Mbarrier& /*node*/, Effects& effects) { effects.synchronizes = true; }
void declare(const Atomic& node, Effects& effects) { add_order(effects, node.order); }
void declare(const Fill& node, Effects& effects) { effects.add(node.destination->buffer, writes); }
void declare(const Copy& node, Effects& effects) {
  effects.add(node.source->buffer, reads);
  effects.add(node.destination->buffer, writes);
}
void declare(const AtomicRegion& node, Effects& effects) {
  effects.add(node.source->buffer, reads);
  effects.add(node.destination->buffer, updates_atomically);
  add_order(effects, node.order);
}
void declare(const LibraryCall& node, Effects& effects) {
  add_all(effects, node.offsets, reads);
  add_all(effects, node.sources, reads);
  add_all(effects, node.destinations, writes);
}
void declare(const Scan& node, Effects& effects) {
  add_all(effects, node.offsets, reads);
  add_all(effects, node.sources, reads);
  add_all(effects, node.destinations, writes);
}
void declare(const Reduce& node, Effects& effects) {
  add_all(effects, node.offsets, reads);
  add_all(effects, node.sources, reads);
  add_all(effects, node.destinations, node.clear ? unsigned{writes} : reads | writes);
}
void declare(const Gemm& node, Effects& effects) {
  add_all(effects, std::vector{node.a, node.b}, reads);
  for (const Scaling* scaling : {&node.a_scaling, &node.b_scaling}) add_all(effects, scaling->scales, reads);
  effects.add(node.c->buffer, node.clear ? unsigned{writes} : reads | writes);
}
void declare(const TileGemm& node, Effects& effects) {
  add_all(effects, std::vector{node.a, node.b}, reads);
  for (const Scaling* scaling : {&node.a_scaling, &node.b_scaling}) add_all(effects, scaling->scales, reads);
  effects.add(node.accumulator, node.clear ? unsigned{writes} : reads | writes);
}
void declare(const Parallel& /*node*/, Effects& /*effects*/) {}
void declare(const FragmentStore& node, Effects& effects) {
  effects.add(node.values, reads);
  effects.add(node.staging, reads | writes);
}
void declare(const Wait& node, Effects& effects) {
  const unsigned proxy = node.unit == AsyncUnit::copy ? 0 : unsigned{by_async_proxy};
  add_all(effects, node.has_read, reads | proxy);
  add_all(effects, node.has_written, writes | proxy);
}
void declare(const TensorCopy& node, Effects& effects) {
  effects.add(node.tensor, by_async_proxy | (node.kind == TensorCopy::Kind::load ? reads : starts_writing));
}
void declare(const FragmentGather& node, Effects& effects) {
  effects.add(node.from, reads);
  effects.add(node.to, writes);
}
void declare(const FragmentScan& node, Effects& effects) {
  add_all(effects, node.values, reads | writes);
  add_all(effects, node.carries, reads | writes);
}
void declare(const FragmentReduce& node, Effects& effects) {
  add_all(effects, node.values, reads);
  add_all(effects, node.totals, reads | writes);
}

void add_own(const Stmt& stmt, Effects& effects) {
  for_each_access(stmt, [&](const Place& place, unsigned mask) { effects.add(buffer_of(place), mask); });
  std::visit([&](const auto& node) { declare(node, effects); }, stmt->value);
}

}  // namespace

unsigned Effects::on(const Buffer& buffer) const {
  const auto found = std::ranges::find(buffers, buffer, &std::pair<Buffer, unsigned>::first);
  return found == buffers.end() ? 0 : found->second;
}

void Effects::add(const Buffer& buffer, unsigned mask) {
  const auto found = std::ranges::find(buffers, buffer, &std::pair<Buffer, unsigned>::first);
  if (found == buffers.end()) {
    buffers.emplace_back(buffer, mask);
  } else {
    found->second |= mask;
  }
}

void Effects::add(const Effects& more) {
  for (const auto& [buffer, mask] : more.buffers) add(buffer, mask);
  acquires |= more.acquires;
  releases |= more.releases;
  prints |= more.prints;
  synchronizes |= more.synchronizes;
  unknown |= more.unknown;
}

Effects effects_of(const Block& block) {
  Effects effects;
  for_each_stmt(block, [&](const Stmt& stmt) { add_own(stmt, effects); });
  return effects;
}

Effects own_effects(const Stmt& stmt) {
  Effects effects;
  add_own(stmt, effects);
  return effects;
}

void for_each_access(const Stmt& stmt, const std::function<void(const Place&, unsigned mask)>& visit) {
  for_each_operand(stmt, [&](const Expr& operand) {
    for_each_node(operand, [&](const Expr& node) {
      if (const auto* read = node.as<Load>()) visit(read->place, reads);
      if (const auto* address = node.as<AddressOf>()) visit(address->place, address->access);
    });
  });
  if (const auto* store = stmt.as<Store>()) visit(store->place, writes);
  if (const auto* read = stmt.as<Read>()) visit(read->place, reads);
  if (const auto* atomic = stmt.as<Atomic>()) visit(atomic->place, updates_atomically);
  const auto visit_all = [&](const std::vector<Pointer>& registers, unsigned mask) {
    for (const Pointer& pointer : registers) visit(pointer, mask);
  };
  if (const auto* wait = stmt.as<Wait>()) visit_all(wait->accumulators, reads | writes);
  if (const auto* fence = stmt.as<Fence>()) visit_all(fence->registers, reads | writes);
  if (const auto* mma = stmt.as<Mma>()) visit_all(mma->accumulators, reads | writes);
  if (const auto* wgmma = stmt.as<Wgmma>()) visit_all(wgmma->accumulators, reads | writes);
  if (const auto* matrices = stmt.as<MoveMatrices>()) visit_all(matrices->words, matrices->stores ? reads : writes);
  if (const auto* move = stmt.as<TensorMove>()) visit_all(move->words, move->stores ? reads : writes);
  if (const auto* rounding = stmt.as<RoundToWord>()) visit(rounding->word, writes);
  if (const auto* add = stmt.as<VectorAdd>()) {
    visit(add->from, reads);
    visit(add->to, updates_atomically);
  }
  if (const auto* move = stmt.as<Move>()) {
    visit(move->from, reads);
    visit(move->to, writes);
  }
}

}  // namespace tilepp::ir
