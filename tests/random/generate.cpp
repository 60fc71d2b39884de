#include "tests/random/generate.h"

#include "tests/random/scene.h"

namespace tilepp::fuzz {
namespace {

struct Setting {
  Style style;
  KernelOptions options;
  std::vector<index_t> numbers;  ///< The grid's two extents, and one more.
  bool has_dynamic_grid;
  index_t steps;
};

Setting choose_setting(Dice& dice) {
  Style style{dice.percent(65), dice.percent(80), dice.percent(8), dice.percent(5)};
  style.operand = dice.among({f16, f16, f16, f16, bf16, bf16, f8e4m3, f8e5m2, i8, f32});
  if (style.is_tidy && dice.percent(50)) style.operand = f16;
  if (!style.is_signed && dice.percent(30)) style.operand = u8;
  style.threads = dice.percent(style.is_tidy ? 94 : 20) ? dice.among({128, 128, 128, 256, 256, 384})
                                                        : dice.among({32, 64, 64, 96, 128, 160, 224, 512, 1024});
  const KernelOptions options{.threads = style.threads,
                              .persistent = dice.percent(30),
                              .block_group = dice.among({0, 0, 1, 2, 3}),
                              .cluster = dice.percent(45) ? 2 : 1,
                              .tma = dice.percent(88),
                              .warp_specialize = dice.percent(75)};
  const auto [x, y] =
      dice.among<std::pair<int, int>>({{1, 1}, {1, 1}, {2, 1}, {2, 1}, {1, 2}, {3, 1}, {2, 2}, {2, 2}, {4, 1}, {2, 3}});
  return {style, options, {x, y, dice.below(7)}, dice.percent(40), 1 + dice.below(style.is_tidy ? 2 : 3)};
}

Region declare(Builder& T, const TensorPlan& plan) {
  Extents shape;
  for (size_t axis = 0; axis < plan.shape.size(); ++axis)
    shape.values.push_back((plan.dynamic_axes >> axis & 1) != 0 ? T.dynamic("n") : Expr(plan.shape[axis]));
  const TensorOptions options{.strided = plan.padding > 0};
  return plan.is_written ? T.inout("y", shape, plan.dtype, options) : T.input("x", shape, plan.dtype, options);
}

std::vector<Expr> declare_numbers(Builder& T) {
  return {T.scalar("across", i64), T.scalar("down", i64), T.scalar("number", i32)};
}

/// Returns the seeds of the steps.
std::vector<uint64_t> trace_kernel(Scene& scene, const Setting& setting, const std::vector<Expr>& numbers) {
  Builder& T = scene.T;
  const Expr across = setting.has_dynamic_grid ? numbers[0] : setting.numbers[0];
  const Expr down = setting.has_dynamic_grid ? numbers[1] : setting.numbers[1];
  scene.dice = Dice(~scene.dice.next());
  for (auto [x, y] : T.Kernel(across, down, setting.options)) {
    scene.enter_block({y * across + x, setting.numbers[0] * setting.numbers[1]}, {x, y, numbers[2]});
    scene.scope([&] {
      for (index_t i = 0; i < setting.steps; ++i) {
        if (scene.dice.percent(4)) scene.step([&] { T.If(!scene.condition(), [&] { T.Continue(); }); });
        scene.steps(1);
      }
    });
  }
  return scene.traced();
}

/// Parameters come before the kernel, so a first trace finds the tensors, with a stand-in for each dtype and rank.
std::vector<TensorPlan> find_tensors(const Recipe& recipe, const Setting& setting) {
  Builder T("rehearsal");
  const std::vector<Expr> numbers = declare_numbers(T);
  std::vector<Region> stand_ins;
  for (int type = 0; type <= static_cast<int>(f64); ++type)
    for (const size_t rank : {2, 3}) stand_ins.push_back(declare(T, {Shape(rank), static_cast<DType>(type), true, 7}));
  std::vector<TensorPlan> plans;
  Scene scene(T, recipe, setting.style, [&](const TensorPlan& plan) {
    plans.push_back(plan);
    return stand_ins[2 * static_cast<size_t>(plan.dtype) + plan.shape.size() - 2];
  });
  trace_kernel(scene, setting, numbers);
  return plans;
}

}  // namespace

Case generate(const Recipe& recipe) {
  Dice dice(recipe.seed);
  const Setting setting = choose_setting(dice);
  const std::vector<TensorPlan> plans = find_tensors(recipe, setting);

  Builder T("random");
  const std::vector<Expr> numbers = declare_numbers(T);
  std::vector<Region> tensors;
  for (const TensorPlan& plan : plans) tensors.push_back(declare(T, plan));
  size_t used = 0;
  Scene scene(T, recipe, setting.style, [&](const TensorPlan&) { return tensors.at(used++); });
  std::vector<uint64_t> steps = trace_kernel(scene, setting, numbers);

  const char* arch = dice.percent(setting.style.is_tidy ? 85 : 20)
                         ? "sm_90a"
                         : dice.among({"sm_80", "sm_80", "sm_86", "sm_89", "sm_100a", "sm_120a"});
  const DeviceOptions simulator{
      .kind = DeviceKind::simulator, .arch = arch, .seed = recipe.seed, .resident_blocks = dice.among({0, 2, 2})};
  return {T.finish(), setting.numbers, plans, setting.style.is_signed, simulator, dice.percent(6), std::move(steps)};
}

}  // namespace tilepp::fuzz
