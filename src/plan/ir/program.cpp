#include "plan/ir/program.h"

#include <queue>

#include "graph/verify.h"
#include "plan/ir/overlays.h"

namespace wherry::plan {

size_t LayoutHash::operator()(const Layout& layout) const {
  auto hash = static_cast<size_t>(layout.offset) * 31 + static_cast<size_t>(layout.dtype);
  for (const int64_t extent : layout.shape) hash = hash * 1000003 + static_cast<size_t>(extent);
  for (const int64_t stride : layout.strides) hash = hash * 1000003 + static_cast<size_t>(stride);
  return hash;
}

size_t Op::input_position(std::string_view name) const {
  const auto found = std::ranges::find(schema->tensors, name);
  require(found != schema->tensors.end(), "{} has no tensor called {}", schema->name, name);
  return static_cast<size_t>(found - schema->tensors.begin());
}

std::vector<View> views_of(const std::vector<Use>& uses) {
  std::vector<View> views;
  views.reserve(uses.size());
  for (const Use& use : uses) views.push_back({*use.layout});
  return views;
}

void link(const Program& program, Op& op) {
  op.reads.clear();
  for (const Use& input : op.inputs) op.reads.push_back(input.value);
  for (const Result& result : op.results) op.reads.push_back(result.prior);
  op.reads.push_back(op.gate.count);
  op.reads.insert(op.reads.end(), op.after.begin(), op.after.end());
  std::erase(op.reads, kNone);
  std::ranges::sort(op.reads);
  op.reads.erase(std::unique(op.reads.begin(), op.reads.end()), op.reads.end());
  op.overlays = possible_overlays(program, op);
}

void remove_dead_ops(Program& program) {
  std::vector<bool> read(program.values.size());
  std::vector<OpId> live;
  for (auto id = static_cast<OpId>(program.ops.size()); id-- > 0;) {
    const Op& op = program.ops[id];
    const bool wanted = std::ranges::any_of(op.results, [&](const Result& result) {
      return read[result.value] || program.values[result.value].written_back;
    });
    if (!wanted && !op.schema->can_fail && !op.schema->collective) continue;
    for (const ValueId value : op.reads) read[value] = true;
    live.push_back(id);
  }
  std::ranges::reverse(live);
  permute(program, live);
}

void number_versions(Program& program) {
  int64_t version = 0;
  for (const Op& op : program.ops) {
    for (const Result& result : op.results) program.values[result.value].version = ++version;
  }
}

Flow::Flow(const Program& program)
    : producer(program.values.size(), kNone),
      readers(program.values.size()),
      overwriter(program.values.size(), kNone) {
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    for (const ValueId value : program.ops[id].reads) readers[value].push_back(id);
    for (const Result& result : program.ops[id].results) producer[result.value] = id;
  }
  std::vector<ValueId> backed;
  for (ValueId id = 0; id < std::ssize(program.values); ++id) {
    const bool appears = producer[id] != kNone || !readers[id].empty();
    if (appears && program.values[id].backing != kNone) backed.push_back(id);
  }
  std::ranges::sort(backed, {}, [&](ValueId id) {
    return std::pair(program.values[id].backing, program.values[id].version);
  });
  for (size_t i = 1; i < backed.size(); ++i) {
    if (program.values[backed[i - 1]].backing == program.values[backed[i]].backing) {
      overwriter[backed[i - 1]] = producer[backed[i]];
    }
  }
}

Dependencies dependencies(const Program& program, const Flow& flow) {
  Dependencies before(program.ops.size());
  const auto precedes = [&](OpId first, OpId second) {
    if (first != kNone && second != kNone && first != second) before[second].push_back(first);
  };
  for (size_t value = 0; value < program.values.size(); ++value) {
    precedes(flow.producer[value], flow.overwriter[value]);
    for (const OpId reader : flow.readers[value]) {
      precedes(flow.producer[value], reader);
      precedes(reader, flow.overwriter[value]);
    }
  }
  OpId collective = kNone;
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    if (program.ops[id].schema->collective) precedes(std::exchange(collective, id), id);
  }
  return before;
}

void permute(Program& program, const std::vector<OpId>& order) {
  std::vector<Op> ops;
  ops.reserve(order.size());
  for (const OpId id : order) ops.push_back(std::move(program.ops[id]));
  program.ops = std::move(ops);
}

bool sort_topologically(Program& program) {
  const Dependencies before = dependencies(program, Flow(program));
  Dependencies after(before.size());
  std::vector<size_t> waiting(before.size());
  std::priority_queue<OpId, std::vector<OpId>, std::greater<>> ready;
  for (OpId id = 0; id < std::ssize(before); ++id) {
    for (const OpId earlier : before[id]) after[earlier].push_back(id);
    waiting[id] = before[id].size();
    if (waiting[id] == 0) ready.push(id);
  }
  std::vector<OpId> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const OpId later : after[order.back()]) {
      if (--waiting[later] == 0) ready.push(later);
    }
  }
  if (order.size() != before.size()) return false;
  permute(program, order);
  return true;
}

namespace {

void verify_op(const Program& program, const Op& op, std::vector<bool>& made) {
  for (const ValueId value : op.reads) {
    require(made[value] || program.values[value].is_initial(), "value {} is not made yet", value);
  }
  for (const Result& result : op.results) {
    require(!made[result.value], "value {} is made twice", result.value);
    require(result.prior == kNone ||
                program.values[result.prior].bytes == program.values[result.value].bytes,
            "value {} differs in size from its prior", result.value);
    made[result.value] = true;
  }
  for (const auto* uses : {&op.inputs, &op.outputs}) {
    for (const Use& use : *uses) {
      if (use.value == kNone || use.layout->numel() == 0) continue;
      const ByteRange extent = use.layout->extent();
      require(extent.begin >= 0 && extent.end <= program.values[use.value].bytes,
              "it reaches outside value {}", use.value);
    }
  }
  graph::verify_operands(*op.schema, {views_of(op.inputs), *op.attrs, views_of(op.outputs)});
}

}  // namespace

void verify(const Program& program, std::string_view pass) {
  const Dependencies before = dependencies(program, Flow(program));
  std::vector<bool> made(program.values.size());
  for (OpId id = 0; id < std::ssize(program.ops); ++id) {
    try {
      verify_op(program, program.ops[id], made);
      for (const OpId earlier : before[id]) require(earlier < id, "op {} must precede it", earlier);
    } catch (Error& error) {
      error.prepend(fmt::format("the program is broken after {}, at op {}, {}: ", pass, id,
                                program.ops[id].schema->name));
      throw;
    }
  }
  for (size_t value = 0; value < made.size(); ++value) {
    require(made[value] || !program.values[value].written_back,
            "the program is broken after {}: nothing makes value {}", pass, value);
  }
}

}  // namespace wherry::plan
