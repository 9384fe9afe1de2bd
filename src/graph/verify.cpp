#include "graph/verify.h"

namespace wherry::graph {
namespace {

std::vector<View> views_of(const std::vector<Value>& values) {
  std::vector<View> views;
  views.reserve(values.size());
  for (const Value& value : values) views.push_back({value.layout});
  return views;
}

const Buffer& checked_buffer(const Graph& graph, const Value& value) {
  require(value.buffer >= 0 && value.buffer < std::ssize(graph.buffers), "there is no buffer {}",
          value.buffer);
  const Buffer& buffer = graph.buffers[value.buffer];
  const ByteRange extent = value.layout.extent();
  require(value.layout.numel() == 0 || (extent.begin >= 0 && extent.end <= buffer.bytes),
          "bytes [{}, {}) are outside the {} of buffer {}", extent.begin, extent.end, buffer.bytes,
          value.buffer);
  return buffer;
}

void verify_node(const Graph& graph, const Node& node, std::vector<int32_t>& versions) {
  require(!node.op->view, "a view is not a node");
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Value& input = node.inputs[i];
    if (input.buffer == kNoBuffer) {
      const bool unread = has(node.op->unread, node.op->argument_at(i, node.inputs.size()));
      require(unread || !input.layout || input.layout.numel() == 0, "input {} has no buffer", i);
      continue;
    }
    const Buffer& buffer = checked_buffer(graph, input);
    require(input.version == versions[input.buffer], "input {} reads version {}, which is now {}",
            i, input.version, versions[input.buffer]);
    require(input.version > 0 || buffer.kind == BufferKind::External || buffer.bytes == 0,
            "input {} was never written", i);
  }
  for (const Value& output : node.outputs) {
    if (output.buffer == kNoBuffer) continue;
    const Buffer& buffer = checked_buffer(graph, output);
    require(output.version == ++versions[output.buffer], "version {} of buffer {} is out of turn",
            output.version, output.buffer);
    require(output.version > 1 || buffer.kind == BufferKind::External || buffer.bytes == 0 ||
                covers(output.layout, buffer),
            "the first write to buffer {} does not cover it", output.buffer);
  }
  verify_operands(*node.op, {views_of(node.inputs), node.attrs, views_of(node.outputs)});
}

std::string to_string(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) {
    if (!text.empty()) text += ", ";
    if (value.buffer != kNoBuffer) text += fmt::format("b{}.{} ", value.buffer, value.version);
    text += value.layout ? wherry::to_string(value.layout) : "None";
  }
  return text;
}

}  // namespace

void verify_operands(const Schema& op, const Operands& operands) {
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const View& input = operands.inputs[i];
    const int argument = op.argument_at(i, operands.inputs.size());
    require(!input || op.accepts == nullptr || input.is_contiguous() || op.accepts(argument, input),
            "the kernel does not take the strides {} of input {}", input.strides, i);
  }
  std::vector<View> inferred(op.outputs.size());
  require(operands.outputs.size() == inferred.size(), "it has {} outputs, not {}",
          operands.outputs.size(), inferred.size());
  op.infer(operands.inputs, operands.attrs, inferred);
  for (size_t k = 0; k < inferred.size(); ++k) {
    const View& output = operands.outputs[k];
    require(output.present == inferred[k].present && (!output || output.shape == inferred[k].shape),
            "output {} is {}, but inference gives {}", k, output, inferred[k]);
  }
}

void verify(const Graph& graph) {
  std::vector<int32_t> versions(graph.buffers.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    try {
      verify_node(graph, graph.nodes[i], versions);
    } catch (Error& error) {
      error.prepend(
          fmt::format("the record is broken at node {}, {}: ", i, to_string(graph.nodes[i])));
      throw;
    }
  }
}

std::string to_string(const Node& node) {
  std::string text =
      fmt::format("{} = {}({}", to_string(node.outputs), node.op->name, to_string(node.inputs));
  for (const Attr& attr : node.attrs) {
    text += (text.back() == '(' ? "" : ", ") + wherry::to_string(attr);
  }
  return text + ")";
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (size_t i = 0; i < graph.buffers.size(); ++i) {
    const Buffer& buffer = graph.buffers[i];
    if (buffer.kind == BufferKind::Internal) continue;
    text += fmt::format("b{}: {} {}, {} bytes\n", i,
                        buffer.kind == BufferKind::External ? "external" : "escaping",
                        wherry::to_string(buffer.identity.role), buffer.bytes);
  }
  for (const Node& node : graph.nodes) {
    text += fmt::format("{}  # {}\n", to_string(node), wherry::to_string(node.origin.source));
  }
  return text;
}

}  // namespace wherry::graph
