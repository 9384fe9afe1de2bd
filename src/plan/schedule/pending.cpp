#include "plan/schedule/recompute.h"

#include "plan/ir/cost.h"

namespace wherry::plan {
namespace {

// A quote looks no further back, which bounds both its time and its recursion.
constexpr int kMostOpsQuoted = 96;

void add(Chain& total, const Chain& part, int sign = 1) {
  total.seconds += sign * part.seconds;
  total.bytes += sign * part.bytes;
  total.ops += sign * part.ops;
}

}  // namespace

Debts::Debts(const Program& program, const Flow& flow)
    : program_(program), flow_(flow), places_(program.values.size()), debts_(program.ops.size()) {
  for (size_t id = 0; id < debts_.size(); ++id) {
    const Op& op = program.ops[id];
    debts_[id].repeatable =
        !op.schema->collective && std::ranges::all_of(op.results, [&](const Result& result) {
          return program.values[result.value].home == kNone;
        });
    for (const ValueId value : op.reads) {
      if (flow.overwriter[value] == kNone) continue;
      debts_[id].deadline = std::min(debts_[id].deadline, flow.overwriter[value]);
    }
  }
  for (ValueId value = 0; value < std::ssize(places_); ++value) {
    places_[value].stored = program.values[value].is_initial() && program.in_arena(value);
  }
}

OpId Debts::due(ValueId value) const {
  const Whereabouts& place = places_[value];
  const std::vector<OpId>& readers = flow_.readers[value];
  OpId first = place.next_reader < readers.size() ? readers[place.next_reader] : kNever;
  for (const OpId claim : place.claims) first = std::min(first, debts_[claim].due);
  return first;
}

bool Debts::lasts_until(ValueId value, OpId due) const {
  return flow_.readers[value].back() >= due ||
         std::ranges::any_of(places_[value].claims,
                             [&](OpId claim) { return debts_[claim].due >= due; });
}

std::optional<Quote> Debts::quote(ValueId value) {
  ++visit_;
  visited_ = 0;
  quoted_bytes_ = program_.values[value].bytes;
  Quote quote;
  if (!price(flow_.producer[value], due(value), quote)) return std::nullopt;
  for (const OpId claim : places_[value].claims) price_chain(claim, quote);
  return quote;
}

bool Debts::price(OpId op, OpId due, Quote& quote) {
  if (op == kNone) return false;
  Debt& debt = debts_[op];
  if (debt.link != kNone) {
    price_chain(op, quote);
    return true;
  }
  if (debt.visit == visit_) return debt.feasible;
  debt.visit = visit_;
  debt.feasible = debt.repeatable && due <= debt.deadline && ++visited_ <= kMostOpsQuoted &&
                  std::ranges::all_of(program_.ops[op].reads, [&](ValueId input) {
                    return price_input(input, due, quote);
                  });
  add(quote.added, chain_of(op));
  return debt.feasible;
}

bool Debts::price_input(ValueId value, OpId due, Quote& quote) {
  if (!program_.in_arena(value)) return true;
  if (is_missing(value)) return price(flow_.producer[value], due, quote);
  if (lasts_until(value, due)) return true;
  const int64_t bytes = program_.values[value].bytes;
  if (places_[value].stored) {
    quote.added.seconds += read_seconds(bytes);
    return true;
  }
  // It would have died first. If it is large, expect to drop it as well.
  const Quote before = quote;
  if (bytes > quoted_bytes_ / 8 && price(flow_.producer[value], due, quote)) return true;
  quote = before;
  quote.held += bytes;
  return true;
}

void Debts::price_chain(OpId op, Quote& quote) {
  Link& link = links_[root(debts_[op].link)];
  if (std::exchange(link.visit, visit_) != visit_) add(quote.joined, link.chain);
}

void Debts::drop(ValueId value) {
  const OpId op = flow_.producer[value];
  owe(op, due(value));
  for (const OpId claim : places_[value].claims) join(op, claim);
}

void Debts::owe(OpId op, OpId due) {
  Debt& debt = debts_[op];
  debt.due = std::min(debt.due, due);
  if (debt.link != kNone) return;
  debt.link = static_cast<int32_t>(links_.size());
  links_.push_back({debt.link, chain_of(op)});
  for (const ValueId input : program_.ops[op].reads) {
    if (!program_.in_arena(input)) continue;
    places_[input].claims.push_back(op);
    if (!is_missing(input)) continue;
    owe(flow_.producer[input], due);
    join(op, flow_.producer[input]);
  }
}

void Debts::settle(OpId op) {
  Debt& debt = debts_[op];
  add(links_[root(debt.link)].chain, chain_of(op), -1);
  debt.link = kNone;
  debt.due = kNever;
  for (const ValueId input : program_.ops[op].reads) std::erase(places_[input].claims, op);
}

Chain Debts::chain_of(OpId op) const {
  Chain chain{program_.ops[op].seconds, 0, 1};
  for (const Result& result : program_.ops[op].results) {
    chain.bytes += program_.values[result.value].bytes;
  }
  return chain;
}

int32_t Debts::root(int32_t link) {
  while (links_[link].parent != link) {
    link = links_[link].parent = links_[links_[link].parent].parent;
  }
  return link;
}

void Debts::join(OpId a, OpId b) {
  const int32_t kept = root(debts_[a].link);
  const int32_t merged = root(debts_[b].link);
  if (kept == merged) return;
  links_[merged].parent = kept;
  add(links_[kept].chain, links_[merged].chain);
}

}  // namespace wherry::plan
