#include "plan/schedule/pending.h"

#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// An estimate looks no further back, which bounds both its time and its recursion.
constexpr int kMostOpsEstimated = 96;

void add(Chain& total, const Chain& part, int sign = 1) {
  total.seconds += sign * part.seconds;
  total.bytes += sign * part.bytes;
  total.ops += sign * part.ops;
}

}  // namespace

PendingRecomputes::PendingRecomputes(const Program& program, const Flow& flow)
    : program_(program),
      flow_(flow),
      places_(program.values.size()),
      recomputes_(program.ops.size()) {
  for (size_t id = 0; id < recomputes_.size(); ++id) {
    const Op& op = program.ops[id];
    recomputes_[id].repeatable =
        !op.schema->collective && std::ranges::all_of(op.results, [&](const Result& result) {
          return program.values[result.value].backing == kNone;
        });
    for (const ValueId value : op.reads) {
      if (flow.overwriter[value] == kNone) continue;
      recomputes_[id].deadline = std::min(recomputes_[id].deadline, flow.overwriter[value]);
    }
  }
  for (ValueId value = 0; value < std::ssize(places_); ++value) {
    places_[value].stored = program.values[value].is_initial() && program.in_arena(value);
  }
}

OpId PendingRecomputes::due(ValueId value) const {
  const Location& place = places_[value];
  const std::vector<OpId>& readers = flow_.readers[value];
  OpId first = place.next_reader < readers.size() ? readers[place.next_reader] : kNever;
  for (const OpId reader : place.pending_readers) first = std::min(first, recomputes_[reader].due);
  return first;
}

bool PendingRecomputes::lasts_until(ValueId value, OpId due) const {
  return flow_.readers[value].back() >= due ||
         std::ranges::any_of(places_[value].pending_readers,
                             [&](OpId reader) { return recomputes_[reader].due >= due; });
}

std::optional<Estimate> PendingRecomputes::estimate(ValueId value) {
  ++visit_;
  visited_ = 0;
  estimated_bytes_ = program_.values[value].bytes;
  Estimate estimate;
  if (!add_cost(flow_.producer[value], due(value), estimate)) return std::nullopt;
  for (const OpId reader : places_[value].pending_readers) add_chain_cost(reader, estimate);
  return estimate;
}

bool PendingRecomputes::add_cost(OpId op, OpId due, Estimate& estimate) {
  if (op == kNone) return false;
  Recompute& recompute = recomputes_[op];
  if (recompute.link != kNone) {
    add_chain_cost(op, estimate);
    return true;
  }
  if (recompute.visit == visit_) return recompute.feasible;
  recompute.visit = visit_;
  recompute.feasible =
      recompute.repeatable && due <= recompute.deadline && ++visited_ <= kMostOpsEstimated &&
      std::ranges::all_of(program_.ops[op].reads,
                          [&](ValueId input) { return add_input_cost(input, due, estimate); });
  add(estimate.added, chain_of(op));
  return recompute.feasible;
}

bool PendingRecomputes::add_input_cost(ValueId value, OpId due, Estimate& estimate) {
  if (!program_.in_arena(value)) return true;
  if (is_missing(value)) return add_cost(flow_.producer[value], due, estimate);
  if (lasts_until(value, due)) return true;
  const int64_t bytes = program_.values[value].bytes;
  if (places_[value].stored) {
    estimate.added.seconds += read_seconds(bytes);
    return true;
  }
  // It would have died first. If it is large, expect to drop it as well.
  const Estimate before = estimate;
  if (bytes > estimated_bytes_ / 8 && add_cost(flow_.producer[value], due, estimate)) return true;
  estimate = before;
  estimate.held += bytes;
  return true;
}

void PendingRecomputes::add_chain_cost(OpId op, Estimate& estimate) {
  ChainNode& link = chains_[root(recomputes_[op].link)];
  if (std::exchange(link.visit, visit_) == visit_) return;
  add(estimate.joined, link.chain);
  ++estimate.chains;
}

void PendingRecomputes::drop(ValueId value) {
  const OpId op = flow_.producer[value];
  make_pending(op, due(value));
  for (const OpId reader : places_[value].pending_readers) join(op, reader);
}

void PendingRecomputes::make_pending(OpId op, OpId due) {
  Recompute& recompute = recomputes_[op];
  recompute.due = std::min(recompute.due, due);
  if (recompute.link != kNone) return;
  recompute.link = static_cast<int32_t>(chains_.size());
  chains_.push_back({recompute.link, chain_of(op)});
  for (const ValueId input : program_.ops[op].reads) {
    if (!program_.in_arena(input)) continue;
    places_[input].pending_readers.push_back(op);
    if (!is_missing(input)) continue;
    make_pending(flow_.producer[input], due);
    join(op, flow_.producer[input]);
  }
}

void PendingRecomputes::settle(OpId op) {
  Recompute& recompute = recomputes_[op];
  add(chains_[root(recompute.link)].chain, chain_of(op), -1);
  recompute.link = kNone;
  recompute.due = kNever;
  for (const ValueId input : program_.ops[op].reads) std::erase(places_[input].pending_readers, op);
}

Chain PendingRecomputes::chain_of(OpId op) const {
  Chain chain{program_.ops[op].seconds, 0, 1};
  for (const Result& result : program_.ops[op].results) {
    chain.bytes += program_.values[result.value].bytes;
  }
  return chain;
}

int32_t PendingRecomputes::root(int32_t link) {
  while (chains_[link].parent != link) {
    link = chains_[link].parent = chains_[chains_[link].parent].parent;
  }
  return link;
}

void PendingRecomputes::join(OpId a, OpId b) {
  const int32_t kept = root(recomputes_[a].link);
  const int32_t merged = root(recomputes_[b].link);
  if (kept == merged) return;
  chains_[merged].parent = kept;
  add(chains_[kept].chain, chains_[merged].chain);
}

}  // namespace wherry::plan
