// The values in the arena while a schedule is made, and the choice of which one leaves.
#pragma once

#include <queue>

#include "plan/schedule/pending.h"

namespace wherry::plan {

class Occupancy {
 public:
  Occupancy(const Program& program, const Flow& flow, const Limits& limits,
            PendingRecomputes& pending);

  int64_t bytes() const { return bytes_; }
  void set_time(OpId now) { now_ = now; }
  void enter(ValueId value);
  void leave(ValueId value);
  // The value has been used, so what it costs to evict has changed.
  void touch(ValueId value) { queue_.push({0, value}); }

  // A pinned value stays. A wanted one is an input of ops now being redone: it may only be spilled.
  void pin(ValueId value, bool pinned) { states_[value].pinned = pinned; }
  void want(ValueId value, int change) { states_[value].wanted += change; }

  bool evict_cheapest();
  bool evict(ValueId value);  // False if there is no way to bring it back.
  void evict_if_nearly_free(ValueId value);

  bool was_forced(OpId op) const { return forced_[op]; }
  const std::vector<InstanceId>& spilled() const { return spilled_; }

 private:
  struct Resident {
    size_t position = 0;  // In residents_.
    int wanted = 0;
    bool pinned = false;
  };
  struct Eviction {
    double score = 0;
    bool drop = false;  // Else the disk keeps it.
  };
  using Entry = std::pair<double, ValueId>;

  std::optional<Eviction> eviction_of(ValueId value);
  void apply(ValueId value, const Eviction& eviction);
  bool evict_from_queue();
  void requeue_all();

  const Program& program_;
  const Flow& flow_;
  const Limits& limits_;
  PendingRecomputes& pending_;
  std::vector<Resident> states_;
  std::vector<ValueId> residents_;
  std::vector<double> elapsed_;  // Before each op.
  std::vector<bool> forced_;
  std::vector<InstanceId> spilled_;
  int64_t spilled_bytes_ = 0;
  // Scores go stale. The best is checked before it is taken, and now and then all are renewed.
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue_;
  OpId renewed_ = 0;
  OpId now_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace wherry::plan
