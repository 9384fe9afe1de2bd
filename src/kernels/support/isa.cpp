#include "kernels/support/isa.h"

#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace wherry::kernels {
namespace {

Isa allowed_isa() {
  const char* setting = std::getenv("WHERRY_MAX_CPU_ISA");
  const std::string_view name = setting == nullptr ? "" : setting;
  if (name == "PORTABLE") return Isa::Portable;
  if (name == "AVX2") return Isa::Avx2;
  if (!name.empty() && name != "AVX512") {
    std::fputs("wherry: WHERRY_MAX_CPU_ISA is ignored: it must be PORTABLE, AVX2 or AVX512\n",
               stderr);
  }
  return Isa::Avx512;
}

}  // namespace

Isa detect_isa() noexcept {
  const int64_t supported = hwy::SupportedTargets();
  const Isa allowed = allowed_isa();
  if (allowed == Isa::Avx512 && (supported & HWY_AVX3) != 0) return Isa::Avx512;
  if (allowed >= Isa::Avx2 && (supported & HWY_AVX2) != 0) return Isa::Avx2;
  return Isa::Portable;
}

}  // namespace wherry::kernels
