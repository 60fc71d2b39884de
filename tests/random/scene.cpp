#include "tests/random/scene.h"

#include <utility>

#include "tests/random/formula.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {

Scene::Scene(Builder& builder, const Recipe& recipe, const Style& chosen, uint64_t seed)
    : T(builder), style(chosen), dice(seed), recipe_(recipe) {
  offer(number(dice.below(7), i32));
}

void Scene::steps(index_t count) {
  for (index_t i = 0; i < count; ++i) step([&] { random_step(*this); });
}

void Scene::step(Callback<void()> body) {
  const uint64_t key = dice.next() >> 32;
  if (recipe_.cuts.contains(key)) return;
  step_keys_.push_back(key);
  const Dice outer = std::exchange(dice, Dice(key));
  body();
  dice = outer;
}

index_t Scene::shrinkable(index_t size) {
  const uint64_t key = dice.next() >> 32;
  for (size_t halvings = recipe_.cuts.count(key); halvings > 0; --halvings) size -= size / 2;
  if (size > 1) size_keys_.push_back(key);
  return size;
}

std::vector<uint64_t> Scene::possible_cuts() const {
  std::vector<uint64_t> keys = step_keys_;
  keys.insert(keys.end(), size_keys_.begin(), size_keys_.end());
  return keys;
}

void Scene::scope(Callback<void()> body) {
  const size_t tiles = tiles_.size();
  const size_t scalars = scalars_.size();
  const size_t variables = variables_.size();
  ++depth_;
  body();
  --depth_;
  for (size_t i = tiles; i < tiles_.size(); ++i) {
    const Tile tile = tiles_[i];
    if (!changed_.contains(tile.id) || tile.memory == Memory::parameter) continue;
    const Dice saved = std::exchange(dice, Dice(tile.id));
    step([&] { show(tile); });
    dice = saved;
  }
  tiles_.resize(tiles);
  scalars_.resize(scalars);
  while (variables_.size() > variables) variables_.pop_back();
}

void Scene::trip(const Turn& turn, Callback<void()> body) {
  const Turn outer = std::exchange(visit_, {visit_.index * turn.count + turn.index, visit_.count * turn.count});
  scope([&] {
    offer(turn.index);
    body();
  });
  visit_ = outer;
}

void Scene::block(const KernelOptions& options, const Turn& turn, const std::vector<Expr>& indices,
                  Callback<void()> body) {
  kernel_ = {options, tiles_.size(), variables_.size()};
  const Turn host = std::exchange(block_, turn);
  const int host_depth = std::exchange(depth_, 0);
  trip(turn, [&] {
    // The index along one axis lets two blocks fetch the same tile.
    scalars_.pop_back();
    for (const Expr& index : indices) offer(index);
    if (dice.percent(60)) divide_host_tile();
    body();
  });
  depth_ = host_depth;
  block_ = host;
  kernel_.reset();
}

void Scene::divide_host_tile() {
  const auto whole = choose([](const Tile&) { return true; }, true);
  if (!whole || !kernel_) return;
  const index_t rows = (whole->rows + block_.count - 1) / block_.count;
  const Region own = whole->region(slice(block_.index * rows, rows), slice(0, whole->columns));
  offer({own, rows, whole->columns, Memory::parameter, whole->id});
  kernel_->divided = whole->id;
}

Expr Scene::number(Number value, DType type) {
  arguments_.emplace_back(value);
  return T.scalar("number", type);
}

Expr Scene::maybe_hidden(index_t value, int chance) {
  return dice.percent(chance) ? number(value, dice.among({i64, i64, i32})) : Expr(value);
}

Expr Scene::scalar() {
  if (!variables_.empty() && dice.percent(40))
    return T.cast(*std::next(variables_.begin(), dice.below(std::ssize(variables_))), i32);
  return scalars_[dice.below(std::ssize(scalars_))];
}

Var& Scene::variable() {
  const index_t own = std::ssize(variables_) - (kernel_ ? static_cast<index_t>(kernel_->host_variables) : 0);
  if (own > 0 && dice.percent(75)) return *std::next(variables_.rbegin(), dice.below(own));
  const DType type = dice.percent(60) ? i64 : dtype();
  const Var first = T.alloc_var(type, dice.below(4));
  return variables_.emplace_back(first);
}

Expr Scene::below(index_t count) {
  if (count == 1 || dice.percent(15)) return dice.below(count);
  Expr value = dice.percent(style.is_tidy ? 3 : 10) ? Formula(*this).index() : scalar();
  if (dice.percent(50)) value = value + scalars_.back();
  if (in_kernel() && dice.percent(style.is_tidy ? 4 : 15)) {
    const Tile tile = any();
    value = value + T.cast(tile.region(dice.below(tile.rows), tile.columns - 1), i32);
  }
  return dice.percent(80) ? T.floormod(value + dice.below(count), count) : T.clamp(value, 0, count - 1);
}

Expr Scene::condition() {
  if (dice.percent(12)) return Formula(*this).truth();
  const Expr value = below(dice.among({2, 3, 4}));
  return dice.percent(70) ? value != 0 : value == 1;
}

Expr Scene::folded(const Expr& value) const {
  const Expr whole = Builder::cast(value, i32);
  return style.is_signed ? whole % 4 : whole & 3;
}

}  // namespace tilepp::fuzz
