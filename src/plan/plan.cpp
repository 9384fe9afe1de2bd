// Runs the passes, in ever more frugal variants until one fits.
#include "plan/plan.h"

#include "core/disk.h"
#include "graph/verify.h"
#include "plan/arrange.h"
#include "plan/ir/cost.h"
#include "plan/passes.h"

namespace wherry::plan {
namespace {

// What goes to disk, besides what is there already.
enum class Exile : uint8_t { Nothing, State, Parameters, Everything };

struct Variant {
  int64_t tile_bytes = 0;
  Exile exile = Exile::Nothing;
  double kept_gradients = 1;  // The share that waits for the clip. The rest are made twice.
};

constexpr int64_t kLargestTile = 256 * kMiB;
constexpr int64_t kSmallestTile = 4 * kMiB;
constexpr int64_t kTypicalProcess = 64 * kMiB;
constexpr int64_t kSmallestExile = 64 * kKiB;
// A plan that adds less than this to the program's own time ends the search.
constexpr double kAcceptableExtra = 0.45;

bool is_exiled(const graph::Buffer& buffer, Exile exile) {
  if (buffer.kind == graph::BufferKind::Internal || buffer.on_disk || buffer.shared ||
      buffer.bytes < kSmallestExile) {
    return false;
  }
  if (buffer.identity.role == Role::OptimizerState) return exile >= Exile::State;
  if (buffer.identity.role == Role::Parameter) return exile >= Exile::Parameters;
  return exile == Exile::Everything;
}

class Planner {
 public:
  Planner(const graph::Graph& graph, const Options& options)
      : graph_(graph), options_(options), lowered_(lower(graph, options.threads)) {
    verified(lowered_, "lowering");
    if (options.passes.fuse) {
      simplify(lowered_, options.thresholds);
      keep_only_parts(lowered_, options.thresholds);
    }
    verified(lowered_, "simplifying");
    if (options.passes.spill && !options.offload.empty()) {
      for (const Exile exile : {Exile::State, Exile::Parameters, Exile::Everything}) {
        if (home_bytes(exile) < home_bytes(exiles_.back())) exiles_.push_back(exile);
      }
    } else if (options.passes.recompute && clipped_gradient_bytes(lowered_) > 2 * smallest_tile()) {
      shares_ = {1, 0.75, 0.5, 0.25, 0};
    }
  }

  std::optional<Plan> within(std::optional<int64_t> room) const {
    std::optional<Plan> best;
    // Tiles decide how sums are rounded. So they follow the budget, which is the same in every
    // process, and shrink with the room only when nothing else helps.
    for (const int64_t shrink : {1, 4}) {
      for (const Exile exile : exiles_) {
        for (const double share : shares_) {
          const int64_t tile = tile_for_budget(exile);
          const Variant variant{std::max(tile / shrink, smallest_tile()), exile, share};
          if (shrink > 1 && variant.tile_bytes == tile) continue;
          std::optional<Plan> plan = tried(variant, room);
          if (!plan) continue;
          if (best && best->totals.seconds <= plan->totals.seconds) return best;
          best = std::move(plan);
          const auto& totals = best->totals;
          const double own = totals.seconds - totals.extra_seconds;
          if (!room || totals.extra_seconds <= kAcceptableExtra * own) return best;
        }
      }
      if (best) break;
    }
    return best;
  }

  Plan smallest() const {
    std::vector<Variant> variants{{smallest_tile()}};
    if (exiles_.size() > 1) variants.push_back({smallest_tile(), exiles_.back()});
    if (shares_.size() > 1) variants.push_back({smallest_tile(), Exile::Nothing, 0});
    std::optional<Plan> best;
    for (const Variant& variant : variants) {
      Plan plan = placed(arrange_tightest(program_for(variant), options_), variant);
      if (!best || plan.memory_bytes() < best->memory_bytes()) best = std::move(plan);
    }
    return std::move(*best);
  }

 private:
  void verified(const Program& program, std::string_view pass) const {
    if (options_.verify) verify(program, pass);
  }

  int64_t home_bytes(Exile exile) const {
    int64_t bytes = 0;
    for (const graph::Buffer& buffer : graph_.buffers) {
      const bool stays = buffer.kind != graph::BufferKind::Internal && !buffer.on_disk;
      if (stays && !is_exiled(buffer, exile)) bytes += buffer.bytes;
    }
    return bytes;
  }

  int64_t smallest_tile() const {
    if (options_.thresholds.tile_bytes > 0) return options_.thresholds.tile_bytes;
    // The number of tiles, and so the size of the plan itself, stays bounded.
    int64_t total = 0;
    for (const Home& home : lowered_.homes) total += home.bytes;
    return std::clamp(total / 256, kSmallestTile, kLargestTile);
  }

  int64_t tile_for_budget(Exile exile) const {
    if (options_.thresholds.tile_bytes > 0) return options_.thresholds.tile_bytes;
    if (options_.budget == 0) return kLargestTile;
    const int64_t room = options_.budget - kTypicalProcess - home_bytes(exile);
    return std::clamp(room / 5, smallest_tile(), kLargestTile);
  }

  Program program_for(const Variant& variant) const {
    Program program = lowered_;
    const Passes& passes = options_.passes;
    for (Home& home : program.homes) {
      home.on_disk = home.on_disk || is_exiled(graph_.buffers[home.buffer], variant.exile);
    }
    if (!options_.offload.empty() || std::ranges::any_of(program.homes, &Home::on_disk)) {
      program.alignment = kDiskAlignment;
    }
    const Tiling tiling(variant.tile_bytes, options_.thresholds, passes.spill);
    if (passes.fuse) fuse_losses(program, tiling);
    verified(program, "fuse");
    if (variant.kept_gradients < 1) replay_backward(program, variant.kept_gradients);
    verified(program, "recompute");
    if (passes.spill) split_large_values(program, tiling);
    verified(program, "spill");
    if (passes.order) choose_order(program);
    verified(program, "order");
    limit_scratch(program, std::max(variant.tile_bytes, 2 * kSmallestTile));
    return program;
  }

  std::optional<Plan> tried(const Variant& variant, std::optional<int64_t> room) const {
    if (room) *room -= home_bytes(variant.exile);
    if (const int64_t most = options_.thresholds.room_bytes; most > 0) {
      room = std::min(most, room.value_or(most));
    }
    if (room && *room < 0) return std::nullopt;
    std::optional<Plan> plan = arrange(program_for(variant), options_, room);
    if (!plan) return std::nullopt;
    return placed(std::move(*plan), variant);
  }

  Plan placed(Plan plan, const Variant& variant) const {
    plan.home_bytes = home_bytes(variant.exile);
    for (graph::BufferId id = 0; id < std::ssize(graph_.buffers); ++id) {
      if (is_exiled(graph_.buffers[id], variant.exile)) plan.sent_to_disk.push_back(id);
    }
    return plan;
  }

  const graph::Graph& graph_;
  const Options& options_;
  Program lowered_;
  std::vector<Exile> exiles_{Exile::Nothing};
  std::vector<double> shares_{1};
};

}  // namespace

Plan make_plan(const graph::Graph& graph, const Options& options, std::optional<int64_t> room) {
  if (options.verify) graph::verify(graph);
  const Planner planner(graph, options);
  std::optional<Plan> plan = planner.within(room);
  if (!plan) plan = planner.smallest();
  check_plan(*plan);
  return std::move(*plan);
}

}  // namespace wherry::plan
