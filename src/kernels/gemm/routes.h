// The ways to compute a Product, among which gemm.cpp chooses. They expect out's columns to have
// step 1, and run on the calling thread unless they say otherwise. Only the blocked and the integer
// route add a thin term.
#pragma once

#include "kernels/gemm/gemm.h"

namespace wherry::kernels {

// Packs blocks of the factors for the register tiles. `threads` are sharing the machine's memory.
int64_t blocked_scratch(const Product& product, int threads);
// The product is computed in pieces that share no packing. A smaller product has no more of them,
// and a piece past its last is empty.
int64_t blocked_pieces(const Product& product, int threads);
void blocked_product(const Product& product, int threads, int64_t piece, std::byte* scratch);

// In 16-bit integers. It takes the threads itself, since they share the packed rows of a.
bool suits_integers(const Product& product);
int64_t integer_scratch(const Product& product, int threads);
void integer_product(const Product& product, int threads, std::byte* scratch);

// For so few rows that the time goes into reading b, which is not packed and must have a step of 1.
bool suits_streaming(const Product& product);
void streamed_product(const Product& product);
// Adds the addend and the bias to float32 sums of at most kStreamedColumns, and stores them.
inline constexpr int64_t kStreamedColumns = 1024;
void finish_streamed(const Product& product, const Plane& sums);

// The same for a quantized b whose blocks run along the depth. prepare_block_dots() lays out a for
// all threads, and is false if a is not finite.
bool suits_block_dots(const Product& product);
int64_t block_dots_scratch(const Product& product);
bool prepare_block_dots(const Product& product, std::byte* scratch);
void block_dots(const Product& product, const std::byte* scratch);

// For a result with one short side, as the gradients of LoRA's factors have. The long factor is
// read once where it lies, so its runs must go along the result's long side. It takes the threads
// itself.
inline constexpr int64_t kMostNarrowRows = 64;
inline constexpr int64_t kNarrowColumns = 384;  // That a thread takes at a time.
bool suits_narrow(const Product& product);
void narrow_product(const Product& product, int parts);

// float64 and integers.
void exact_product(const Product& product);

// The scratch that oneDNN needs, or nothing if it is not the one to use. It takes all threads.
std::optional<int64_t> library_scratch(const Product& product, int threads);
void library_product(const Context& ctx, const Product& product);

}  // namespace wherry::kernels
