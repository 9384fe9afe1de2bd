// A recorded program. It holds buffer ids and layouts, and never a Storage.
#pragma once

#include <vector>

#include "core/attr.h"
#include "core/tracking/identity.h"
#include "schema/schema.h"

namespace wherry::graph {

using BufferId = int32_t;
inline constexpr BufferId kNoBuffer = -1;

enum class BufferKind : uint8_t {
  Internal,  // Made and dropped within the call.
  Escaping,  // Made in the call and alive after it: its last version needs memory of its own.
  External,  // There before the call: version 0 is in its storage, and the last is written back.
};

struct Buffer {
  int64_t bytes = 0;  // For an External buffer, of the part that the program touches.
  BufferKind kind = BufferKind::Internal;
  bool on_disk = false;  // External, and its storage is on disk.
  bool shared = false;   // External, and NumPy can see it.
  bool released =
      false;  // External, and released after the call: its last version is not written back.
  Identity identity;
  Name holder;  // For an Escaping buffer, why: "returned", "a parameter's .grad", ...
};

// Part of one version of a buffer. Absent tensors and `unread` arguments have no buffer.
struct Value {
  BufferId buffer = kNoBuffer;
  int32_t version = 0;
  Layout layout;
};

// Each output makes the next version of its buffer; the first write to a new buffer makes version
// 1 and covers all of it. An output that does not cover its buffer keeps the other bytes of the
// version before. Inputs have layouts that the kernel accepts, and an output shares bytes with an
// input only where `reuse` allows.
struct Node {
  const Schema* op = nullptr;
  std::vector<Value> inputs;
  Attrs attrs;
  std::vector<Value> outputs;
  DType dtype = DType::Float32;  // The working dtype.
  Origin origin;
};

// Nodes are in program order, so running them one by one, each buffer in memory of its own, is
// right. Some may be dead.
struct Graph {
  std::vector<Buffer> buffers;
  std::vector<Node> nodes;
  std::vector<Name> early_reads;  // Lines that read a value mid-step, for the report.
};

inline bool covers(const Layout& layout, const Buffer& buffer) {
  return layout.nbytes() == buffer.bytes && layout.is_dense();
}

}  // namespace wherry::graph
