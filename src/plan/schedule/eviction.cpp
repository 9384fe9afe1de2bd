#include "plan/schedule/eviction.h"

#include <cmath>

#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// Nearly free: a few ops that together pass over the value's bytes no more often than this.
constexpr double kFreePasses = 5.5;
constexpr int kFreeOps = 4;
constexpr int kRenewalsPerOp = 16;
constexpr double kPartOfChain = 4;
// What the loss made comes back only with its tiles of logits, for which a later step seldom has
// room. So it goes last.
constexpr double kLossDropCost = 1000;
// A step that writes much more than its arena holds wears the drive and fills it. Past this, values
// are spilled only where recomputing them costs several times as much.
constexpr int64_t kUsualSpillBytes = 768 * kMiB;
constexpr int64_t kUsualSpillArenas = 2;
constexpr double kExcessSpillCost = 6;

}  // namespace

Occupancy::Occupancy(const Program& program, const Flow& flow, const Limits& limits,
                     PendingRecomputes& pending)
    : program_(program),
      flow_(flow),
      limits_(limits),
      pending_(pending),
      states_(program.values.size()),
      elapsed_{0},
      forced_(program.ops.size()) {
  for (const Op& op : program.ops) elapsed_.push_back(elapsed_.back() + op.seconds);
}

void Occupancy::enter(ValueId value) {
  states_[value].position = residents_.size();
  residents_.push_back(value);
  bytes_ += program_.arena_bytes(value);
}

void Occupancy::leave(ValueId value) {
  const size_t position = states_[value].position;
  residents_[position] = residents_.back();
  states_[residents_[position]].position = position;
  residents_.pop_back();
  bytes_ -= program_.arena_bytes(value);
  pending_[value].instance = kNone;
}

std::optional<Occupancy::Eviction> Occupancy::eviction_of(ValueId value) {
  const int64_t bytes = program_.arena_bytes(value);
  if (bytes == 0 || !pending_[value].resident()) return std::nullopt;
  const bool wanted = states_[value].wanted > 0;
  const OpId due = wanted ? now_ : std::max(now_, pending_.due(value));
  const double wait = std::pow(elapsed_[due] - elapsed_[now_] + kOpSeconds, limits_.lookahead);
  const auto score = [&](double seconds, int64_t freed) {
    return seconds / (static_cast<double>(freed) * wait);
  };
  if (pending_[value].stored) return Eviction{score(read_seconds(bytes), bytes)};

  std::optional<Eviction> best;
  if (limits_.spill) {
    const bool is_excess =
        spilled_bytes_ > std::max(kUsualSpillBytes, kUsualSpillArenas * *limits_.arena_bytes);
    const double seconds = write_seconds(bytes) + read_seconds(bytes);
    best = Eviction{score(seconds * (is_excess ? kExcessSpillCost : 1), bytes)};
  }
  const std::optional<Estimate> estimate =
      limits_.recompute && !wanted ? pending_.estimate(value) : std::nullopt;
  if (estimate && estimate->held < bytes) {
    // A chain comes back all at once. The more of the arena it fills, the likelier it is to be
    // dropped and paid for again.
    const double share = static_cast<double>(estimate->added.bytes + estimate->joined.bytes) /
                         static_cast<double>(std::max<int64_t>(*limits_.arena_bytes, 1));
    // A value that only lengthens one chain bears its own part of that, unlike one that parts two.
    const double part = estimate->chains > 1
                            ? 1
                            : kPartOfChain * static_cast<double>(estimate->added.bytes) /
                                  static_cast<double>(estimate->joined.bytes + 1);
    const double seconds = estimate->added.seconds +
                           std::min(share, 1.0) * std::min(part, 1.0) * estimate->joined.seconds;
    const bool is_of_loss =
        program_.ops[flow_.producer[value]].in_loss && !program_.values[value].is_transient;
    const Eviction drop{score(seconds * (is_of_loss ? kLossDropCost : 1), bytes - estimate->held),
                        true};
    if (!best || drop.score < best->score) best = drop;
  }
  return best;
}

void Occupancy::apply(ValueId value, const Eviction& eviction) {
  if (eviction.drop) {
    pending_.drop(value);
    forced_[flow_.producer[value]] = true;
  } else if (!std::exchange(pending_[value].stored, true)) {
    spilled_.push_back(pending_[value].instance);
    spilled_bytes_ += program_.arena_bytes(value);
  }
  leave(value);
}

bool Occupancy::evict(ValueId value) {
  const std::optional<Eviction> eviction = eviction_of(value);
  if (eviction) apply(value, *eviction);
  return eviction.has_value();
}

bool Occupancy::evict_from_queue() {
  while (!queue_.empty()) {
    const auto [stale, value] = queue_.top();
    queue_.pop();
    const std::optional<Eviction> eviction =
        states_[value].pinned ? std::nullopt : eviction_of(value);
    if (!eviction) continue;
    if (queue_.empty() || eviction->score <= std::max(stale, queue_.top().first)) {
      apply(value, *eviction);
      return true;
    }
    queue_.push({eviction->score, value});
  }
  return false;
}

void Occupancy::requeue_all() {
  queue_ = {};
  for (const ValueId value : residents_) touch(value);
  renewed_ = now_;
}

bool Occupancy::evict_cheapest() {
  if (int64_t{now_ - renewed_} * kRenewalsPerOp >= std::ssize(residents_)) requeue_all();
  if (evict_from_queue()) return true;
  requeue_all();
  return evict_from_queue();
}

void Occupancy::evict_if_nearly_free(ValueId value) {
  const int64_t bytes = program_.arena_bytes(value);
  if (bytes == 0 || !pending_[value].resident()) return;
  if (pending_[value].stored) {
    if (!limits_.arena_bytes) leave(value);
    return;
  }
  if (limits_.recompute && program_.values[value].is_transient &&
      program_.ops[pending_.due(value)].iteration != program_.ops[now_].iteration &&
      pending_.estimate(value)) {
    pending_.drop(value);
    return leave(value);
  }
  if (!limits_.recompute || bytes < limits_.redo_bytes || program_.ops[now_].in_loss) return;
  if (program_.ops[now_].origin.phase == Phase::Backward ||
      program_.ops[pending_.due(value)].origin.phase != Phase::Backward) {
    return;
  }
  const std::optional<Estimate> estimate = pending_.estimate(value);
  if (!estimate || estimate->held > bytes / 8 ||
      estimate->added.ops + estimate->joined.ops > kFreeOps)
    return;
  const double seconds = estimate->added.seconds - estimate->added.ops * kOpSeconds;
  if (seconds > kFreePasses * memory_seconds(bytes, program_.threads)) return;
  pending_.drop(value);
  leave(value);
}

}  // namespace wherry::plan
