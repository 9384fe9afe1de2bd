// What core tells a profiler. With none attached, each place costs one branch.
#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "core/attr.h"
#include "core/layout.h"
#include "core/tracking/identity.h"

namespace wherry {

class Storage;

namespace trace {

inline int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// One op. In eager mode it has both parts. In static mode it comes twice, with equal `node`:
// inference when it is recorded, and the kernel when the plan runs it. A view has no kernel.
struct OpEvent {
  Name op;
  std::span<const View> inputs;  // A list argument's elements are spliced in. No `data`.
  std::span<const View> outputs;
  std::span<const Attr> attrs;
  Origin origin;
  int64_t begin = 0;
  int64_t inferred = 0;  // Inference is [begin, inferred); empty if there was none.
  int64_t started = 0;   // The kernel is [started, end); empty if there was none.
  int64_t end = 0;
  int64_t flops = 0;
  int64_t node = -1;  // The position in the record.
  bool recomputed = false;
};

// Memory that is no Storage's: an op's scratch, or a buffer in the arena.
struct Region {
  uint64_t id = 0;  // From next_id(), which storages use too.
  int64_t bytes = 0;
  int64_t arena_offset = -1;  // -1 outside the arena.
  Identity identity;
  Dims shape;
  DType dtype = DType::UInt8;
};

// Calls come on whichever thread does the work.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual void op(const OpEvent& event) = 0;
  // Work that is not an op: "backward", "plan", a read from disk.
  virtual void span(Name name, Name category, int64_t begin, int64_t end) = 0;
  // These two come just after memory::allocated() has changed.
  virtual void allocated(const Region& region) = 0;
  virtual void freed(uint64_t id) = 0;
  // A tensor's role has changed, or its memory has passed to an op's output.
  virtual void renamed(uint64_t id, const Identity& identity) = 0;
  // The arena's size, 0 when it is given back, and the budget in force, 0 for none.
  virtual void arena(int64_t bytes, int64_t budget) = 0;
};

inline std::atomic<Sink*> attached{nullptr};
inline Sink* sink() { return attached.load(std::memory_order_acquire); }

inline uint64_t next_id() {
  static std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Region region_of(const Storage& storage);

// Reports its own lifetime as a span.
class Scope {
 public:
  Scope(std::string_view name, std::string_view category) {
    if (sink() == nullptr) return;
    name_ = intern(name);
    category_ = intern(category);
    begin_ = now();
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    Sink* listener = sink();
    if (begin_ != 0 && listener != nullptr) listener->span(name_, category_, begin_, now());
  }

 private:
  Name name_;
  Name category_;
  int64_t begin_ = 0;
};

}  // namespace trace
}  // namespace wherry
