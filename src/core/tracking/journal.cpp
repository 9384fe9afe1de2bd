#include "core/tracking/journal.h"

#include "core/storage.h"
#include "core/tracking/trace.h"

namespace wherry {

Journal*& Journal::current() {
  thread_local Journal* journal = nullptr;
  return journal;
}

Journal::Journal() : first_id_(trace::next_id()) {}

int64_t Journal::held_bytes() const {
  int64_t bytes = 0;
  for (const Tensor& tensor : held_) {
    if (tensor.is_sole_owner() && tensor.storage()->owns_memory())
      bytes += tensor.layout().nbytes();
  }
  return bytes;
}

void Journal::let_go() {
  std::erase_if(held_, [](const Tensor& tensor) { return tensor.is_sole_owner(); });
}

void Journal::roll_back() {
  while (!undo_.empty()) {
    const std::function<void()> undo = std::move(undo_.back());
    undo_.pop_back();
    undo();
  }
  held_.clear();
}

}  // namespace wherry
