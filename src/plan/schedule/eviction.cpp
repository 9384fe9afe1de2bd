#include "plan/schedule/eviction.h"

#include <cmath>

#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// Nearly free: a few ops that together pass over the value's bytes no more often than this.
constexpr double kFreePasses = 5.5;
constexpr int kFreeOps = 4;
constexpr int kRenewalsPerOp = 16;

}  // namespace

Occupancy::Occupancy(const Program& program, const Flow& flow, const Limits& limits, Debts& debts)
    : program_(program),
      flow_(flow),
      limits_(limits),
      debts_(debts),
      seats_(program.values.size()),
      elapsed_{0},
      forced_(program.ops.size()) {
  for (const Op& op : program.ops) elapsed_.push_back(elapsed_.back() + op.seconds);
}

void Occupancy::enter(ValueId value) {
  seats_[value].position = residents_.size();
  residents_.push_back(value);
  bytes_ += program_.arena_bytes(value);
}

void Occupancy::leave(ValueId value) {
  const size_t position = seats_[value].position;
  residents_[position] = residents_.back();
  seats_[residents_[position]].position = position;
  residents_.pop_back();
  bytes_ -= program_.arena_bytes(value);
  debts_[value].instance = kNone;
}

std::optional<Occupancy::Offer> Occupancy::offer(ValueId value) {
  const int64_t bytes = program_.arena_bytes(value);
  if (bytes == 0 || !debts_[value].resident()) return std::nullopt;
  const bool wanted = seats_[value].wanted > 0;
  const OpId due = wanted ? now_ : std::max(now_, debts_.due(value));
  const double wait = std::pow(elapsed_[due] - elapsed_[now_] + kOpSeconds, limits_.foresight);
  const auto score = [&](double seconds, int64_t freed) {
    return seconds / (static_cast<double>(freed) * wait);
  };
  if (debts_[value].stored) return Offer{score(read_seconds(bytes), bytes)};

  std::optional<Offer> best;
  if (limits_.spill) best = Offer{score(write_seconds(bytes) + read_seconds(bytes), bytes)};
  const std::optional<Quote> quote =
      limits_.recompute && !wanted ? debts_.quote(value) : std::nullopt;
  if (quote && quote->held < bytes) {
    // A chain comes back all at once. The more of the arena it fills, the likelier it is to be
    // dropped and paid for again.
    const double share = static_cast<double>(quote->added.bytes + quote->joined.bytes) /
                         static_cast<double>(std::max<int64_t>(*limits_.arena_bytes, 1));
    const double seconds = quote->added.seconds + std::min(share, 1.0) * quote->joined.seconds;
    const Offer drop{score(seconds, bytes - quote->held), true};
    if (!best || drop.score < best->score) best = drop;
  }
  return best;
}

void Occupancy::accept(ValueId value, const Offer& offer) {
  if (offer.drop) {
    debts_.drop(value);
    forced_[flow_.producer[value]] = true;
  } else if (!std::exchange(debts_[value].stored, true)) {
    spilled_.push_back(debts_[value].instance);
  }
  leave(value);
}

bool Occupancy::evict(ValueId value) {
  const std::optional<Offer> terms = offer(value);
  if (terms) accept(value, *terms);
  return terms.has_value();
}

bool Occupancy::evict_from_queue() {
  while (!queue_.empty()) {
    const auto [stale, value] = queue_.top();
    queue_.pop();
    const std::optional<Offer> terms = seats_[value].pinned ? std::nullopt : offer(value);
    if (!terms) continue;
    if (queue_.empty() || terms->score <= std::max(stale, queue_.top().first)) {
      accept(value, *terms);
      return true;
    }
    queue_.push({terms->score, value});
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
  if (bytes == 0 || !debts_[value].resident()) return;
  if (debts_[value].stored) {
    if (!limits_.arena_bytes) leave(value);
    return;
  }
  if (!limits_.recompute || bytes < limits_.redo_bytes || program_.ops[now_].in_loss) return;
  if (program_.ops[now_].origin.phase == Phase::Backward ||
      program_.ops[debts_.due(value)].origin.phase != Phase::Backward) {
    return;
  }
  const std::optional<Quote> quote = debts_.quote(value);
  if (!quote || quote->held > bytes / 8 || quote->added.ops + quote->joined.ops > kFreeOps) return;
  const double seconds = quote->added.seconds - quote->added.ops * kOpSeconds;
  if (seconds > kFreePasses * memory_seconds(bytes, program_.threads)) return;
  debts_.drop(value);
  leave(value);
}

}  // namespace wherry::plan
