// A thread that moves bytes to or from disk while the caller computes.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "core/system/disk.h"

namespace wherry::runtime {

struct Transfer {
  DiskBlock* block = nullptr;
  int64_t offset = 0;
  std::span<std::byte> memory;
};

// Serves transfers in order. It lives for one call, so a fork never inherits one in use.
class DiskWorker {
 public:
  explicit DiskWorker(bool writes) : writes_(writes) {}
  DiskWorker(const DiskWorker&) = delete;
  DiskWorker& operator=(const DiskWorker&) = delete;
  // Finishes the writes that were asked for, so that no tensor is left half written.
  ~DiskWorker();

  int64_t submit(const Transfer& transfer);  // Gives a ticket.
  void wait(int64_t ticket);                 // Throws what any transfer so far has thrown.

 private:
  void serve();

  bool writes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Transfer> queue_;
  int64_t submitted_ = 0;
  int64_t done_ = 0;
  bool closing_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace wherry::runtime
