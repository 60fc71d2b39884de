#include "tests/random/generate.h"

#include "target/target.h"
#include "tests/random/steps.h"

namespace tilepp::fuzz {
namespace {

Style choose_style(Dice& dice, const Recipe& recipe) {
  Style style{dice.percent(recipe.arch ? 75 : 30), dice.percent(80), dice.percent(12), dice.percent(6)};
  style.operand = dice.among({f16, f16, f16, f16, bf16, bf16, f8e4m3, f8e5m2, i8, f32});
  if (style.is_tidy && dice.percent(50)) style.operand = f16;
  if (!style.is_signed && dice.percent(30)) style.operand = u8;
  style.is_host_program = dice.percent(style.is_tidy ? 5 : 22);
  style.is_tall = recipe.arch && target_named(recipe.arch).has(feature::tcgen05) && dice.percent(70);
  style.has_scales = recipe.arch && dice.percent(10);
  return style;
}

void trace_host(Scene& scene) {
  Dice& dice = scene.dice;
  if (dice.percent(5)) scene.step([&] { derived_dim_step(scene); });
  if (dice.percent(15)) scene.step([&] { variable_step(scene); });
  if (scene.style.is_host_program) return scene.steps(dice.among({1, 1, 2, 2, 3}));
  kernel_step(scene);
}

}  // namespace

Case generate(const Recipe& recipe) {
  Dice dice(recipe.seed);
  const Style style = choose_style(dice, recipe);
  const char* arch = dice.percent(style.is_tidy ? 75 : 0)
                         ? "sm_90a"
                         : dice.among({"sm_80", "sm_80", "sm_86", "sm_89", "sm_90a", "sm_90a", "sm_100a", "sm_120a"});
  const DeviceOptions simulator{
      .arch = recipe.arch ? recipe.arch : arch, .seed = recipe.seed, .resident_blocks = dice.among({0, 2, 2})};
  const bool general = dice.percent(6);

  Builder T("random");
  Scene scene(T, recipe, style, dice.next());
  scene.scope([&] { trace_host(scene); });
  return {{T.finish(), scene.arguments(), simulator, general}, scene.possible_cuts()};
}

}  // namespace tilepp::fuzz
