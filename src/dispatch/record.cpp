#include "dispatch/record.h"

#include <limits>

namespace wherry::dispatch {
namespace {

using graph::BufferId;
using graph::BufferKind;
using graph::kNoBuffer;
using graph::Node;
using graph::Value;

// The bytes of a slot that the nodes touch.
struct Touched {
  ByteRange range{std::numeric_limits<int64_t>::max(), 0};
  int64_t unit = 1;  // The widest element.

  void add(const Layout& layout) {
    const ByteRange extent = layout.extent();
    range = {std::min(range.begin, extent.begin), std::max(range.end, extent.end)};
    unit = std::max(unit, itemsize(layout.dtype));
  }
  ByteRange aligned() const { return {range.begin / unit * unit, range.end}; }
};

template <class Nodes, class Visit>
void for_each_value(Nodes& nodes, Visit visit) {
  for (auto& node : nodes) {
    for (auto* values : {&node.inputs, &node.outputs}) {
      for (auto& value : *values) {
        if (value.buffer != kNoBuffer) visit(value);
      }
    }
  }
}

bool fills(const Layout& layout, const Slot& slot) {
  return layout.nbytes() == slot.whole.nbytes() && layout.is_dense();
}

Name holder_of(const Slot& slot) {
  if (slot.returned) return intern("returned");
  switch (slot.identity.role) {
    case Role::Gradient:
      return intern("a tensor's .grad");
    case Role::Saved:
      return intern(fmt::format("saved for the backward of {}, or held by Python",
                                to_string(slot.identity.saved_for)));
    default:
      return intern("held by Python");
  }
}

class Assembler {
 public:
  Assembler(std::vector<Slot>& slots, const std::vector<Node>& nodes)
      : slots_(slots), touched_(slots.size()), buffer_of_(slots.size(), kNoBuffer) {
    for_each_value(nodes, [&](const Value& value) { touched_[value.buffer].add(value.layout); });
  }

  void add(Node node) {
    for (Value& input : node.inputs) translate(input, /*overwrites=*/false, node.origin);
    for (Value& output : node.outputs) translate(output, /*overwrites=*/true, node.origin);
    for (Value& output : node.outputs) {
      if (output.buffer != kNoBuffer) output.version = ++versions_[output.buffer];
    }
    program_.graph.nodes.push_back(std::move(node));
  }

  Program take() { return std::move(program_); }

 private:
  void translate(Value& value, bool overwrites, const Origin& origin) {
    if (value.buffer == kNoBuffer) return;
    const Slot& slot = slots_[value.buffer];
    BufferId& buffer = buffer_of_[value.buffer];
    if (buffer == kNoBuffer) {
      buffer = add_buffer(slot, touched_[value.buffer].aligned());
      const bool is_new = program_.graph.buffers[buffer].kind != BufferKind::External;
      if (is_new && !(overwrites && fills(value.layout, slot))) add_zeros(buffer, slot, origin);
    }
    value.buffer = buffer;
    value.version = versions_[buffer];
    value.layout.offset -= program_.bindings[buffer].offset / itemsize(value.layout.dtype);
  }

  BufferId add_buffer(const Slot& slot, ByteRange touched) {
    // Checked before lock() adds a reference.
    const bool dies = slot.consumed || slot.storage.use_count() <= (slot.kept ? 1 : 0);
    graph::Buffer buffer{.bytes = slot.whole.nbytes(), .identity = slot.identity};
    runtime::Binding binding;
    if (slot.kept || (!dies && slot.initial == StorageState::Constant)) {
      binding = {slot.storage.lock(), touched.begin};
      buffer.kind = BufferKind::External;
      buffer.bytes = touched.size();
      buffer.on_disk = binding.storage->state() == StorageState::OnDisk;
      buffer.shared = binding.storage->is_shared();
      buffer.released = dies && !buffer.shared;
    } else if (!dies) {
      binding.storage = slot.storage.lock();
      buffer.kind = BufferKind::Escaping;
      buffer.holder = holder_of(slot);
    }
    program_.graph.buffers.push_back(buffer);
    program_.bindings.push_back(std::move(binding));
    versions_.push_back(0);
    return static_cast<BufferId>(versions_.size() - 1);
  }

