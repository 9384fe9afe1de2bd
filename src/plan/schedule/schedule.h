// A program's ops in the order that they run, with repeats and disk traffic spelled out.
#pragma once

#include <optional>

#include "plan/ir/program.h"

namespace wherry::plan {

// One stay of a value in memory. A value has a new one each time it is recomputed or read back.
using InstanceId = int32_t;
using StepId = int32_t;

enum class StepKind : uint8_t { Run, Read, Write };

struct Step {
  StepKind kind = StepKind::Run;
  OpId op = kNone;
  // For Run, one for each of the op's reads and results. A Read has one result, a Write one read.
  std::vector<InstanceId> reads;
  std::vector<InstanceId> results;
  bool again = false;   // The op has run before.
  bool forced = false;  // It runs again to meet the budget, and not because it is nearly free.

  // A transfer starts just before step `begin`, and is waited for just before step `end`.
  StepId begin = 0;
  StepId end = 0;
  int64_t disk_offset = kNone;  // In the scratch file; kNone for the value's backing.

  InstanceId transferred() const { return kind == StepKind::Read ? results[0] : reads[0]; }
};

struct Schedule {
  std::vector<Step> steps;
  std::vector<ValueId> instances;
};

struct Limits {
  std::optional<int64_t> arena_bytes;
  bool recompute = true;
  bool spill = true;  // There is a folder for scratch.
  bool reuse = true;
  int64_t redo_bytes = 0;
  // How much more it is worth to drop a value that is needed later: an exponent of the wait.
  double lookahead = 0.5;
};

// Walks the ops, and whenever the arena is full drops or spills what costs least to bring back.
// Nothing if the limit cannot be kept.
std::optional<Schedule> make_schedule(const Program& program, const Flow& flow,
                                      const Limits& limits);

// Keeps values in memory after all wherever that fits in `arena_bytes`, or, if there is no limit,
// under the schedule's own peak.
void undo_needless_drops(const Program& program, Schedule& schedule, const Limits& limits);

// Whether the value is read from and written to its backing, and not to the scratch file.
inline bool is_stored_in_backing(const Value& value) {
  return value.is_initial() || value.written_back;
}

double seconds_of(const Program& program, const Schedule& schedule, const Step& step);

}  // namespace wherry::plan
