// What matrix products may run on, given the CPU and the variable WHERRY_MATMUL.
#pragma once

#include <cstdint>

namespace wherry::kernels {

enum class Choice : uint8_t {
  Best,
  Native,  // "native": never oneDNN.
  OneDnn,  // "onednn": oneDNN for every large product that it implements.
  Pairs,   // "pairs": as Native, with AVX-512 BF16 emulated, slowly, to test its packing anywhere.
};

// Any other value is ignored with a warning, since this may first be asked in a parallel region.
Choice choice() noexcept;

// AVX-512 BF16, which every CPU with AMX has too.
bool has_pair_instruction();
inline bool uses_pairs() { return has_pair_instruction() || choice() == Choice::Pairs; }

// VNNI for the vectors in use: it multiplies pairs of int16 and adds them in one instruction.
bool has_vnni();

// Whether 16-bit integers multiply faster than float32 here. NEON has four lanes of either.
bool has_fast_int16();

}  // namespace wherry::kernels
