// Where each value is while a schedule is made, and what it would cost to drop one and redo it.
#pragma once

#include <limits>

#include "plan/schedule/schedule.h"

namespace wherry::plan {

inline constexpr OpId kNever = std::numeric_limits<OpId>::max();

struct Location {
  InstanceId instance = kNone;        // Set while it is in memory.
  bool stored = false;                // The disk has a copy.
  size_t next_reader = 0;             // Among Flow::readers.
  std::vector<OpId> pending_readers;  // Pending ops that read it.

  bool resident() const { return instance != kNone; }
};

// Ops that are pending together: running one runs the others that it needs.
struct Chain {
  double seconds = 0;
  int64_t bytes = 0;
  int ops = 0;
};

struct Estimate {
  Chain added;       // The ops that would be pending, and are not yet.
  Chain joined;      // The pending ops that they would be chained to.
  int chains = 0;    // That `joined` is made of.
  int64_t held = 0;  // Bytes that would have to live longer.
};

// Dropping a value makes its op *pending*: it is certain to run again, by a known time, and until
// then it keeps its inputs needed. An input that is gone makes its own op pending in turn.
class PendingRecomputes {
 public:
  PendingRecomputes(const Program& program, const Flow& flow);

  Location& operator[](ValueId value) { return places_[value]; }
  bool is_missing(ValueId value) const {
    return program_.in_arena(value) && !places_[value].resident() && !places_[value].stored;
  }
  // The op of the program before which the value is next needed.
  OpId due(ValueId value) const;
  bool is_needed(ValueId value) const {
    return !places_[value].pending_readers.empty() ||
           places_[value].next_reader < flow_.readers[value].size();
  }

  // Nothing if the value could not be made again by the time it is due.
  std::optional<Estimate> estimate(ValueId value);
  void drop(ValueId value);  // After an estimate.
  void settle(OpId op);      // The op is running again.

 private:
  struct Recompute {
    bool repeatable = false;
    OpId deadline = kNever;  // After this op, something that it reads has been overwritten.
    OpId due = kNever;
    int32_t link = kNone;  // Its chain; kNone unless it is pending.
    uint32_t visit = 0;
    bool feasible = false;  // In that visit.
  };
  struct ChainNode {
    int32_t parent;
    Chain chain;
    uint32_t visit = 0;
  };

  bool add_cost(OpId op, OpId due, Estimate& estimate);
  bool add_input_cost(ValueId value, OpId due, Estimate& estimate);
  void add_chain_cost(OpId op, Estimate& estimate);
  bool lasts_until(ValueId value, OpId due) const;
  void make_pending(OpId op, OpId due);
  Chain chain_of(OpId op) const;
  int32_t root(int32_t link);
  void join(OpId a, OpId b);

  const Program& program_;
  const Flow& flow_;
  std::vector<Location> places_;
  std::vector<Recompute> recomputes_;
  std::vector<ChainNode> chains_;
  uint32_t visit_ = 0;
  int visited_ = 0;
  int64_t estimated_bytes_ = 0;
};

}  // namespace wherry::plan
