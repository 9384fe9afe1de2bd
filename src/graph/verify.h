// Checks and prints recorded programs.
#pragma once

#include <span>
#include <string>

#include "graph/graph.h"

namespace wherry::graph {

// Throws, with the node, unless the graph keeps the promises of graph.h.
void verify(const Graph& graph);

// Throws unless the kernel takes these inputs, and inference gives these outputs' shapes.
void verify_operands(const Schema& op, const Operands& operands);

std::string to_string(const Node& node);  // b3.1 float32[4] = neg(b0.0 ...)
std::string to_string(const Graph& graph);

}  // namespace wherry::graph
