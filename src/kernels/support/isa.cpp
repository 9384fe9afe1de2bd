#include "kernels/support/isa.h"

#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "kernels/support/isa_limit.h"

namespace wherry::kernels {

const IsaLimit& isa_limit() noexcept {
  static const IsaLimit kLimit = []() -> IsaLimit {
    const char* setting = std::getenv("WHERRY_MAX_CPU_ISA");
    const std::string_view name = setting == nullptr ? "" : setting;
    if (name == "PORTABLE") return {Isa::Portable, false};
    if (name == "AVX2") return {Isa::Avx2, false};
    if (name == "AVX2_VNNI") return {Isa::Avx2, true};
    if (name == "AVX512_CORE") return {Isa::Avx512, false};
    if (!name.empty() && name != "AVX512") {
      std::fputs(
          "wherry: WHERRY_MAX_CPU_ISA is ignored: it must be PORTABLE, AVX2, AVX2_VNNI, "
          "AVX512_CORE or AVX512\n",
          stderr);
    }
    return {Isa::Avx512, true};
  }();
  return kLimit;
}

Isa detect_isa() noexcept {
  const int64_t supported = hwy::SupportedTargets();
  const Isa allowed = isa_limit().isa;
  if (allowed == Isa::Avx512 && (supported & HWY_AVX3) != 0) return Isa::Avx512;
  if (allowed >= Isa::Avx2 && (supported & HWY_AVX2) != 0) return Isa::Avx2;
  return Isa::Portable;
}

}  // namespace wherry::kernels
