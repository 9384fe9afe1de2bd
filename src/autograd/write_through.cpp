#include "autograd/write_through.h"

#include "api/composite.h"
#include "api/grads/view.h"
#include "autograd/autograd.h"
#include "autograd/state.h"

namespace wherry::autograd {
namespace {

constexpr size_t kRest = 0;
constexpr size_t kWritten = 1;

class WriteThrough : public Node {
 public:
  WriteThrough(const Tensor& base, const Layout& view, Edge write)
      : Node(intern("CopySlices"), {edge_of(base), std::move(write)}), view_(view) {
    outputs = {base.layout()};
    view_.offset = view.numel() == 0 ? 0 : view.offset - base.layout().offset;
  }

  void apply(Flow& flow) override {
    Tensor whole = laid_out_as_base(flow.take_grad(0));
    {
      const Tensor part = ops::as_strided(whole, view_.shape, view_.strides, view_.offset);
      if (flow.wants(kWritten)) {
        // An element that was written several times shares its gradient among the writes.
        flow.give(kWritten, view_.may_repeat_elements()
                                ? ops::as_strided_gradient(whole, view_, whole.layout())
                                : ops::clone(part));
      }
      if (flow.wants(kRest)) ops::copy_(part, 0);
    }
    flow.give(kRest, std::move(whole));
  }

 private:
  // Only under the base's strides does the view's layout select the same elements.
  Tensor laid_out_as_base(Tensor gradient) const {
    const Layout wanted = strided_layout(outputs[0].shape, outputs[0].strides, outputs[0].dtype);
    if (gradient.is_sole_owner() && same_elements(gradient.layout(), wanted) && !grad_enabled()) {
      return gradient;
    }
    return ops::copy_(constant_tensor(wanted), std::move(gradient));
  }

  Layout view_;
};

}  // namespace

std::shared_ptr<Node> write_through(const Tensor& base, const Layout& view, Edge write) {
  return std::make_shared<WriteThrough>(base, view, std::move(write));
}

}  // namespace wherry::autograd
