// Tells the allocator's counters, and any profiler, which buffers of the arena are live.
#pragma once

#include "runtime/prepared.h"

namespace wherry::runtime {

class SlotTracker {
 public:
  explicit SlotTracker(const Prepared& prepared) : prepared_(prepared), plan_(prepared.plan()) {}
  SlotTracker(const SlotTracker&) = delete;
  SlotTracker& operator=(const SlotTracker&) = delete;
  ~SlotTracker();

  // Ends the slots that were last used before this step, and starts those that it needs.
  void advance(plan::StepId step);

 private:
  void start(plan::SlotId slot);
  void end(plan::SlotId slot);

  const Prepared& prepared_;
  const plan::Plan& plan_;
  size_t started_ = 0;
  size_t ended_ = 0;
  plan::StepId now_ = 0;
  // For each slot, and only once a profiler listens.
  std::vector<uint64_t> regions_;
  std::vector<plan::ValueId> first_values_;
};

}  // namespace wherry::runtime
