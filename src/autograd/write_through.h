#pragma once

#include "autograd/node.h"

namespace wherry::autograd {

// The history of `base` after `write` has replaced the part of it that `view` covers.
std::shared_ptr<Node> write_through(const Tensor& base, const Layout& view, Edge write);

}  // namespace wherry::autograd
