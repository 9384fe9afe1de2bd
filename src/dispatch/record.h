// What the recorder writes down, and how that becomes a program for the planner.
#pragma once

#include <memory>
#include <vector>

#include "core/storage.h"
#include "graph/graph.h"
#include "runtime/runtime.h"

namespace wherry::dispatch {

// A storage that the record has met.
struct Slot {
  std::weak_ptr<Storage> storage;  // Weak, so that being alive at the end means escaping.
  std::shared_ptr<Storage> kept;   // Set if it had data when first met: the plan will need that.
  StorageState initial = StorageState::Pending;
  Layout whole;  // Covers the storage.
  Identity identity;
  uint64_t version = 0;  // The storage's, when first met.
  bool written = false;
  bool consumed = false;  // A gradient that an optimizer has used, to be released.
  bool returned = false;
};

// Values name slots in place of buffers, and have no versions yet.
struct Record {
  std::vector<Slot> slots;
  std::vector<graph::Node> nodes;

  graph::BufferId add_slot(const std::shared_ptr<Storage>& storage);
};

struct Program {
  graph::Graph graph;
  std::vector<runtime::Binding> bindings;
};

// Decides what escapes, numbers the versions, and cuts each outside buffer down to the part that
// is touched, so that a moving slice of one large tensor keeps its plan.
Program assemble(std::vector<Slot>& slots, std::vector<graph::Node> nodes);

// The part of the record that its last node depends on, changed so that it writes only that
// node's output: every other buffer that it would write is a private copy.
Record ancestors_of_last(Record record);

// A node that copies one value to another.
graph::Node copy_node(const graph::Value& from, const graph::Value& to, const Origin& origin);

}  // namespace wherry::dispatch
