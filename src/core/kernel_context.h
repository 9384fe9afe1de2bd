// What a kernel gets besides its op's arguments.
#pragma once

#include <span>

#include "core/attr.h"
#include "core/layout.h"
#include "core/precision.h"

namespace wherry {

struct Context {
  DType dtype = DType::Float32;  // The working dtype, from the op's `dtypes` rule.
  int threads = 1;               // The most that the kernel may use.
  std::span<std::byte> scratch;  // Aligned to 64, and as large as the op's scratch function asked.
  Precision precision = Precision::Highest;
};

}  // namespace wherry
