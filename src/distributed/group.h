// The ranks of an MPI job, as one process sees them.
#pragma once

#include "distributed/exchange.h"
#include "distributed/heartbeat.h"
#include "distributed/pipeline.h"

namespace wherry::distributed {

struct GroupOptions {
  std::vector<std::string> libraries;  // Tried in order.
  int64_t buffer_bytes = 16 << 20;     // For collectives in flight; the same on every rank.
  double timeout_seconds = 1800;       // For a rank that is alive to join a collective.
  double silence_seconds = 20;         // After which a rank counts as lost.
};

struct Group {
  explicit Group(const GroupOptions& options);

  // Begins a collective on the calling thread, after those in flight.
  Exchange& begin(std::string_view what);

  Mpi mpi;
  Exchange exchange;
  Pipeline pipeline;
  Heartbeat heartbeat;
};

// A process joins once, and must leave, or call mpi.abort(), before it exits.
Group& join_group(const GroupOptions& options);
// Throws if this process is in none.
Group& current_group();
// Waits for the other ranks to leave. If a collective was cut short, it ends the job instead.
void leave_group();

}  // namespace wherry::distributed
