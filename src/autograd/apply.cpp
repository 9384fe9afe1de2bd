#include "autograd/apply.h"

#include "autograd/autograd.h"
#include "autograd/op_node.h"
#include "autograd/origin_scope.h"
#include "autograd/state.h"
#include "dispatch/dispatch.h"
#include "dispatch/inference.h"

namespace wherry::autograd {
namespace {

bool goes_on_tape(const Call& call) {
  if (!grad_enabled()) return false;
  if (call.form == Form::InPlace) {
    // Even an op with no gradient ends the history of a tensor that it overwrites.
    const Tensor& target = call.inputs[call.target_of(0)];
    if (requires_grad(target) || (target && requires_grad(base_of(target)))) return true;
  }
  return !call.op->gradients.empty() &&
         std::any_of(call.inputs.begin(), call.inputs.end(), requires_grad);
}

std::vector<Tensor> run_on_tape(Call& call) {
  const bool in_place = call.form == Form::InPlace;
  for (size_t i = 0; in_place && i < call.op->inplace.size(); ++i) {
    const Tensor& target = call.inputs[call.target_of(i)];
    if (target) check_writable(target, dispatch::display_name(call));
  }
  const auto node = std::make_shared<OpNode>(call);
  const bool is_forward = node->origin().phase == Phase::Forward;
  const OriginScope scope(is_forward ? node->origin() : thread_origin());
  node->save_inputs(call);
  std::vector<Tensor> results = dispatch::run(call);
  if (!in_place && call.op->backward == nullptr) {
    // Backward must fail through any output: taking one for a constant would be silently wrong.
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] && is_floating(results[i].dtype())) set_history(results[i], {node, i});
    }
    node->finish(call, results);
    return results;
  }
  if (!results[0] || !is_floating(results[0].dtype())) return results;
  if (in_place) {
    note_write(results[0], {node, 0});
  } else {
    set_history(results[0], {node, 0});
  }
  node->finish(call, results);
  return results;
}

}  // namespace

std::vector<Tensor> apply(Call call) {
  std::vector<Tensor> results = goes_on_tape(call) ? run_on_tape(call) : dispatch::run(call);
  if (call.op->view && !call.op->gradients.empty() && (grad_enabled() || !in_backward())) {
    note_view(results[0], call.inputs[0]);
  }
  return results;
}

}  // namespace wherry::autograd
