#include "plan/passes.h"

namespace wherry::plan {

// Each is in a file of its own, which says what it does.
PassFunction simplify;
PassFunction keep_only_parts;
PassFunction sort_loss_rows;
PassFunction tile_large_values;
PassFunction replay_backward;
PassFunction tile_disk_tensors;
PassFunction fold_thin_products;
PassFunction share_packed_rows;
PassFunction choose_order;
PassFunction limit_scratch;

std::span<const Pass> all_passes() {
  static const std::vector<Pass> passes{
      {"simplify", "fuse", Stage::Once, simplify},
      {"keep_only_parts", "fuse", Stage::Once, keep_only_parts},
      {"sort_loss_rows", "fuse", Stage::EachVariant, sort_loss_rows},
      {"tile_large_values", "tile", Stage::EachVariant, tile_large_values},
      {"replay_backward", "recompute", Stage::EachVariant, replay_backward},
      {"tile_disk_tensors", "spill", Stage::EachVariant, tile_disk_tensors},
      {"fold_thin_products", "fuse", Stage::EachVariant, fold_thin_products},
      {"share_packed_rows", "fuse", Stage::EachVariant, share_packed_rows},
      {"choose_order", "order", Stage::EachVariant, choose_order},
      {"limit_scratch", "threads", Stage::EachVariant, limit_scratch},
      {"make_schedule", "recompute", Stage::Arranging},
      {"decide_reuse", "reuse", Stage::Arranging},
      {"pack", "pack", Stage::Arranging},
  };
  return passes;
}

std::vector<std::string_view> pass_switches() {
  std::vector<std::string_view> names;
  for (const Pass& pass : all_passes()) {
    if (std::ranges::count(names, pass.switch_name) == 0) names.push_back(pass.switch_name);
  }
  return names;
}

void run_passes(Stage stage, Program& program, const Variant& variant) {
  for (const Pass& pass : all_passes()) {
    if (pass.stage != stage || !variant.options.is_on(pass.switch_name)) continue;
    pass.run(program, variant);
    if (variant.options.verify) verify(program, pass.name);
  }
}

}  // namespace wherry::plan
