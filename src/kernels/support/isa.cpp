#include "kernels/support/isa.h"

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

// Highway's own test is in its shared library, which needs a newer runtime than a wheel may.
Isa detect_isa() noexcept {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const Isa allowed = isa_limit().isa;
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (allowed == Isa::Avx512 && avx512) return Isa::Avx512;
  if (allowed >= Isa::Avx2 && avx2) return Isa::Avx2;
#endif
  return Isa::Portable;
}

}  // namespace wherry::kernels
