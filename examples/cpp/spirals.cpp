// Trains a small net to tell three interleaved spirals apart. docs/building.md shows how to build
// it.
#include <api/composite.h>
#include <api/values.h>
#include <autograd/autograd.h>

#include <cmath>
#include <cstdio>
#include <numbers>
#include <vector>

namespace {

namespace autograd = wherry::autograd;
namespace ops = wherry::ops;
using wherry::DType;
using wherry::Tensor;

constexpr int64_t kClasses = 3;
constexpr int64_t kHidden = 64;

struct Batch {
  Tensor points;
  Tensor labels;
};

Batch draw_spirals(int64_t count) {
  const Tensor labels = ops::randint(ops::zeros({count, 1}, DType::Int64), 0, kClasses);
  const Tensor radius = ops::uniform(ops::zeros({count, 1}), 0.1, 1);
  const Tensor noise = ops::normal(radius, 0, 0.2);
  const Tensor angle = labels * (2 * std::numbers::pi / kClasses) + 5 * radius + noise;
  return {radius * ops::cat({ops::cos(angle), ops::sin(angle)}, 1), ops::reshape(labels, {count})};
}

// A tensor to learn, with its momentum.
class Parameter {
 public:
  Parameter(const wherry::Dims& shape, double bound)
      : value(ops::uniform(ops::zeros(shape), -bound, bound)), velocity_(ops::zeros(shape)) {
    autograd::set_requires_grad(value, true);
  }

  void step(double rate) {
    const autograd::NoGrad no_grad;
    ops::add_(ops::mul_(velocity_, 0.9), autograd::grad_of(value));
    ops::sub_(value, velocity_, rate);
    autograd::set_grad(value, Tensor());
  }

  Tensor value;

 private:
  Tensor velocity_;
};

struct Linear {
  Parameter weight;
  Parameter bias;

  Linear(int64_t inputs, int64_t outputs)
      : weight({outputs, inputs}, std::sqrt(3.0 / inputs)), bias({outputs}, 0.5) {}
};

Tensor logits_of(const std::vector<Linear>& net, Tensor x) {
  for (const Linear& layer : net) {
    x = ops::linear(x, layer.weight.value, layer.bias.value);
    if (&layer != &net.back()) x = ops::relu(x);
  }
  return x;
}

Tensor mean_loss(const Tensor& logits, const Tensor& labels) {
  return ops::cross_entropy(logits, labels, /*weight=*/{}, /*reduction=*/1, /*ignore_index=*/-100,
                            /*label_smoothing=*/0)[0];
}

}  // namespace

int main() {
  wherry::manual_seed(0);
  std::vector<Linear> net{{2, kHidden}, {kHidden, kHidden}, {kHidden, kClasses}};

  for (int step = 0; step <= 600; ++step) {
    const Batch batch = draw_spirals(128);
    const Tensor loss = mean_loss(logits_of(net, batch.points), batch.labels);
    autograd::backward(loss);
    for (Linear& layer : net) {
      layer.weight.step(0.05);
      layer.bias.step(0.05);
    }
    if (step % 100 == 0) std::printf("step %3d  loss %.4f\n", step, wherry::item(loss));
  }

  const autograd::NoGrad no_grad;
  const Batch unseen = draw_spirals(2000);
  const Tensor right = ops::eq(ops::argmax(logits_of(net, unseen.points), 1), unseen.labels);
  std::printf("accuracy %.3f\n", wherry::item(ops::mean(ops::to(right, DType::Float32), {0})));
}
