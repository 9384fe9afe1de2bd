// The one call form of every op.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "schema/schema.h"

namespace wherry {

enum class Form : uint8_t { Pure, InPlace };

struct Call {
  const Schema* op = nullptr;
  Form form = Form::Pure;
  std::vector<Tensor> inputs;  // As in Operands: a list spliced in, absent tensors kept.
  Attrs attrs;
  bool is_part = false;  // A write that the dispatcher makes for another call, and counts with it.

  int argument_at(size_t position) const { return op->argument_at(position, inputs.size()); }
  // Whether the kernel reads this input's data.
  bool reads(size_t position) const {
    return inputs[position] && !has(op->unread, argument_at(position));
  }
  // The input that an in-place call writes this output to.
  size_t target_of(size_t output) const {
    return op->position_of(op->inplace[output], inputs.size());
  }
};

}  // namespace wherry
