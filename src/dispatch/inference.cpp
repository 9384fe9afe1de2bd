#include "dispatch/inference.h"

#include "core/overlap.h"
#include "core/storage.h"

namespace wherry::dispatch {
namespace {

void wrap_dims(Call& call) {
  const int64_t ndim = call.inputs.empty() ? 0 : call.inputs[0].ndim();
  auto attr = call.attrs.begin();
  for (const Argument& argument : call.op->arguments) {
    if (argument.is_tensor()) continue;
    if (argument.type == ArgType::Dim) *attr = wrap_dim(std::get<int64_t>(*attr), ndim);
    if (argument.type == ArgType::DimList) {
      Dims wrapped;
      for (const int64_t dim : std::get<Dims>(*attr)) {
        require(!wrapped.contains(wrap_dim(dim, ndim)), "dimension {} appears twice in {}", dim,
                std::get<Dims>(*attr));
        wrapped.push_back(wrap_dim(dim, ndim));
      }
      *attr = wrapped;
    }
    ++attr;
  }
}

void check_present(const Call& call, size_t position) {
  if (call.inputs[position]) return;
  const std::string_view name = call.op->tensors[call.argument_at(position)];
  for (const Argument& argument : call.op->arguments) {
    if (argument.name == name && argument.type != ArgType::OptionalTensor) {
      fail(ErrorKind::Type, "{} must be a tensor, and none was given", name);
    }
  }
}

// Two indices of one element differ first in some dimension, and can be shifted so that the
// smaller is zero there.
bool repeats_elements(const Layout& layout) {
  if (!layout.may_repeat_elements()) return false;
  Layout first = layout;
  for (int64_t dim = 0; dim < layout.ndim(); ++dim) {
    Layout later = first;
    later.shape[dim] -= 1;
    later.offset += layout.strides[dim];
    first.shape[dim] = 1;
    if (later.numel() > 0 && share_bytes(first, later)) return true;
  }
  return false;
}

// Where a target's elements overlap, any other write would leave one of several results.
bool fills_with_one_value(const Call& call) {
  return call.is_part || (call.op->name == "copy" && call.inputs[1].numel() == 1);
}

void check_target(const Call& call, const Tensor& target, const Layout& result) {
  if (!result) return;
  const Layout& layout = target.layout();
  require(layout && !layout.is_number, "the tensor to write to is missing");
  require(layout.shape == result.shape, "the result has shape {} and cannot be written to {}",
          result.shape, layout.shape);
  require(can_cast(result.dtype, layout.dtype), "the result is {} and cannot be written to {}",
          result.dtype, layout.dtype);
  require(target.storage()->is_writable(), "the tensor's memory is read-only; clone() it first");
  require(!repeats_elements(layout) || fills_with_one_value(call),
          "more than one element of the tensor to write to lies at the same place in memory "
          "(shape {}, strides {}); clone() it first",
          layout.shape, layout.strides);
}

}  // namespace

std::string display_name(const Call& call) {
  return std::string(call.op->name) + (call.form == Form::InPlace ? "_" : "");
}

Inference infer(Call& call) {
  try {
    Inference result;
    result.inputs.reserve(call.inputs.size());
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      check_present(call, i);
      result.inputs.push_back({call.inputs[i].layout()});
    }
    wrap_dims(call);
    result.outputs.resize(call.op->outputs.size());
    result.dtype = call.op->infer(result.inputs, call.attrs, result.outputs);
    if (call.form == Form::InPlace) {
      for (size_t i = 0; i < result.outputs.size(); ++i) {
        check_target(call, call.inputs[call.target_of(i)], result.outputs[i]);
      }
    }
    return result;
  } catch (Error& error) {
    error.prepend(display_name(call) + ": ");
    throw;
  }
}

}  // namespace wherry::dispatch
