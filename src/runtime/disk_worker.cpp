#include "runtime/disk_worker.h"

#include "core/tracking/trace.h"

namespace wherry::runtime {

DiskWorker::~DiskWorker() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    if (!writes_) queue_.clear();
  }
  changed_.notify_all();
  thread_.join();
}

int64_t DiskWorker::submit(const Transfer& transfer) {
  if (!thread_.joinable()) thread_ = std::thread([this] { serve(); });
  const std::scoped_lock lock(mutex_);
  queue_.push_back(transfer);
  changed_.notify_all();
  return ++submitted_;
}

void DiskWorker::wait(int64_t ticket) {
  std::unique_lock lock(mutex_);
  if (done_ < ticket && !error_) {
    const trace::Scope scope("wait for disk", "disk");
    changed_.wait(lock, [&] { return done_ >= ticket || error_; });
  }
  if (error_) std::rethrow_exception(error_);
}

void DiskWorker::serve() {
  std::unique_lock lock(mutex_);
  while (!error_) {
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const auto [block, offset, memory] = queue_.front();
    queue_.pop_front();
    lock.unlock();
    std::exception_ptr error;
    try {
      const trace::Scope scope(writes_ ? "write" : "read", "disk");
      writes_ ? block->write(offset, memory) : block->read(offset, memory);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    error_ = error;
    ++done_;
    changed_.notify_all();
  }
}

}  // namespace wherry::runtime
