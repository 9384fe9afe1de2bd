// The one arena that all plans share.
#pragma once

#include "core/allocator.h"

namespace wherry::runtime {

// Holds the arena for one call. A second thread gets memory of its own, so nobody ever waits.
class ArenaLease {
 public:
  // Takes the shared arena, out of reach of the allocator's reclaim hook.
  ArenaLease();
  ArenaLease(const ArenaLease&) = delete;
  ArenaLease& operator=(const ArenaLease&) = delete;
  ~ArenaLease();

  int64_t resident_bytes() const { return resident_; }
  void discard();
  // Makes the first `bytes` resident, so that the process's own figures count them exactly.
  std::byte* reserve(int64_t bytes);
  // Returns the pages past `bytes` to the system.
  void trim_to(int64_t bytes);

 private:
  Block block_;
  int64_t resident_ = 0;
};

// Of the arena that waits for the next call.
int64_t idle_arena_bytes();

}  // namespace wherry::runtime
