// Gradients, for users of the C++ library.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "core/tensor.h"

namespace wherry::autograd {

// Per thread.
bool grad_enabled();
void set_grad_enabled(bool enabled);

class GradMode {
 public:
  explicit GradMode(bool enabled) : before_(grad_enabled()) { set_grad_enabled(enabled); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode() { set_grad_enabled(before_); }

 private:
  bool before_;
};

struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

bool requires_grad(const Tensor& tensor);
void set_requires_grad(const Tensor& leaf, bool required);
bool is_leaf(const Tensor& tensor);
// Makes the tensor a leaf that needs no gradient.
void detach_in_place(const Tensor& tensor);
Tensor grad_of(const Tensor& tensor);  // Absent if there is none.
void set_grad(const Tensor& tensor, Tensor grad);
// Keeps the gradient of a tensor that is not a leaf.
void retain_grad(const Tensor& tensor);
// Gives `tensor` the memory and layout of `source`, and leaves its history alone.
void set_data(const Tensor& tensor, const Tensor& source);

// Each returns a function that removes the hook.
// This one sees the tensor's gradient, and may return one to use in its place.
std::function<void()> add_hook(const Tensor& tensor, std::function<Tensor(const Tensor&)> hook);
// This one sees the leaf, once backward has updated its gradient.
std::function<void()> add_accumulate_hook(const Tensor& leaf,
                                          std::function<Tensor(const Tensor&)> hook);

struct Request {
  std::vector<Tensor> roots;
  std::vector<Tensor> gradients;  // One for each root; absent stands for 1.
  std::vector<Tensor> inputs;     // The tensors to differentiate by; none stands for all leaves.
  bool retain_graph = false;
  bool create_graph = false;
};

// Adds the gradients to those of the inputs.
void backward(Request request);
inline void backward(const Tensor& loss) { backward(Request{.roots = {loss}}); }
// Returns them instead: absent for an input that the roots do not depend on.
std::vector<Tensor> gradients(Request request);

}  // namespace wherry::autograd
