// Chooses the vector instructions that our kernels use. Include it before any Highway header:
//
//   #include "kernels/support/isa.h"  // After all other ordinary headers.
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "kernels/this_file.cpp"
//   #include <hwy/foreach_target.h>
//   #include "kernels/support/simd-inl.h"
//
//   HWY_BEFORE_NAMESPACE();
//   namespace wherry::kernels::HWY_NAMESPACE { void loop(...) {...} }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace wherry::kernels { void kernel(...) { WHERRY_SIMD(loop)(...); } }
//   #endif
#pragma once

#include <cstdint>

// Three targets keep the build quick: AVX-512, AVX2, and a portable one.
#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
#else
#define HWY_COMPILE_ONLY_STATIC
// Highway 1.0 would compile for Arm's crypto extension, which no kernel uses, and then refuse to
// inline its functions into implicit constructors.
#include <hwy/detect_targets.h>
#undef HWY_HAVE_RUNTIME_DISPATCH
#define HWY_HAVE_RUNTIME_DISPATCH 0
#endif

namespace wherry::kernels {

enum class Isa : uint8_t { Portable, Avx2, Avx512 };

// The best that the CPU has, or less if WHERRY_MAX_CPU_ISA is PORTABLE or AVX2. Any other value
// but AVX512 is ignored with a warning, since this may first be asked inside a parallel region.
Isa detect_isa() noexcept;
inline Isa isa() {
  static const Isa kChosen = detect_isa();
  return kChosen;
}

template <class Function, class Wide, class Narrow>
Function for_isa(Wide avx512, Narrow avx2, Function portable) {
  const Function wide = avx512;
  const Function narrow = avx2;
  if (wide != nullptr && isa() == Isa::Avx512) return wide;
  return narrow != nullptr && isa() >= Isa::Avx2 ? narrow : portable;
}

}  // namespace wherry::kernels

// A pointer to this CPU's version of a function in HWY_NAMESPACE. It needs no HWY_EXPORT, and takes
// a template's instance too; put a name with commas behind an alias.
#define WHERRY_SIMD(name)                                                  \
  ::wherry::kernels::for_isa(HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), \
                             &HWY_STATIC_DISPATCH(name))
