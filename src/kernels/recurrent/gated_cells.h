// The elementwise part of a step of an LSTM or a GRU, on some units of one sequence.
#pragma once

#include <cstdint>

namespace wherry::kernels {

// Each pointer is at the first unit. Those with several gates have one every `width` floats.
struct CellStep {
  int64_t count;
  int64_t width;
  const float* bias;  // May be null.
  const float* gates;
  // They come holding the gates plus the product. A GRU's third product comes in `memory` instead.
  float* activations;
  float* memory;  // An LSTM's cell before the step, or a GRU's third product with its bias.
  const float* before;
  float* out;
  float* hidden;
  float* cell;
};

struct CellGradient {
  int64_t count;
  int64_t width;
  const float* grad;
  const float* activations;
  const float* memory;
  const float* before;
  float* dgates;
  float* dproduct;
  // They come as the gradients of the state after the step, and leave as those of the state
  // before it, but for the part that passes through the product.
  float* dhidden;
  float* dcell;
};

struct CellLoops {
  void (*forward)(const CellStep& step);
  void (*backward)(const CellGradient& step);
};

// This CPU's.
CellLoops cell_loops(bool is_lstm);

}  // namespace wherry::kernels
