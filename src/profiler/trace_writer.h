// A result as a Chrome trace, in PyTorch's dialect. docs/profiler.md describes the format.
#pragma once

#include <unordered_map>

#include "profiler/json.h"
#include "profiler/profiler.h"
#include "profiler/records.h"

namespace wherry::profiler {

inline constexpr int64_t kTraceVersion = 1;

// Gives the text piece by piece, so that a trace of any length takes little memory.
class TraceWriter {
 public:
  explicit TraceWriter(const Result& result) : result_(result) {}  // Which must outlive it.
  // About a quarter of a MiB, ending with a whole event. Empty at the end.
  std::string next();

 private:
  enum class Stage : uint8_t { Header, Peak, Threads, Memory, Done };
  // Where an arrow starts.
  struct Source {
    uint64_t key = 0;
    int64_t thread = 0;
    int64_t time = -1;  // -1 once the arrow is drawn.
  };

  void advance();
  void write_header();
  void write_process_rows();
  void write_growth();
  void write_identity(const Identity& identity);
  void write_tensor(const trace::Region& region);
  void find_forward_ops();
  void begin_thread();
  void write_op(int64_t thread);
  void write_types(const std::vector<TensorType>& tensors, std::string_view dims_key,
                   std::string_view type_key);
  void write_attrs();
  void write_flows(int64_t thread);
  void write_flow(std::string_view name, Source& from, int64_t thread);
  void write_span(const SpanRecord& span, int64_t thread);
  void write_memory(const MemoryRecord& record);
  void open_event(std::string_view type, int64_t thread, int64_t time);

  const Result& result_;
  Json out_;
  Stage stage_ = Stage::Header;
  size_t position_ = 0;  // Of the next row or thread.
  Unpacker in_;
  OpRecord op_;
  std::vector<Source> forward_ops_;   // Sorted by autograd node.
  std::vector<Source> deferred_ops_;  // By position in this thread's latest record.
  std::unordered_map<uint32_t, std::vector<std::string_view>> attr_names_;
  int64_t flows_ = 0;
};

// Writes the whole trace to a file, uncompressed.
void export_trace(const Result& result, const std::string& path);

}  // namespace wherry::profiler
