#include "api/call.h"

namespace wherry::ops::detail {

void append(std::vector<Tensor>& inputs, Tensor& tensor) { inputs.push_back(std::move(tensor)); }

void append(std::vector<Tensor>& inputs, std::vector<Tensor>& list) {
  for (Tensor& tensor : list) append(inputs, tensor);
}

void call_into(std::span<Tensor> results, const Schema& op, Form form, std::vector<Tensor>&& inputs,
               std::initializer_list<Attr> attrs) {
  std::vector<Tensor> outputs =
      autograd::apply({.op = &op, .form = form, .inputs = std::move(inputs), .attrs = attrs});
  std::move(outputs.begin(), outputs.end(), results.begin());
}

}  // namespace wherry::ops::detail
