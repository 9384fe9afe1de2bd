// Attention's two passes. Each takes its arrays from the scratch, and stops there if that counts.
#pragma once

#include "kernels/attention/problem.h"

namespace wherry::kernels::tiled {

void forward(const Context& ctx, const Problem& problem, Scratch& scratch, const View& out,
             const View& lse);

// For queries that are too few or too scattered to fill a tile. False if it leaves them to
// forward().
bool forward_by_ancestors(const Context& ctx, const Problem& problem, const View& out,
                          const View& lse);

struct Tensors {
  const View& grad;
  const View& result;
  const View& lse;
  const View& dq;
  const View& dk;
  const View& dv;
  const View& dmask;
};

void backward(const Context& ctx, const Problem& problem, Scratch& scratch, const Tensors& tensors);

}  // namespace wherry::kernels::tiled
