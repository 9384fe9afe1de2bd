#include "kernels/gemm/choice.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "kernels/support/isa.h"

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
  return isa() == Isa::Avx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_fast_int16() { return isa() >= Isa::Avx2; }

}  // namespace wherry::kernels
