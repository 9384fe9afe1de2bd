// The ways to compute a Product, among which gemm.cpp chooses. They expect out's columns to have
// step 1, and all but oneDNN's run on the calling thread.
#pragma once

#include "kernels/gemm/gemm.h"

namespace wherry::kernels {

// Packs blocks of the factors for the register tiles. `threads` are sharing the machine's memory.
int64_t blocked_scratch(const Product& product, int threads);
// The product is computed in pieces that share no packing. A smaller product has no more of them,
// and a piece past its last is empty.
int64_t blocked_pieces(const Product& product, int threads);
void blocked_product(const Product& product, int threads, int64_t piece, std::byte* scratch);

// For so few rows that the time goes into reading b, which is not packed.
bool suits_streaming(const Product& product);
void streamed_product(const Product& product);

// float64 and integers.
void exact_product(const Product& product);

// The scratch that oneDNN needs, or nothing if it is not the one to use.
std::optional<int64_t> library_scratch(const Product& product, int threads);
void library_product(const Context& ctx, const Product& product);

}  // namespace wherry::kernels
