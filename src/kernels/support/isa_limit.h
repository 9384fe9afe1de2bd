// What the variable WHERRY_MAX_CPU_ISA allows the kernels, so that one CPU can stand for older
// ones.
#pragma once

#include "kernels/support/isa.h"

namespace wherry::kernels {

struct IsaLimit {
  Isa isa;
  bool dot_products;  // VNNI and AVX-512 BF16, which the older CPUs of each width lack.
};

// An unknown value is ignored with a warning, since this may first be asked in a parallel region.
const IsaLimit& isa_limit() noexcept;

}  // namespace wherry::kernels
