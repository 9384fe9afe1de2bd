#include "distributed/group.h"

#include <unistd.h>

#include <memory>
#include <utility>

#include "core/error.h"

namespace wherry::distributed {
namespace {

// Freed only by leave_group(): a forked child, or a process that fails, exits with threads running.
Group* group = nullptr;
pid_t member = 0;

}  // namespace

Group::Group(const GroupOptions& options)
    : mpi(options.libraries),
      exchange(mpi, options.timeout_seconds),
      pipeline(options.buffer_bytes / Pipeline::kSlots),
      heartbeat(mpi, options.silence_seconds) {}

Exchange& Group::begin(std::string_view what) {
  pipeline.drain();
  exchange.agree(what);
  return exchange;
}

Group& join_group(const GroupOptions& options) {
  require_value(options.buffer_bytes >= 1 << 16 && options.buffer_bytes <= int64_t{1} << 36,
                "the buffer must be from 64 KiB to 64 GiB, not {} bytes", options.buffer_bytes);
  require_value(options.timeout_seconds > 0 && options.silence_seconds >= 1,
                "the timeout must be positive, and the silence at least 1 s");
  group = std::make_unique<Group>(options).release();
  member = getpid();
  group->begin(fmt::format("init_process_group with a buffer of {} bytes", options.buffer_bytes));
  return *group;
}

Group& current_group() {
  require(group != nullptr, "there is no process group: call init_process_group() first");
  require(member == getpid(), "a forked child is not part of its parent's process group");
  return *group;
}

void leave_group() {
  Group& own = current_group();
  own.pipeline.drain();
  if (own.exchange.broken()) own.mpi.abort(1);
  own.exchange.leave();
  own.pipeline.stop();
  own.heartbeat.stop();
  own.mpi.finalize();
  const std::unique_ptr<Group> left(std::exchange(group, nullptr));
}

}  // namespace wherry::distributed
