// What the generated functions are made of.
#pragma once

#include <array>

#include "autograd/apply.h"
#include "autograd/backward.h"
#include "schema/table.h"

namespace wherry::ops::detail {

void append(std::vector<Tensor>& inputs, Tensor& tensor);
void append(std::vector<Tensor>& inputs, std::vector<Tensor>& list);

// Moves the arguments, so that a tensor that only the call holds can be reused.
template <class... Arguments>
std::vector<Tensor> gather(Arguments&... arguments) {
  std::vector<Tensor> inputs;
  inputs.reserve(sizeof...(arguments));
  (append(inputs, arguments), ...);
  return inputs;
}

void call_into(std::span<Tensor> results, const Schema& op, Form form, std::vector<Tensor>&& inputs,
               std::initializer_list<Attr> attrs);

template <size_t kOutputs>
auto call(const Schema& op, Form form, std::vector<Tensor>&& inputs,
          std::initializer_list<Attr> attrs) {
  std::array<Tensor, kOutputs> results;
  call_into(results, op, form, std::move(inputs), attrs);
  if constexpr (kOutputs == 1) {
    return std::move(results[0]);
  } else {
    return results;
  }
}

}  // namespace wherry::ops::detail
