// Chooses between the recorded order and a greedy one.
#include <numeric>
#include <ranges>

#include "core/system/process.h"
#include "plan/ir/program.h"

namespace wherry::plan {
namespace {

// A result this many times smaller than an input is taken while that input is at hand.
constexpr int64_t kSummaryRatio = 256;

// Values that come from disk or go there for good are not counted: no order keeps them long.
int64_t held_bytes(const Program& program, ValueId id) {
  const Value& value = program.values[id];
  return value.is_initial() || value.written_back ? 0 : program.arena_bytes(id);
}

// As in eager mode, a bad index or target stops the step before the optimizer changes anything.
void check_before_updating(const Program& program, Dependencies& before) {
  OpId check = kNone;
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    const Op& op = program.ops[id];
    const bool checks = op.schema->can_fail && op.origin.phase == Phase::Forward &&
                        (!op.in_loss || op.is("counted_first"));
    if (check != kNone && (checks || op.origin.phase == Phase::Optimizer)) {
      before[id].push_back(check);
    }
    if (checks) check = id;
  }
}

// Follows the recorded order, but for two kinds of op. A *lazy* one needs nothing that another
// makes, so it waits until it is needed. One that frees memory, or updates a parameter, runs as
// soon as it can.
class Greedy {
 public:
  Greedy(const Program& program, const Flow& flow)
      : program_(program), flow_(flow), before_(dependencies(program, flow)), ops_(before_.size()) {
    for (OpId id = 0; id < std::ssize(ops_); ++id) {
      const Op& op = program.ops[id];
      const bool simple =
          op.reads.empty() || op.schema->elementwise || op.origin.phase == Phase::Optimizer;
      ops_[id].lazy = simple && !op.schema->can_fail && !op.schema->collective &&
                      std::ranges::all_of(before_[id], [&](OpId i) { return ops_[i].lazy; });
    }
    check_before_updating(program, before_);
    for (OpId id = 0; id < std::ssize(ops_); ++id) {
      for (const OpId earlier : before_[id]) {
        ops_[earlier].after.push_back(id);
        if (ops_[id].lazy || !ops_[earlier].lazy) ++ops_[id].waiting;
      }
    }
    for (const auto& readers : flow.readers) readers_left_.push_back(readers.size());
  }

  std::vector<OpId> run() {
    for (OpId id = 0; id < std::ssize(ops_); ++id) {
      iteration_ = program_.ops[id].iteration;
      if (!ops_[id].lazy || ops_[id].after.empty()) emit(id);
      // The latest first, so that one tile is finished before the next is begun.
      while (!candidates_.empty()) {
        const OpId candidate = candidates_.back();
        candidates_.pop_back();
        const State& state = ops_[candidate];
        if (!state.done && state.waiting == 0 && is_urgent(candidate)) emit(candidate);
      }
    }
    return std::move(order_);
  }

 private:
  struct State {
    std::vector<OpId> after;
    size_t waiting = 0;  // For ops that will not run on demand.
    size_t visited = 0;  // Of those before it.
    bool lazy = false;
    bool done = false;
  };

  bool is_urgent(OpId id) const {
    const Op& op = program_.ops[id];
    // What it frees need not be in memory before its own tile's turn.
    if (op.iteration != 0 && op.iteration != iteration_) return false;
    if (op.origin.phase == Phase::Optimizer && !ops_[id].lazy) return true;
    int64_t made = 0;
    int64_t freed = 0;
    int64_t largest = 0;
    for (const Result& result : op.results) made += held_bytes(program_, result.value);
    for (const ValueId value : op.reads) {
      const OpId producer = flow_.producer[value];
      if (producer == kNone || !ops_[producer].done) continue;
      const int64_t bytes = program_.arena_bytes(value);
      if (readers_left_[value] == 1) freed += bytes;
      largest = std::max(largest, bytes);
    }
    return (freed > 0 && made <= freed) || (largest > 0 && made * kSummaryRatio <= largest);
  }

  void emit(OpId wanted) {
    for (std::vector<OpId> path{wanted}; !path.empty();) {
      State& state = ops_[path.back()];
      const std::vector<OpId>& before = before_[path.back()];
      if (!state.done && state.visited < before.size()) {
        path.push_back(before[state.visited++]);
        continue;
      }
      if (!state.done) commit(path.back());
      path.pop_back();
    }
  }

  void commit(OpId id) {
    ops_[id].done = true;
    order_.push_back(id);
    for (const ValueId value : program_.ops[id].reads) {
      if (--readers_left_[value] != 1) continue;
      candidates_.push_back(
          *std::ranges::find_if(flow_.readers[value], [&](OpId i) { return !ops_[i].done; }));
    }
    for (const OpId later : std::views::reverse(ops_[id].after)) {
      if (ops_[later].lazy || !ops_[id].lazy) --ops_[later].waiting;
      if (ops_[later].waiting == 0) candidates_.push_back(later);
    }
  }

  const Program& program_;
  const Flow& flow_;
  Dependencies before_;
  std::vector<State> ops_;
  std::vector<size_t> readers_left_;
  std::vector<OpId> candidates_;
  std::vector<OpId> order_;
  int32_t iteration_ = 0;  // That the recorded order has reached.
};

struct Pressure {
  int64_t peak = 0;
  double mean = 0;  // Over time. It stands for how much would have to be recomputed.

  double cost() const { return static_cast<double>(peak) + mean; }
};

Pressure pressure_of(const Program& program, const Flow& flow, const std::vector<OpId>& order) {
  std::vector<size_t> read(program.values.size());
  Pressure pressure;
  int64_t live = 0;
  double seconds = 0;
  for (const OpId id : order) {
    const Op& op = program.ops[id];
    for (const ValueId value : op.reads) {
      if (++read[value] == flow.readers[value].size()) live -= held_bytes(program, value);
    }
    for (const Result& result : op.results) {
      if (!flow.readers[result.value].empty()) live += held_bytes(program, result.value);
    }
    pressure.peak = std::max(pressure.peak, live);
    pressure.mean += static_cast<double>(live) * op.seconds;
    seconds += op.seconds;
  }
  if (seconds > 0) pressure.mean /= seconds;
  return pressure;
}

}  // namespace

void choose_order(Program& program, const Variant& /*variant*/) {
  const Flow flow(program);
  std::vector<OpId> recorded(program.ops.size());
  std::iota(recorded.begin(), recorded.end(), 0);
  const std::vector<OpId> greedy = Greedy(program, flow).run();
  const Pressure before = pressure_of(program, flow, recorded);
  const Pressure after = pressure_of(program, flow, greedy);
  if (after.cost() >= before.cost()) return;
  const OpId moved = *std::ranges::mismatch(greedy, recorded).in1;
  program.notes.push_back(
      {"order", program.ops[moved].node,
       fmt::format("from here on, updates and ops that free memory run as early as they can: "
                   "before recomputing, at most {} is live, against {} in the recorded order",
                   format_size(after.peak), format_size(before.peak))});
  permute(program, greedy);
}

}  // namespace wherry::plan
