#include "core/allocator.h"
#include "tensors.h"

namespace wherry::testing {
namespace {

using autograd::backward;
using autograd::grad_of;

TEST_CASE("autograd: gradients add up over uses and over calls") {
  const Tensor x = leaf(counting({3}));
  for (int call = 0; call < 2; ++call) backward(total(x * x + x));
  CHECK(to_values(grad_of(x)) == Values{2, 6, 10});
}

TEST_CASE("autograd: a write through a view becomes part of the base's history") {
  const Tensor x = leaf(counting({2, 2}));
  const Tensor y = x + 1;
  ops::mul_(ops::select(y, 1, 0), 5);
  backward(total(y));
  CHECK(to_values(grad_of(x)) == Values{5, 1, 5, 1});
}

TEST_CASE("autograd: overwriting what backward needs throws") {
  const Tensor y = ops::exp(leaf(counting({3})));
  ops::add_(y, 1);
  CHECK_THROWS_AS(backward(total(y)), Error);
}

TEST_CASE("autograd: a hook sees the gradient until it is removed") {
  const Tensor x = leaf(counting({1}));
  const auto remove = autograd::add_hook(x, [](const Tensor& grad) { return grad * 10; });
  backward(total(x * 2));
  remove();
  backward(total(x * 2));
  CHECK(item(grad_of(x)) == 22);
}

TEST_CASE("autograd: a long graph is freed, used or not") {
  const int64_t before = memory::allocated();
  for (const bool used : {false, true}) {
    const Tensor x = leaf(counting({1}));
    Tensor y = x;
    for (int i = 0; i < 20000; ++i) y = ops::relu(y + 1);
    if (!used) continue;
    backward(y);
    CHECK(item(grad_of(x)) == 1);
  }
  CHECK(memory::allocated() == before);
}

}  // namespace
}  // namespace wherry::testing
