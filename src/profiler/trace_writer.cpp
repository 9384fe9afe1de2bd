// The frame of the trace, and all in it that concerns memory.
#include "profiler/trace_writer.h"

#include <cerrno>
#include <cstring>
#include <fstream>

namespace wherry::profiler {

std::string TraceWriter::next() {
  constexpr size_t kPiece = 256 << 10;
  while (stage_ != Stage::Done && out_.size() < kPiece) advance();
  return out_.take();
}

void TraceWriter::advance() {
  switch (stage_) {
    case Stage::Header:
      write_header();
      stage_ = Stage::Peak;
      return;
    case Stage::Peak:
      if (position_ < result_.peak.tensors.size()) {
        const trace::Region& tensor = result_.peak.tensors[position_++];
        out_.add("{\"Bytes\":", tensor.bytes, ",");
        write_tensor(tensor);
        return out_.add("},\n");
      }
      write_process_rows();
      write_growth();
      out_.add("\"traceEvents\": [\n{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":",
               result_.process, ",\"tid\":0,\"ts\":0,\"args\":{\"name\":\"wherry\"}}");
      position_ = 0;
      stage_ = Stage::Threads;
      return;
    case Stage::Threads:
      if (in_.has_record()) {
        const int64_t thread = result_.threads[position_ - 1].id;
        return in_.get<Kind>() == Kind::Op ? write_op(thread)
                                           : write_span(unpack_span(in_), thread);
      }
      if (position_ < result_.threads.size()) return begin_thread();
      in_ = Unpacker(result_.memory);
      stage_ = Stage::Memory;
      return;
    case Stage::Memory:
      if (in_.has_record()) return write_memory(unpack_memory(in_, in_.get<Kind>()));
      out_.add("\n]}\n");
      stage_ = Stage::Done;
      return;
    case Stage::Done:
      return;
  }
}

void TraceWriter::write_header() {
  const Result& r = result_;
  out_.add("{\"schemaVersion\": 1,\n\"wherry\": {\"version\":", kTraceVersion,
           ",\"record_shapes\":", r.options.record_shapes,
           ",\"profile_memory\":", r.options.profile_memory,
           ",\"with_flops\":", r.options.with_flops, ",\"duration_ns\":", r.duration,
           ",\"complete_until_ns\":", r.complete_until, ",\"dropped_events\":", r.dropped,
           ",\"buffer_bytes\":", r.options.buffer_bytes, ",\"budget_bytes\":", r.budget,
           ",\"arena_bytes\":", r.arena_bytes, ",\"peak_ns\":", r.peak.time,
           ",\"allocated_peak_bytes\":", r.peak.allocated,
           ",\"reserved_peak_bytes\":", r.reserved_peak,
           ",\"resident_peak_bytes\":", r.resident_peak, "},\n");
  // HolisticTraceAnalysis looks for the rank with a pattern that wants the space.
  out_.add("\"distributedInfo\": {\"rank\": ", int64_t{r.options.rank},
           "},\n\"displayTimeUnit\": \"ms\",\n\"baseTimeNanoseconds\": ", r.wall_time,
           ",\n\"wherryPeak\": [\n");
}

void TraceWriter::write_process_rows() {
  const Peak& peak = result_.peak;
  const auto row = [&](int64_t bytes, std::string_view role, std::string_view what) {
    out_.add("{\"Bytes\":", bytes, ",\"Role\":", Quoted{role}, ",\"Op\":", Quoted{what}, "}");
  };
  row(peak.arena_gaps, "arena gaps", "");
  out_.add(",\n");
  row(peak.cached, "cached", "");
  for (const auto& [bytes, what] : {std::pair{peak.footprint.heap, "heap"},
                                    {peak.footprint.files, "code and files"},
                                    {peak.footprint.logs, "profiler"}}) {
    out_.add(",\n");
    row(bytes, "not tensors", what);
  }
  out_.add("],\n");
}

void TraceWriter::write_growth() {
  out_.add("\"wherryGrowth\": [");
  for (const Growth& growth : result_.growth) {
    if (&growth != result_.growth.data()) out_.add(",");
    out_.add("\n{\"Bytes\":", growth.bytes, ",\"Tensors\":", growth.tensors,
             ",\"Steps\":", growth.steps, ",");
    write_identity(growth.identity);
    out_.add("}");
  }
  out_.add("],\n");
}

void TraceWriter::write_identity(const Identity& identity) {
  out_.add("\"Role\":", Quoted{to_string(identity.role)});
  if (identity.op) out_.add(",\"Op\":", identity.op);
  if (identity.module) out_.add(",\"Module\":", identity.module);
  if (identity.source) out_.add(",\"Source\":", identity.source);
  if (identity.saved_for) out_.add(",\"Saved for\":", identity.saved_for);
}

void TraceWriter::write_tensor(const trace::Region& region) {
  write_identity(region.identity);
  out_.add(",\"Dims\":", region.shape, ",\"Type\":", region.dtype);
  if (region.arena_offset >= 0) out_.add(",\"Offset\":", region.arena_offset);
}

void TraceWriter::open_event(std::string_view type, int64_t thread, int64_t time) {
  out_.add(",\n{\"ph\":", Quoted{type}, ",\"pid\":", result_.process, ",\"tid\":", thread,
           ",\"ts\":", Nanoseconds{time});
}

void TraceWriter::write_memory(const MemoryRecord& record) {
  const trace::Region& region = record.region;
  const std::string_view name = record.kind == Kind::Renamed    ? "[role]"
                                : record.kind == Kind::Resident ? "[resident]"
                                                                : "[memory]";
  open_event("i", record.thread, record.time);
  out_.add(",\"cat\":\"cpu_instant_event\",\"s\":\"t\",\"name\":", Quoted{name},
           ",\"args\":{\"Addr\":", region.id, ",");
  if (record.kind == Kind::Renamed) {
    write_identity(region.identity);
    return out_.add("}}");
  }
  out_.add("\"Bytes\":", record.kind == Kind::Freed ? -region.bytes : region.bytes,
           ",\"Total Allocated\":", record.allocated, ",\"Total Reserved\":", record.reserved,
           ",\"Device Type\":0,\"Device Id\":-1");
  if (record.kind != Kind::Freed) {
    out_.add(",");
    write_tensor(region);
  }
  out_.add("}}");
  open_event("C", record.thread, record.time);
  out_.add(",\"name\":\"memory\",\"args\":{\"allocated\":", record.allocated,
           ",\"reserved\":", record.reserved, "}}");
}

void export_trace(const Result& result, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  TraceWriter writer(result);
  for (std::string text; file && !(text = writer.next()).empty();) file << text;
  file.close();
  if (!file) fail(ErrorKind::OS, "cannot write the trace {}: {}", path, std::strerror(errno));
}

}  // namespace wherry::profiler
