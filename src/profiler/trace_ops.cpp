// The part of TraceWriter that writes ops, spans and the arrows between them.
#include <algorithm>
#include <array>

#include "profiler/trace_writer.h"
#include "schema/schema.h"

namespace wherry::profiler {
namespace {

constexpr std::array<std::string_view, 3> kPhases{"forward", "backward", "optimizer"};

// An arrow ends on the innermost span at its time. These nanoseconds put that time inside the op
// and before its children, however a reader breaks ties.
constexpr int64_t kFlowDelay = 1;
constexpr int64_t kChildDelay = 2;

// Empty for an op that the table lacks.
std::vector<std::string_view> attr_names_of(Name op) {
  std::vector<std::string_view> names;
  for (const Schema* schema : all_schemas()) {
    if (schema->interned != op) continue;
    for (const Argument& argument : schema->arguments) {
      if (!argument.is_tensor()) names.push_back(argument.name);
    }
  }
  return names;
}

}  // namespace

// Backward may run on another thread than forward did, so all threads are read first.
void TraceWriter::find_forward_ops() {
  for (const ThreadEvents& thread : result_.threads) {
    for (Unpacker in(thread.log); in.has_record();) {
      if (in.get<Kind>() != Kind::Op) {
        unpack_span(in);
        continue;
      }
      unpack_op(in, op_);
      if (op_.origin.tape != 0 && op_.origin.phase != Phase::Backward && !op_.recomputed) {
        forward_ops_.push_back({op_.origin.tape, thread.id, op_.begin});
      }
    }
  }
  // The latest comes first, which in static mode is the kernel.
  std::sort(forward_ops_.begin(), forward_ops_.end(), [](const Source& a, const Source& b) {
    return a.key != b.key ? a.key < b.key : a.time > b.time;
  });
}

void TraceWriter::begin_thread() {
  if (position_ == 0) find_forward_ops();
  const ThreadEvents& thread = result_.threads[position_++];
  in_ = Unpacker(thread.log);
  deferred_ops_.clear();
  open_event("M", thread.id, 0);
  out_.add(",\"name\":\"thread_name\",\"args\":{\"name\":",
           Quoted{fmt::format("thread {} ({})", thread.id, thread.name)}, "}}");
}

void TraceWriter::write_op(int64_t thread) {
  unpack_op(in_, op_);
  const Origin& origin = op_.origin;
  open_event("X", thread, op_.begin);
  out_.add(",\"dur\":", Nanoseconds{op_.end - op_.begin}, ",\"cat\":\"cpu_op\",\"name\":", op_.op,
           ",\"args\":{\"Phase\":", Quoted{kPhases.at(static_cast<size_t>(origin.phase))},
           ",\"Infer ns\":", op_.inferred - op_.begin, ",\"Kernel ns\":", op_.end - op_.started);
  if (origin.source) out_.add(",\"Source\":", origin.source);
  if (origin.module) out_.add(",\"Module\":", origin.module);
  if (origin.tape != 0) out_.add(",\"Sequence number\":", origin.tape);
  if (op_.node >= 0) out_.add(",\"Node\":", op_.node);
  if (op_.recomputed) out_.add(",\"Recomputed\":true");
  if (op_.is_deferred()) {
    out_.add(",\"Deferred\":true");
  } else if (result_.options.with_flops) {
    out_.add(",\"Flops\":", op_.flops);
  }
  if (result_.options.record_shapes) {
    write_types(op_.inputs, "Input Dims", "Input type");
    write_types(op_.outputs, "Output Dims", "Output type");
    write_attrs();
  }
  out_.add("}}");

  const auto child = [&](std::string_view part, std::string_view category, int64_t begin,
                         int64_t end) {
    begin = std::max(begin, op_.begin + kChildDelay);
    if (begin >= end) return;
    const std::string name = std::string(to_string(op_.op)).append(part);
    write_span({name, category, {}, begin, end}, thread);
  };
  child("::infer_shape", "cpu_infer", op_.begin, op_.inferred);
  child("::kernel", "cpu_kernel", op_.started, op_.end);
  write_flows(thread);
}

void TraceWriter::write_types(const std::vector<TensorType>& tensors, std::string_view dims_key,
                              std::string_view type_key) {
  const auto list = [&](std::string_view key, const auto& value_of) {
    out_.add(",", Quoted{key}, ":[");
    for (const TensorType& tensor : tensors) {
      if (&tensor != tensors.data()) out_.add(",");
      out_.add(value_of(tensor));
    }
    out_.add("]");
  };
  list(dims_key, [](const TensorType& t) { return t.shape; });
  list(type_key, [](const TensorType& t) { return Quoted{t.present ? to_string(t.dtype) : ""}; });
}

void TraceWriter::write_attrs() {
  if (op_.attrs.empty()) return;
  const auto [found, is_new] = attr_names_.try_emplace(op_.op.id);
  if (is_new) found->second = attr_names_of(op_.op);
  const std::vector<std::string_view>& names = found->second;
  out_.add(",\"Attributes\":{");
  for (size_t i = 0; i < op_.attrs.size(); ++i) {
    if (i > 0) out_.add(",");
    out_.add(Quoted{i < names.size() ? names[i] : std::string_view(std::to_string(i))}, ":",
             op_.attrs[i]);
  }
  out_.add("}");
}

void TraceWriter::write_flows(int64_t thread) {
  const auto node = static_cast<size_t>(op_.node);
  if (op_.is_deferred()) {
    deferred_ops_.resize(node + 1);
    deferred_ops_[node] = {.thread = thread, .time = op_.begin};
    return;
  }
  if (op_.node >= 0 && node < deferred_ops_.size()) write_flow("node", deferred_ops_[node], thread);
  if (op_.origin.phase != Phase::Backward) return;
  const auto forward =
      std::lower_bound(forward_ops_.begin(), forward_ops_.end(), op_.origin.tape,
                       [](const Source& source, uint64_t tape) { return source.key < tape; });
  if (forward != forward_ops_.end() && forward->key == op_.origin.tape) {
    write_flow("fwdbwd", *forward, thread);
  }
}

void TraceWriter::write_flow(std::string_view name, Source& from, int64_t thread) {
  if (from.time < 0 || from.time >= op_.begin) return;
  ++flows_;
  open_event("s", from.thread, from.time + kFlowDelay);
  out_.add(",\"id\":", flows_, ",\"cat\":", Quoted{name}, ",\"name\":", Quoted{name}, "}");
  open_event("f", thread, op_.begin + kFlowDelay);
  out_.add(",\"id\":", flows_, ",\"cat\":", Quoted{name}, ",\"name\":", Quoted{name},
           ",\"bp\":\"e\"}");
  from.time = -1;
}

void TraceWriter::write_span(const SpanRecord& span, int64_t thread) {
  open_event("X", thread, span.begin);
  out_.add(",\"dur\":", Nanoseconds{span.end - span.begin}, ",\"cat\":", Quoted{span.category},
           ",\"name\":", Quoted{span.name}, ",\"args\":{");
  if (!span.type.empty()) out_.add("\"Type\":", Quoted{span.type});
  out_.add("}}");
}

}  // namespace wherry::profiler
