// A plan, with what it will cost in this process as it is now.
#pragma once

#include "runtime/plan_cache.h"
#include "runtime/runtime.h"

namespace wherry::runtime {

struct Prepared {
  std::shared_ptr<CachedPlan> cached;
  plan::Options options;
  std::shared_ptr<ScratchFolder> folder;  // Null without `offload`.

  // Of this record. The plan may come from another, with other lines.
  std::vector<graph::Buffer> buffers;
  std::vector<Origin> origins;
  std::vector<Name> early_reads;

  int64_t other_bytes = 0;  // Resident, and no buffer of this call.
  int64_t allowance = 0;    // For stacks, code and the libraries' own buffers.
  int64_t peak_bytes = 0;
  int64_t disk_bytes = 0;

  const plan::Plan& plan() const { return cached->plan; }
  Identity identity_of(plan::ValueId value) const;
  Identity scratch_identity(const plan::Op& op) const;
};

// Tells later calls how much of their allowance the process has taken up for good.
void note_lasting_growth(int64_t bytes);

}  // namespace wherry::runtime
