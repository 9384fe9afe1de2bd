// The loop that all elementwise kernels share. It deals with strides, broadcasting, dtypes and
// threads, and hands dense blocks of one type to a small function of the op's own.
#pragma once

#include <initializer_list>

#include "core/kernel_context.h"

namespace wherry::kernels {

inline constexpr int kMaxOperands = 6;

// Computes `count` elements. The blocks are the outputs' and then the inputs'. An output's block
// may be an input's too.
using Row = void (*)(void* const* blocks, int64_t count);

struct Loop {
  Row row = nullptr;
  DType input = DType::Float32;  // The types of the blocks.
  DType output = DType::Float32;
  int work = 1;  // For one element, in cheap operations.
  int outputs = 1;
  bool masked = false;  // The first input is a bool mask, whatever `input` says.
  // Inputs are rounded to the op's dtype first. Arithmetic on 16-bit floats spares tensors without
  // dimensions, as PyTorch's does; whatever compares with them must not.
  bool rounds_numbers = false;
};

// The operands are the outputs and then the inputs.
void elementwise(const Context& ctx, const Loop& loop, std::initializer_list<View> operands);

// Combines the terms from left to right, with a loop that takes two inputs.
void fold(const Context& ctx, const Loop& loop, std::span<const View> terms, const View& out);

// Broadcasts and converts. from's strides may be negative.
void copy_elements(const Context& ctx, const View& from, const View& to);

// An op's scalar argument, as an operand.
class Number : public View {
 public:
  explicit Number(Scalar value) {
    present = is_number = true;
    if (is_floating(value.dtype())) {
      real_ = value.as<double>();
      dtype = DType::Float64;
      data = reinterpret_cast<std::byte*>(&real_);
    } else {
      integer_ = value.as<int64_t>();
      dtype = DType::Int64;
      data = reinterpret_cast<std::byte*>(&integer_);
    }
  }
  Number(const Number&) = delete;
  Number& operator=(const Number&) = delete;

 private:
  double real_ = 0;
  int64_t integer_ = 0;
};

}  // namespace wherry::kernels