  void add_zeros(BufferId buffer, const Slot& slot, const Origin& origin) {
    static const Schema& full = schema_named("full");
    program_.graph.nodes.push_back({.op = &full,
                                    .attrs = {slot.whole.shape, Scalar(0), slot.whole.dtype},
                                    .outputs = {{buffer, ++versions_[buffer], slot.whole}},
                                    .dtype = slot.whole.dtype,
                                    .origin = origin});
  }

  std::vector<Slot>& slots_;
  std::vector<Touched> touched_;
  std::vector<BufferId> buffer_of_;
  std::vector<int32_t> versions_;
  Program program_;
};

// Which nodes the last one depends on. Buffers are tracked whole: that may keep a write to a part
// that is never read, but never drops one that is.
std::vector<Node> needed_nodes(Record& record) {
  std::vector<bool> needed(record.slots.size());
  needed[record.nodes.back().outputs[0].buffer] = true;
  std::vector<Node> kept;
  for (auto node = record.nodes.rbegin(); node != record.nodes.rend(); ++node) {
    const auto is_needed = [&](const Value& v) {
      return v.buffer != kNoBuffer && needed[v.buffer];
    };
    if (std::none_of(node->outputs.begin(), node->outputs.end(), is_needed)) continue;
    for (const Value& output : node->outputs) {
      if (is_needed(output) && fills(output.layout, record.slots[output.buffer])) {
        needed[output.buffer] = false;
      }
    }
    for (const Value& input : node->inputs) {
      if (input.buffer != kNoBuffer) needed[input.buffer] = true;
    }
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  return kept;
}

}  // namespace

BufferId Record::add_slot(const std::shared_ptr<Storage>& storage) {
  const StorageState state = storage->state();
  Layout whole = contiguous_layout(storage->shape(), storage->dtype());
  if (whole.nbytes() != storage->bytes()) {
    whole = contiguous_layout({storage->bytes() / itemsize(whole.dtype)}, whole.dtype);
  }
  const bool has_data = state == StorageState::Resident || state == StorageState::OnDisk;
  slots.push_back({.storage = storage,
                   .kept = has_data ? storage : nullptr,
                   .initial = state,
                   .whole = whole,
                   .identity = storage->identity(),
                   .version = storage->version()});
  return static_cast<BufferId>(slots.size() - 1);
}

Node copy_node(const Value& from, const Value& to, const Origin& origin) {
  static const Schema& copy = schema_named("copy");
  return {.op = &copy,
          .inputs = {{kNoBuffer, 0, to.layout}, from},
          .outputs = {to},
          .dtype = to.layout.dtype,
          .origin = origin};
}

Program assemble(std::vector<Slot>& slots, std::vector<Node> nodes) {
  Assembler assembler(slots, nodes);
  for (Node& node : nodes) assembler.add(std::move(node));
  return assembler.take();
}

Record ancestors_of_last(Record record) {
  std::vector<Node> nodes = needed_nodes(record);
  const BufferId result = nodes.back().outputs[0].buffer;
  const auto count = static_cast<BufferId>(record.slots.size());
  for (BufferId id = 0; id < count; ++id) {
    Slot& slot = record.slots[id];
    slot.consumed = false;
    if (!slot.kept && id != result) slot.storage.reset();
  }
  record.nodes.clear();
  std::vector<BufferId> copy_of(count, kNoBuffer);
  const auto redirect = [&](Value& value) {
    if (value.buffer != kNoBuffer && copy_of[value.buffer] != kNoBuffer) {
      value.buffer = copy_of[value.buffer];
    }
  };
  for (Node& node : nodes) {
    for (const Value& output : node.outputs) {
      const BufferId id = output.buffer;
      if (id == kNoBuffer || !record.slots[id].kept || copy_of[id] != kNoBuffer) continue;
      const Layout whole = record.slots[id].whole;
      copy_of[id] = static_cast<BufferId>(record.slots.size());
      record.slots.push_back({.whole = whole, .identity = record.slots[id].identity});
      record.nodes.push_back(copy_node({id, 0, whole}, {copy_of[id], 0, whole}, node.origin));
    }
    std::for_each(node.inputs.begin(), node.inputs.end(), redirect);
    std::for_each(node.outputs.begin(), node.outputs.end(), redirect);
    record.nodes.push_back(std::move(node));
  }
  return record;
}

}  // namespace wherry::dispatch
