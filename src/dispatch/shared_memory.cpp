#include "dispatch/shared_memory.h"

#include <cstring>

#include "core/system/process.h"
#include "core/tensor.h"

namespace wherry::dispatch {
namespace {

using graph::BufferId;
using graph::kNoBuffer;
using graph::Value;

// A copy of a whole data set would break the budget, so past this size a refill is an error.
constexpr int64_t kLargestCopy = 64 << 20;

bool is_shared(const Record& record, const Value& value) {
  if (value.buffer == kNoBuffer) return false;
  const auto& storage = record.slots[value.buffer].kept;
  return storage && storage->is_shared();
}

std::byte* address_of(Storage& storage) { return Pin(storage, {}, Access::Read).data(); }

size_t digest_of(Storage& storage, ByteRange range) {
  const auto* bytes = reinterpret_cast<const char*>(address_of(storage));
  return std::hash<std::string_view>{}({bytes + range.begin, static_cast<size_t>(range.size())});
}

struct Placed {
  BufferId slot;
  std::byte* begin;
  std::byte* end;
};

// Replaces the slots by one that spans them all.
void join(Record& record, std::span<const Placed> group, std::byte* end) {
  std::byte* begin = group.front().begin;
  auto owners = std::make_shared<std::vector<std::shared_ptr<Storage>>>();
  for (const Placed& placed : group) owners->push_back(record.slots[placed.slot].kept);
  const Layout bytes = contiguous_layout({end - begin}, DType::UInt8);
  const BufferId joined = record.add_slot(std::make_shared<Storage>(bytes, begin, owners, true));
  for (graph::Node& node : record.nodes) {
    for (auto* values : {&node.inputs, &node.outputs}) {
      for (Value& value : *values) {
        const auto placed = std::find_if(group.begin(), group.end(),
                                         [&](const Placed& p) { return p.slot == value.buffer; });
        if (placed == group.end()) continue;
        const int64_t shift = placed->begin - begin;
        require(shift % itemsize(value.layout.dtype) == 0,
                "to_static: two NumPy arrays overlap by part of an element, and one is written");
        value.buffer = joined;
        value.layout.offset += shift / itemsize(value.layout.dtype);
      }
    }
  }
}

void join_overlapping(Record& record) {
  std::vector<Placed> shared;
  for (size_t id = 0; id < record.slots.size(); ++id) {
    const auto& storage = record.slots[id].kept;
    if (!storage || !storage->is_shared()) continue;
    std::byte* begin = address_of(*storage);
    shared.push_back({static_cast<BufferId>(id), begin, begin + storage->bytes()});
  }
  std::sort(shared.begin(), shared.end(),
            [](const Placed& a, const Placed& b) { return a.begin < b.begin; });
  for (size_t first = 0, last = 0; first < shared.size(); first = last) {
    std::byte* end = shared[first].end;
    bool written = false;
    for (last = first; last < shared.size() && (last == first || shared[last].begin < end);
         ++last) {
      end = std::max(end, shared[last].end);
      written = written || record.slots[shared[last].slot].written;
    }
    if (last - first > 1 && written) join(record, {&shared[first], last - first}, end);
  }
}

}  // namespace

SharedMemoryWatch::Snapshot& SharedMemoryWatch::snapshot(const Record& record, const Value& value) {
  Storage& storage = *record.slots[value.buffer].kept;
  const ByteRange range = value.layout.extent();
  const size_t digest = digest_of(storage, range);
  for (auto known = snapshots_.rbegin(); known != snapshots_.rend(); ++known) {
    if (known->slot == value.buffer && known->digest == digest &&
        known->range.begin == range.begin && known->range.end == range.end) {
      return *known;
    }
  }
  std::shared_ptr<Storage> copy;
  if (range.size() <= kLargestCopy) {
    const std::byte* bytes = address_of(storage) + range.begin;
    copy = tensor_from_bytes({range.size()}, DType::UInt8, bytes).storage();
  }
  return snapshots_.emplace_back(Snapshot{value.buffer, range, digest, std::move(copy), {}});
}

void SharedMemoryWatch::watch_last_node(const Record& record) {
  const graph::Node& node = record.nodes.back();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!is_shared(record, node.inputs[i])) continue;
    snapshot(record, node.inputs[i]).reads.push_back({record.nodes.size() - 1, i});
  }
  for (const Value& output : node.outputs) {
    if (is_shared(record, output)) snapshot(record, output).written = true;
  }
}

void SharedMemoryWatch::resolve(Record& record) const {
  for (const Snapshot& old : snapshots_) {
    if (digest_of(*record.slots[old.slot].kept, old.range) == old.digest) continue;
    require(!old.written,
            "to_static: a NumPy array changed after a recorded op wrote to its tensor, and the two "
            "writes cannot be put in order. Copy the array with wherry.tensor(array)");
    require(old.copy != nullptr,
            "to_static: a NumPy array changed after a recorded op read more than {} of it. Copy "
            "it with wherry.tensor(array), or refill it between calls",
            format_size(kLargestCopy));
    const BufferId copy = record.add_slot(old.copy);
    for (const auto [node, input] : old.reads) {
      Value& value = record.nodes[node].inputs[input];
      value.buffer = copy;
      value.layout.offset = 0;
    }
  }
  if (!snapshots_.empty()) join_overlapping(record);
}

}  // namespace wherry::dispatch
