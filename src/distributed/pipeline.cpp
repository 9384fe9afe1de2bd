#include "distributed/pipeline.h"

#include "core/error.h"
#include "core/system/interrupt.h"
#include "distributed/exchange.h"

namespace wherry::distributed {

Pipeline::Pipeline(int64_t slot_bytes) {
  for (Slot& slot : slots_) slot.memory.resize(slot_bytes);
  thread_ = std::thread([this] { run(); });
}

void Pipeline::wait_for(Ticket count) {
  for (;; poll_interrupt()) {
    std::unique_lock lock(mutex_);
    const auto reached = [&] { return finished_ >= count; };
    if (changed_.wait_for(lock, std::chrono::milliseconds(50), reached)) return;
  }
}

std::span<std::byte> Pipeline::next_slot() {
  wait_for(started_ - kSlots + 1);
  return slots_[started_ % kSlots].memory;
}

Pipeline::Ticket Pipeline::start(Job job) {
  const std::scoped_lock lock(mutex_);
  slots_[started_ % kSlots].job = std::move(job);
  changed_.notify_all();
  return started_++;
}

std::span<const std::byte> Pipeline::finish(Ticket ticket) {
  require(ticket >= 0 && ticket < started_ && ticket >= started_ - kSlots,
          "bucket {} is not in flight: {} have been started, and the last {} are kept", ticket,
          started_, kSlots);
  wait_for(ticket + 1);
  const Slot& slot = slots_[ticket % kSlots];
  if (slot.error) std::rethrow_exception(slot.error);
  return slot.result;
}

void Pipeline::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Pipeline::run() {
  in_background = true;
  for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
    changed_.wait(lock, [&] { return stopping_ || finished_ < started_; });
    if (finished_ == started_) return;
    Slot& slot = slots_[finished_ % kSlots];
    lock.unlock();
    slot.error = nullptr;
    try {
      slot.result = slot.job();
    } catch (...) {
      slot.error = std::current_exception();
    }
    lock.lock();
    ++finished_;
  }
}

}  // namespace wherry::distributed
