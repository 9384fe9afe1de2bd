// A linear layer with a cross-entropy on top, and how it is run in tiles.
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

  int64_t tile_rows = 0;
  int64_t tile_classes = 0;
  bool twice = false;        // Backward computes the logits again.
  bool scale_later = false;  // What flows into backward depends on the loss itself.

  int64_t rows() const { return logits.out.layout->shape[0]; }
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

struct TiledLoss {
  std::vector<Op> forward;  // Empty unless the logits are computed twice, or there is no backward.
  std::vector<Op> backward;
};
TiledLoss tile_loss(Program& program, const Loss& loss);

}  // namespace wherry::plan
