// Runs the passes, in ever more frugal variants until one fits.
#include "plan/plan.h"

#include "core/disk.h"
#include "graph/verify.h"
#include "plan/arrange.h"
#include "plan/passes.h"
#include "plan/rewrite/rewrite.h"

namespace wherry::plan {
namespace {

constexpr int64_t kLargestTile = 256 * kMiB;
constexpr int64_t kSmallestTile = 4 * kMiB;
constexpr int64_t kTypicalProcess = 64 * kMiB;
constexpr int64_t kSmallestSpill = 64 * kKiB;
// A plan that adds less than this to the program's own time ends the search.
constexpr double kAcceptableExtra = 0.45;

bool is_spilled(const graph::Buffer& buffer, Spill spill) {
  if (buffer.kind == graph::BufferKind::Internal || buffer.on_disk || buffer.shared ||
      buffer.bytes < kSmallestSpill) {
    return false;
  }
  if (buffer.identity.role == Role::OptimizerState) return spill >= Spill::State;
  if (buffer.identity.role == Role::Parameter) return spill >= Spill::Parameters;
  return spill == Spill::Everything;
}

class Planner {
 public:
  Planner(const graph::Graph& graph, const Options& options)
      : graph_(graph), options_(options), lowered_(lower(graph, options.threads)) {
    if (options.verify) verify(lowered_, "lowering");
    run_passes(Stage::Once, lowered_, {options});
    if (options.is_on("spill") && !options.offload.empty()) {
      for (const Spill spill : {Spill::State, Spill::Parameters, Spill::Everything}) {
        if (backing_bytes(spill) < backing_bytes(spills_.back())) spills_.push_back(spill);
      }
    } else if (options.is_on("recompute") &&
               clipped_gradient_bytes(lowered_) > 2 * smallest_tile()) {
      shares_ = {1, 0.75, 0.5, 0.25, 0};
    }
  }

  std::optional<Plan> within(std::optional<int64_t> available_bytes) const {
    std::optional<Plan> best;
    // Tiles decide how sums are rounded. So they follow the budget, which is the same in every
    // process, and shrink with what is available only when nothing else helps.
    for (const int64_t shrink : {1, 4}) {
      for (const Spill spill : spills_) {
        for (const double share : shares_) {
          const int64_t tile = tile_for_budget(spill);
          const Variant variant{options_, std::max(tile / shrink, smallest_tile()), spill, share};
          if (shrink > 1 && variant.tile_bytes == tile) continue;
          std::optional<Plan> plan = tried(variant, available_bytes);
          if (!plan) continue;
          if (best && best->totals.seconds <= plan->totals.seconds) return best;
          best = std::move(plan);
          const auto& totals = best->totals;
          const double own = totals.seconds - totals.extra_seconds;
          if (!available_bytes || totals.extra_seconds <= kAcceptableExtra * own) return best;
        }
      }
      if (best) break;
    }
    return best;
  }

  Plan smallest() const {
    std::vector<Variant> variants{{options_, smallest_tile()}};
    if (spills_.size() > 1) variants.push_back({options_, smallest_tile(), spills_.back()});
    if (shares_.size() > 1) variants.push_back({options_, smallest_tile(), Spill::Nothing, 0});
    std::optional<Plan> best;
    for (const Variant& variant : variants) {
      Plan plan = placed(arrange_tightest(program_for(variant), options_), variant);
      if (!best || plan.memory_bytes() < best->memory_bytes()) best = std::move(plan);
    }
    return std::move(*best);
  }

 private:
  int64_t backing_bytes(Spill spill) const {
    int64_t bytes = 0;
    for (const graph::Buffer& buffer : graph_.buffers) {
      const bool stays = buffer.kind != graph::BufferKind::Internal && !buffer.on_disk;
      if (stays && !is_spilled(buffer, spill)) bytes += buffer.bytes;
    }
    return bytes;
  }

  int64_t smallest_tile() const {
    if (options_.thresholds.tile_bytes > 0) return options_.thresholds.tile_bytes;
    // The number of tiles, and so the size of the plan itself, stays bounded.
    int64_t total = 0;
    for (const Backing& backing : lowered_.backings) total += backing.bytes;
    return std::clamp(total / 256, kSmallestTile, kLargestTile);
  }

  int64_t tile_for_budget(Spill spill) const {
    if (options_.thresholds.tile_bytes > 0) return options_.thresholds.tile_bytes;
    if (options_.budget == 0) return kLargestTile;
    const int64_t available_bytes = options_.budget - kTypicalProcess - backing_bytes(spill);
    return std::clamp(available_bytes / 5, smallest_tile(), kLargestTile);
  }

  Program program_for(const Variant& variant) const {
    Program program = lowered_;
    for (Backing& backing : program.backings) {
      backing.on_disk =
          backing.on_disk || is_spilled(graph_.buffers[backing.buffer], variant.spill);
    }
    if (!options_.offload.empty() || std::ranges::any_of(program.backings, &Backing::on_disk)) {
      program.alignment = kDiskAlignment;
    }
    run_passes(Stage::EachVariant, program, variant);
    return program;
  }

  std::optional<Plan> tried(const Variant& variant, std::optional<int64_t> available_bytes) const {
    if (available_bytes) *available_bytes -= backing_bytes(variant.spill);
    if (const int64_t most = options_.thresholds.arena_limit; most > 0) {
      available_bytes = std::min(most, available_bytes.value_or(most));
    }
    if (available_bytes && *available_bytes < 0) return std::nullopt;
    std::optional<Plan> plan = arrange(program_for(variant), options_, available_bytes);
    if (!plan) return std::nullopt;
    return placed(std::move(*plan), variant);
  }

  Plan placed(Plan plan, const Variant& variant) const {
    plan.backing_bytes = backing_bytes(variant.spill);
    for (graph::BufferId id = 0; id < std::ssize(graph_.buffers); ++id) {
      if (is_spilled(graph_.buffers[id], variant.spill)) plan.sent_to_disk.push_back(id);
    }
    return plan;
  }

  const graph::Graph& graph_;
  const Options& options_;
  Program lowered_;
  std::vector<Spill> spills_{Spill::Nothing};
  std::vector<double> shares_{1};
};

}  // namespace

Plan make_plan(const graph::Graph& graph, const Options& options,
               std::optional<int64_t> available_bytes) {
  if (options.verify) graph::verify(graph);
  const Planner planner(graph, options);
  std::optional<Plan> plan = planner.within(available_bytes);
  if (!plan) plan = planner.smallest();
  check_plan(*plan);
  return std::move(*plan);
}

}  // namespace wherry::plan
