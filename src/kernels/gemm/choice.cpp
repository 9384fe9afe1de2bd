#include "kernels/gemm/choice.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "kernels/support/isa_limit.h"

namespace wherry::kernels {

Choice choice() noexcept {
  static const Choice kChosen = [] {
    const char* setting = std::getenv("WHERRY_MATMUL");
    const std::string_view name = setting == nullptr ? "" : setting;
    if (name == "native") return Choice::Native;
    if (name == "onednn") return Choice::OneDnn;
    if (name == "pairs") return Choice::Pairs;
    if (!name.empty()) {
      std::fputs("wherry: WHERRY_MATMUL is ignored: it must be native, onednn or pairs\n", stderr);
    }
    return Choice::Best;
  }();
  return kChosen;
}

bool has_pair_instruction() {
#if defined(__x86_64__)
  return isa() == Isa::Avx512 && isa_limit().dot_products && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_vnni() {
#if defined(__x86_64__)
  static const bool kHas = [] {
    if (!isa_limit().dot_products) return false;
    if (isa() == Isa::Avx512) return __builtin_cpu_supports("avx512vnni") != 0;
    // Compilers learned the name of AVX-VNNI late. It is bit 4 of eax, in sub-leaf 1 of leaf 7.
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return isa() == Isa::Avx2 && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 &&
           (eax & 16U) != 0;
  }();
  return kHas;
#else
  return false;
#endif
}

bool has_fast_int16() { return isa() >= Isa::Avx2; }

}  // namespace wherry::kernels
