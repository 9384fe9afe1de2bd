// What the logs hold. Times are nanoseconds since the recording began.
#pragma once

#include <vector>

#include "core/tracking/trace.h"
#include "profiler/log.h"

namespace wherry::profiler {

// Each record starts with its kind.
enum class Kind : uint8_t {
  Op,
  Span,
  Resident,  // A tensor that was there when the recording began.
  Allocated,
  Freed,
  Renamed,
};

inline constexpr size_t kMaxListedTensors = 10'000;  // Of one op's inputs, and of its outputs.

struct TensorType {
  bool present = false;
  DType dtype = DType::Float32;
  Dims shape;
};

struct OpRecord {
  Name op;
  Origin origin;
  int64_t begin = 0;
  int64_t inferred = 0;
  int64_t started = 0;
  int64_t end = 0;
  int64_t flops = 0;
  int64_t node = -1;
  bool recomputed = false;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  Attrs attrs;

  // The first of an op's two appearances in static mode.
  bool is_deferred() const { return node >= 0 && started == end && inferred > begin; }
};

struct SpanRecord {
  std::string_view name;
  std::string_view category;
  std::string_view type;  // What the user called it: "Dataloader", or nothing.
  int64_t begin = 0;
  int64_t end = 0;
};

// Of `region`, a release keeps the id and the bytes, and a renaming the id and the identity.
struct MemoryRecord {
  Kind kind = Kind::Allocated;
  int64_t time = 0;
  int64_t thread = 0;
  int64_t allocated = 0;
  int64_t reserved = 0;
  trace::Region region;
};

void pack(Packer& out, const trace::OpEvent& event, int64_t zero, bool with_shapes);
void pack(Packer& out, const SpanRecord& span);
void pack(Packer& out, Kind kind, int64_t time, int64_t thread, const trace::Region& region);

// The caller has read the kind.
void unpack_op(Unpacker& in, OpRecord& record);
SpanRecord unpack_span(Unpacker& in);
MemoryRecord unpack_memory(Unpacker& in, Kind kind);

}  // namespace wherry::profiler
