// Memory shared with NumPy can change while a step is recorded, and can lie under two storages at
// once. This keeps the meaning that eager mode would give it.
#pragma once

#include <vector>

#include "dispatch/record.h"

namespace wherry::dispatch {

class SharedMemoryWatch {
 public:
  // Notes what the record's last node would see in shared memory if it ran now.
  void watch_last_node(const Record& record);

  // Points each read whose bytes have since been refilled at a copy of the old ones, and joins
  // storages that overlap into one slot. Throws if a refill cannot be put in order.
  void resolve(Record& record) const;

 private:
  struct Use {
    size_t node;
    size_t input;
  };
  struct Snapshot {
    graph::BufferId slot;
    ByteRange range;
    size_t digest;
    std::shared_ptr<Storage> copy;  // Null for a range too large to copy.
    std::vector<Use> reads;
    bool written = false;  // The record writes these bytes too.
  };

  Snapshot& snapshot(const Record& record, const graph::Value& value);

  std::vector<Snapshot> snapshots_;
};

}  // namespace wherry::dispatch
