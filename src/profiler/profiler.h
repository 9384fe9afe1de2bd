// Records what the process does between start() and stop(), on every thread.
#pragma once

#include <string>
#include <vector>

#include "profiler/ledger.h"
#include "profiler/log.h"

namespace wherry::profiler {

struct Options {
  bool record_shapes = true;
  bool profile_memory = true;
  bool with_flops = true;
  int64_t buffer_bytes = int64_t{128} << 20;  // Of all logs together. Later events are dropped.
  int rank = 0;                               // Tells the traces of one job apart.
};

struct ThreadEvents {
  int64_t id = 0;
  std::string name;
  Log log;
};

// Times are nanoseconds since the recording began.
struct Result {
  Options options;
  int64_t process = 0;
  int64_t wall_time = 0;  // When it began, in nanoseconds since 1970.
  int64_t duration = 0;
  int64_t complete_until = 0;  // Less than `duration` if events were dropped.
  int64_t dropped = 0;
  bool is_empty = false;    // One step, with no op or span in it.
  int64_t budget = 0;       // The last that a plan ran under, or 0.
  int64_t arena_bytes = 0;  // The most.
  int64_t reserved_peak = 0;
  int64_t resident_peak = 0;  // Over the life of the process.
  Peak peak;
  std::vector<Growth> growth;
  std::vector<ThreadEvents> threads;
  Log memory;
};

// Begins with step `first_step`. Throws if a recording is on already.
void start(const Options& options = {}, int64_t first_step = 0);
// Ends a step and begins the next.
void step();
// A last step in which nothing happened is left out.
Result stop();

inline constexpr size_t kMaxNameBytes = 4096;  // Longer names are cut.

// Adds a span of the user's, with times from trace::now(), if a recording is on.
void annotate(std::string_view name, std::string_view type, int64_t begin, int64_t end);

// Annotates its own lifetime.
class RecordEvent {
 public:
  explicit RecordEvent(std::string_view name) {
    if (trace::sink() == nullptr) return;
    name_ = name;
    begin_ = trace::now();
  }
  RecordEvent(const RecordEvent&) = delete;
  RecordEvent& operator=(const RecordEvent&) = delete;
  ~RecordEvent() {
    if (begin_ != 0) annotate(name_, {}, begin_, trace::now());
  }

 private:
  std::string name_;
  int64_t begin_ = 0;
};

}  // namespace wherry::profiler
