#include "kernels/recurrent/gated_cells.h"

#include "kernels/support/isa.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/recurrent/gated_cells.cpp"
#include <hwy/foreach_target.h>

#include "kernels/support/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace wherry::kernels::HWY_NAMESPACE {
namespace {

// A vector of units.
struct Units {
  HWY_INLINE Floats get(const float* from, int64_t gate = 0) const {
    return load(from + gate * width + first, left);
  }
  HWY_INLINE void put(Floats v, float* to, int64_t gate = 0) const {
    store(v, to + gate * width + first, left);
  }
  HWY_INLINE Floats biased(Floats v, const float* bias, int64_t gate) const {
    return bias == nullptr ? v : hn::Add(v, get(bias, gate));
  }

  int64_t first;
  int64_t left;
  int64_t width;
};

// Each takes the function's value.
HWY_INLINE Floats sigmoid_slope(Floats y) { return hn::NegMulAdd(y, y, y); }
HWY_INLINE Floats tanh_slope(Floats y) { return hn::NegMulAdd(y, y, splat(1)); }
HWY_INLINE Floats product(Floats a, Floats b, Floats c) { return hn::Mul(hn::Mul(a, b), c); }

HWY_INLINE Floats summed(const Units& at, const CellStep& step, int64_t gate) {
  return at.biased(at.get(step.activations, gate), step.bias, gate);
}

void lstm_forward(const CellStep& step) {
  for (int64_t i = 0; i < step.count; i += kLanes) {
    const Units at{i, step.count - i, step.width};
    const Floats admit = vsigmoid(summed(at, step, 0));
    const Floats keep = vsigmoid(summed(at, step, 1));
    const Floats fresh = vtanh(summed(at, step, 2));
    const Floats show = vsigmoid(summed(at, step, 3));
    at.put(admit, step.activations, 0);
    at.put(keep, step.activations, 1);
    at.put(fresh, step.activations, 2);
    at.put(show, step.activations, 3);
    const Floats cell = hn::MulAdd(keep, at.get(step.memory), hn::Mul(admit, fresh));
    const Floats hidden = hn::Mul(show, vtanh(cell));
    at.put(cell, step.cell);
    at.put(hidden, step.hidden);
    at.put(hidden, step.out);
  }
}

void lstm_backward(const CellGradient& step) {
  for (int64_t i = 0; i < step.count; i += kLanes) {
    const Units at{i, step.count - i, step.width};
    const Floats admit = at.get(step.activations, 0);
    const Floats keep = at.get(step.activations, 1);
    const Floats fresh = at.get(step.activations, 2);
    const Floats show = at.get(step.activations, 3);
    const Floats old = at.get(step.memory);
    const Floats shown = vtanh(hn::MulAdd(keep, old, hn::Mul(admit, fresh)));
    const Floats dhidden = hn::Add(at.get(step.dhidden), at.get(step.grad));
    const Floats dcell = hn::Add(at.get(step.dcell), product(dhidden, show, tanh_slope(shown)));
    at.put(product(dcell, fresh, sigmoid_slope(admit)), step.dgates, 0);
    at.put(product(dcell, old, sigmoid_slope(keep)), step.dgates, 1);
    at.put(product(dcell, admit, tanh_slope(fresh)), step.dgates, 2);
    at.put(product(dhidden, shown, sigmoid_slope(show)), step.dgates, 3);
    at.put(hn::Mul(dcell, keep), step.dcell);
    at.put(splat(0), step.dhidden);
  }
}

void gru_forward(const CellStep& step) {
  for (int64_t i = 0; i < step.count; i += kLanes) {
    const Units at{i, step.count - i, step.width};
    const Floats reset = vsigmoid(summed(at, step, 0));
    const Floats keep = vsigmoid(summed(at, step, 1));
    const Floats own = at.biased(at.get(step.memory), step.bias, 2);
    const Floats fresh = vtanh(hn::MulAdd(reset, own, at.get(step.gates, 2)));
    at.put(reset, step.activations, 0);
    at.put(keep, step.activations, 1);
    at.put(fresh, step.activations, 2);
    at.put(own, step.memory);
    const Floats hidden = hn::MulAdd(keep, hn::Sub(at.get(step.before), fresh), fresh);
    at.put(hidden, step.hidden);
    at.put(hidden, step.out);
  }
}

void gru_backward(const CellGradient& step) {
  for (int64_t i = 0; i < step.count; i += kLanes) {
    const Units at{i, step.count - i, step.width};
    const Floats reset = at.get(step.activations, 0);
    const Floats keep = at.get(step.activations, 1);
    const Floats fresh = at.get(step.activations, 2);
    const Floats dhidden = hn::Add(at.get(step.dhidden), at.get(step.grad));
    const Floats dfresh = product(dhidden, hn::Sub(splat(1), keep), tanh_slope(fresh));
    const Floats dreset = product(dfresh, at.get(step.memory), sigmoid_slope(reset));
    const Floats dkeep = product(dhidden, hn::Sub(at.get(step.before), fresh), sigmoid_slope(keep));
    for (float* gradients : {step.dgates, step.dproduct}) {
      at.put(dreset, gradients, 0);
      at.put(dkeep, gradients, 1);
    }
    at.put(dfresh, step.dgates, 2);
    at.put(hn::Mul(dfresh, reset), step.dproduct, 2);
    at.put(hn::Mul(dhidden, keep), step.dhidden);
  }
}

}  // namespace
}  // namespace wherry::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wherry::kernels {

CellLoops cell_loops(bool is_lstm) {
  if (is_lstm) return {WHERRY_SIMD(lstm_forward), WHERRY_SIMD(lstm_backward)};
  return {WHERRY_SIMD(gru_forward), WHERRY_SIMD(gru_backward)};
}

}  // namespace wherry::kernels
#endif
