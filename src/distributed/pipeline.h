// Runs collectives on a thread of their own, while the caller goes on computing.
#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <functional>
#include <span>
#include <thread>
#include <vector>

namespace wherry::distributed {

// A collective in flight works only on one of a few slots, which are allocated and touched once. So
// a budget counts them as resident, and a plan may move or reuse any tensor in the meantime.
class Pipeline {
 public:
  static constexpr int kSlots = 4;
  using Ticket = int64_t;
  // Gives the part of its slot that holds the result.
  using Job = std::function<std::span<const std::byte>()>;

  explicit Pipeline(int64_t slot_bytes);
  int64_t slot_bytes() const { return std::ssize(slots_[0].memory); }

  // The slot of the next job, to be filled. The result of the job kSlots before it is lost.
  std::span<std::byte> next_slot();
  Ticket start(Job job);
  // Waits for the job, and throws what it threw.
  std::span<const std::byte> finish(Ticket ticket);
  // Waits until every job has run.
  void drain() { wait_for(started_); }
  void stop();

 private:
  struct Slot {
    std::vector<std::byte> memory;
    Job job;
    std::span<const std::byte> result;
    std::exception_ptr error;
  };

  void wait_for(Ticket count);
  void run();

  std::array<Slot, kSlots> slots_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Ticket started_ = 0;
  Ticket finished_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace wherry::distributed
