// Runs the passes, in ever more frugal variants until one fits.
#include "plan/plan.h"

#include <ranges>

#include "core/system/disk.h"
#include "graph/verify.h"
#include "plan/arrange.h"
#include "plan/passes.h"
#include "plan/rewrite/rewrite.h"

namespace wherry::plan {
namespace {

constexpr int64_t kLargestTile = 256 * kMiB;
constexpr int64_t kSmallestTile = 4 * kMiB;
constexpr int64_t kTypicalProcess = 64 * kMiB;
constexpr int64_t kFreeSteps = 2000;  // A plan takes about a kilobyte for each step past these.
constexpr int64_t kSmallestSpill = 64 * kKiB;
// A plan that adds less than this to the program's own time ends the search.
constexpr double kAcceptableExtra = 0.45;
constexpr double kNegligibleExtra = 0.03;

bool is_spilled(const graph::Buffer& buffer, Spill spill) {
  if (buffer.kind == graph::BufferKind::Internal || buffer.on_disk || buffer.shared ||
      buffer.bytes < kSmallestSpill) {
    return false;
  }
  if (buffer.identity.role == Role::OptimizerState) return spill >= Spill::State;
  if (buffer.identity.role == Role::Parameter) return spill >= Spill::Parameters;
  return spill == Spill::Everything;
}

bool adds_at_most(const Plan& plan, double share) {
  return plan.totals.extra_seconds <= share * (plan.totals.seconds - plan.totals.extra_seconds);
}

// The plan itself takes memory too.
int64_t footprint(const Plan& plan) {
  return plan.memory_bytes() +
         kKiB * std::max<int64_t>(std::ssize(plan.schedule.steps) - kFreeSteps, 0);
}

// Cutting smaller values than this would make the plan too long. An op that is cut has about as
// many tiles as three of its result would fill.
int64_t least_large_bytes(const Program& program) {
  constexpr int64_t kMostTiledOps = 4000;
  int64_t total = 0;
  for (const Op& op : program.ops) {
    int64_t largest = 0;
    for (const Result& result : op.results) {
      if (program.values[result.value].backing == kNone)
        largest = std::max(largest, program.values[result.value].bytes);
    }
    total += largest / kMostTiledOps;
  }
  return std::max(3 * total, kSmallestTile);
}

class Planner {
 public:
  Planner(const graph::Graph& graph, const Options& options)
      : graph_(graph), options_(options), lowered_(lower(graph, options.threads)) {
    if (options.verify) verify(lowered_, "lowering");
    run_passes(Stage::Once, lowered_, {options});
    least_large_bytes_ = least_large_bytes(lowered_);
    if (options.is_on("spill") && !options.offload.empty()) {
      for (const Spill spill : {Spill::State, Spill::Parameters, Spill::Everything}) {
        if (backing_bytes(spill) < backing_bytes(spills_.back())) spills_.push_back(spill);
      }
    } else if (options.is_on("recompute") &&
               clipped_gradient_bytes(lowered_) > 2 * smallest_tile()) {
      shares_ = {1, 0.875, 0.75, 0.5, 0.25, 0};
      clipped_bytes_ = static_cast<double>(clipped_gradient_bytes(lowered_));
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
          // A second backward pass does not pay for a little memory.
          if (best && share < 1 && 4 * clipped_bytes_ < static_cast<double>(best->arena_bytes)) {
            return best;
          }
          std::optional<Plan> plan = tiled_if_better(variant, available_bytes);
          if (!plan) continue;
          if (best && best->totals.seconds <= plan->totals.seconds) return best;
          best = std::move(plan);
          if (!available_bytes || adds_at_most(*best, kAcceptableExtra)) return best;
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
    const auto consider = [&](Program program, const Variant& variant) {
      const int64_t to_beat = best ? footprint(*best) - backing_bytes(variant.spill) : INT64_MAX;
      std::optional<Plan> plan = arrange_tightest(std::move(program), options_, to_beat);
      if (!plan) return;
      plan = placed(std::move(*plan), variant);
      if (!best || footprint(*plan) < footprint(*best)) best = std::move(plan);
    };
    // The most frugal first, so that the others can be ruled out without arranging them.
    for (Variant variant : std::views::reverse(variants)) {
      variant.large_bytes = options_.thresholds.large_bytes;
      Program program = program_for(variant);
      if (variant.large_bytes == 0 && largest_to_cut(program) > least_large(variant)) {
        variant.large_bytes = least_large(variant);
        consider(program_for(variant), variant);
      }
      consider(std::move(program), variant);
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

  // For the smallest plan. Cutting less would save next to nothing of the whole process.
  int64_t least_large(const Variant& variant) const {
    return std::max(least_large_bytes_, (kTypicalProcess + backing_bytes(variant.spill)) / 48);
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

  // Values other than logits and tensors on disk are cut only where the budget costs time.
  std::optional<Plan> tiled_if_better(Variant variant,
                                      std::optional<int64_t> available_bytes) const {
    if (available_bytes) *available_bytes -= backing_bytes(variant.spill);
    if (const int64_t most = options_.thresholds.arena_limit; most > 0) {
      available_bytes = std::min(most, available_bytes.value_or(most));
    }
    if (available_bytes && *available_bytes < 0) return std::nullopt;
    const auto arranged = [&](Program program) {
      // The caller allows for a plan about as long as the record.
      const int64_t added = std::ssize(program.ops) - std::ssize(lowered_.ops) - kFreeSteps;
      std::optional<int64_t> arena_bytes = available_bytes;
      if (arena_bytes && options_.thresholds.arena_limit == 0) {
        *arena_bytes -= kKiB * std::max<int64_t>(added, 0);
      }
      std::optional<Plan> plan = arrange(std::move(program), options_, arena_bytes);
      return plan ? std::optional(placed(std::move(*plan), variant)) : std::nullopt;
    };
    variant.large_bytes = options_.thresholds.large_bytes;
    Program program = program_for(variant);
    const int64_t largest = largest_to_cut(program);
    std::optional<Plan> whole = arranged(std::move(program));
    if (whole && adds_at_most(*whole, kNegligibleExtra)) return whole;
    std::optional<Plan> tiled;
    for (const int64_t large : cut_sizes(variant)) {
      variant.large_bytes = large;
      if (largest > large) tiled = arranged(program_for(variant));
      if (whole || tiled) break;
    }
    const bool is_better =
        tiled && (!whole || tiled->totals.seconds < (1 - kNegligibleExtra) * whole->totals.seconds);
    return is_better ? std::move(tiled) : std::move(whole);
  }

  // The sizes above which values are cut, in the order of trying.
  std::vector<int64_t> cut_sizes(const Variant& variant) const {
    // Gradients that wait for a clip leave so much less to the activations.
    const auto kept = static_cast<int64_t>(variant.kept_gradients * clipped_bytes_);
    const int64_t left = options_.budget - kTypicalProcess - backing_bytes(variant.spill) - kept;
    if (left <= 0 || variant.large_bytes != 0) return {};
    std::vector<int64_t> sizes;
    // The finest cut pays only where the next variant would repeat more of backward.
    for (int64_t shrink = 1; shrink <= (shares_.size() > 1 ? 4 : 2); shrink *= 2) {
      sizes.push_back(
          std::max(std::min(variant.tile_bytes, left / 5) / shrink, least_large_bytes_));
      if (sizes.back() == least_large_bytes_) break;
    }
    return sizes;
  }

  // The bytes of the largest value that the tiler may cut, or 0.
  int64_t largest_to_cut(const Program& program) const {
    if (!options_.is_on("tile")) return 0;
    int64_t largest = 0;
    for (const Op& op : program.ops) {
      for (const Result& result : op.results) {
        const Value& value = program.values[result.value];
        if (value.backing == kNone && !value.is_settled) largest = std::max(largest, value.bytes);
      }
    }
    return largest;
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
  int64_t least_large_bytes_ = 0;
  double clipped_bytes_ = 0;  // If they cannot go to disk.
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
