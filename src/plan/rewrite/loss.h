// A linear layer with a cross-entropy on top.
#pragma once

#include "plan/ir/builder.h"
#include "plan/rewrite/rewrite.h"

namespace wherry::plan {

// An op that reads the gradient of the logits.
struct LogitsReader {
  OpId op = kNone;
  Use addend;
  Use out;

  explicit operator bool() const { return op != kNone; }
};

struct Loss {
  OpId head = kNone;
  OpId entropy = kNone;
  OpId backward = kNone;  // kNone if there are no gradients.
  Product logits;
  // Casts and scalings between the head and the loss, in the order that they run.
  std::vector<OpId> forward_links, backward_links;
  LogitsReader input_gradient, weight_gradient, bias_gradient;
  bool classes_first = true;  // The weight's gradient is [classes, width].

  int64_t classes() const { return logits.out.layout->shape[1]; }
};

// The backward op of a cross-entropy, or kNone if there is none. Nothing if anything else needs
// its logits.
std::optional<OpId> backward_of(const Program& program, const Flow& flow, OpId entropy);

// Whether the op makes the zeros that a slice's gradient is copied into.
bool makes_zero_gradient(const Schema& op, const Attrs& attrs, const Origin& origin);
void widen_shifted_losses(Program& program, const Thresholds& thresholds);

// Nothing if the logits or their gradient have any other use.
std::optional<Loss> match_loss(const Program& program, const Flow& flow, OpId entropy);

}  // namespace wherry::plan
