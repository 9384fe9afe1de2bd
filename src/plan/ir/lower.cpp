// From a record's buffers and versions to values.
#include "plan/ir/cost.h"
#include "plan/ir/program.h"

namespace wherry::plan {
namespace {

using graph::BufferKind;

class Lowering {
 public:
  Lowering(const graph::Graph& graph, Program& program)
      : graph_(graph),
        program_(program),
        latest_(graph.buffers.size(), kNone),
        backings_(graph.buffers.size(), kNone) {}

  void add(int32_t position) {
    const graph::Node& node = graph_.nodes[position];
    Op op;
    op.schema = node.op;
    op.attrs = std::make_shared<const Attrs>(node.attrs);
    op.dtype = node.dtype;
    op.node = position;
    op.origin = node.origin;
    for (size_t i = 0; i < node.attrs.size(); ++i) {
      if (!is_structural(node.attrs[i])) op.attr_sources.push_back({i, position, i});
    }
    op.inputs.reserve(node.inputs.size());
    for (const graph::Value& input : node.inputs) {
      op.inputs.push_back({current(input), program_.pooled(input.layout)});
    }
    for (const graph::Value& output : node.outputs) {
      op.outputs.push_back({written(op, output), program_.pooled(output.layout)});
    }
    link(program_, op);
    program_.ops.push_back(std::move(op));
  }

  void mark_write_backs() {
    for (size_t id = 0; id < latest_.size(); ++id) {
      if (latest_[id] == kNone || graph_.buffers[id].released) continue;
      Value& value = program_.values[latest_[id]];
      value.written_back = value.backing != kNone && !value.is_initial();
    }
  }

 private:
  BackingId backing_of(graph::BufferId id) {
    const graph::Buffer& buffer = graph_.buffers[id];
    if (buffer.kind != BufferKind::Internal && backings_[id] == kNone) {
      backings_[id] = static_cast<BackingId>(program_.backings.size());
      program_.backings.push_back({.buffer = id,
                                   .bytes = buffer.bytes,
                                   .external = buffer.kind == BufferKind::External,
                                   .on_disk = buffer.on_disk});
    }
    return backings_[id];
  }

  ValueId make(const graph::Value& part, int32_t version) {
    const graph::Buffer& buffer = graph_.buffers[part.buffer];
    return latest_[part.buffer] = program_.add({.bytes = buffer.bytes,
                                                .layout = program_.pooled(part.layout),
                                                .identity = buffer.identity,
                                                .backing = backing_of(part.buffer),
                                                .version = version});
  }

  ValueId current(const graph::Value& part) {
    if (part.buffer == graph::kNoBuffer) return kNone;
    if (latest_[part.buffer] != kNone) return latest_[part.buffer];
    return graph_.buffers[part.buffer].kind == BufferKind::External ? make(part, 0) : kNone;
  }

  ValueId written(Op& op, const graph::Value& part) {
    if (part.buffer == graph::kNoBuffer) return kNone;
    // Outputs that are parts of one buffer make one value.
    for (const Result& result : op.results) {
      if (result.value == latest_[part.buffer]) return result.value;
    }
    const ValueId prior = covers(part.layout, graph_.buffers[part.buffer]) ? kNone : current(part);
    const ValueId value = make(part, part.version);
    if (prior != kNone) program_.values[value].layout = program_.values[prior].layout;
    op.results.push_back({value, prior});
    return value;
  }

  const graph::Graph& graph_;
  Program& program_;
  std::vector<ValueId> latest_;
  std::vector<BackingId> backings_;
};

}  // namespace

Program lower(const graph::Graph& graph, int threads) {
  Program program;
  program.threads = threads;
  program.ops.reserve(graph.nodes.size());
  Lowering lowering(graph, program);
  for (int32_t node = 0; node < std::ssize(graph.nodes); ++node) lowering.add(node);
  lowering.mark_write_backs();
  remove_dead_ops(program);
  for (Op& op : program.ops) measure(op, threads);
  return program;
}

}  // namespace wherry::plan
