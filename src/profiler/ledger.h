// Who is alive now, who was at the peak, and what grows. It needs no log, so it stays right when
// events are dropped, and its size follows the number of live tensors.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/tracking/trace.h"
#include "profiler/footprint.h"

namespace wherry::profiler {

// The last moment at which memory::allocated() was highest.
struct Peak {
  int64_t time = 0;
  int64_t allocated = 0;
  int64_t arena_gaps = 0;
  int64_t cached = 0;
  Footprint footprint;  // Measured soon after, without the small tensors.
  std::vector<trace::Region> tensors;
};

// Tensors of one identity whose bytes kept rising from the end of one step to the next.
struct Growth {
  Identity identity;
  int64_t bytes = 0;  // Gained since the first step ended.
  int64_t tensors = 0;
  int64_t steps = 0;  // Over how many steps.
};

// Not safe between threads.
class Ledger {
 public:
  void add(const trace::Region& region, int64_t time);
  // These return the region, or nothing if there was nothing to change.
  std::optional<trace::Region> remove(uint64_t id);
  const trace::Region* rename(uint64_t id, const Identity& identity);
  void end_step();

  void note_totals(int64_t time);
  bool wants_footprint() const { return !measured_; }
  void set_footprint(const Footprint& footprint);

  Peak peak() const;
  int64_t reserved_peak() const { return reserved_peak_; }
  std::vector<Growth> growth() const;

 private:
  struct Amount {
    int64_t bytes = 0;
    int64_t tensors = 0;
  };
  struct Trend {
    Amount now;
    Amount first;  // At the end of the first step.
    Amount last;   // At the end of the latest.
    int64_t rises = 0;
    int64_t falls = 0;
    int64_t last_rise = 0;
  };
  struct Entry {
    trace::Region region;
    Trend* trend = nullptr;
    uint64_t epoch = 0;  // If less than epoch_, the entry is as it was at the peak.
  };
  struct ByIdentity {
    size_t operator()(const Identity& identity) const;
    bool operator()(const Identity& a, const Identity& b) const;
  };

  void enter(Entry& entry);
  void leave(Entry& entry);

  std::unordered_map<uint64_t, Entry> live_;
  std::unordered_map<Identity, Trend, ByIdentity, ByIdentity> trends_;
  Peak peak_;           // Its tensors are those that have changed or gone since.
  uint64_t epoch_ = 0;  // Counts new peaks.
  bool measured_ = false;
  int64_t small_bytes_ = 0;
  int64_t reserved_peak_ = 0;
  int64_t steps_ = 0;
};

}  // namespace wherry::profiler
