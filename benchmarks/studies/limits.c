// Loops that run at the machine's limits. roofline.py compiles this file and times them.
#include <stdint.h>

// Twelve independent sums are enough to fill two pipes with a latency of up to six cycles.
#define FMA_LOOP(name, bytes)                                                                      \
  float name(int64_t rounds, float factor, float term) {                                           \
    typedef float Vector __attribute__((vector_size(bytes)));                                      \
    Vector sums[12];                                                                               \
    _Pragma("GCC unroll 12") for (int i = 0; i < 12; ++i) {                                        \
      sums[i] = (Vector){0} + term * (float)i;                                                     \
    }                                                                                              \
    for (; rounds > 0; --rounds) {                                                                 \
      _Pragma("GCC unroll 12") for (int i = 0; i < 12; ++i) { sums[i] = sums[i] * factor + term; } \
    }                                                                                              \
    _Pragma("GCC unroll 12") for (int i = 1; i < 12; ++i) sums[0] += sums[i];                      \
    return sums[0][0];                                                                             \
  }

FMA_LOOP(fma_4, 16)
#if defined(__x86_64__)
__attribute__((target("avx2,fma"))) FMA_LOOP(fma_8, 32) __attribute__((target("avx512f")))
FMA_LOOP(fma_16, 64)
#endif

    // A chain of 16 dependent additions a round, each of which takes one cycle.
    int64_t chain(int64_t rounds, int64_t term) {
  int64_t sum = 0;
  for (; rounds > 0; --rounds) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) {
      sum += term;
      __asm__("" : "+r"(sum));
    }
  }
  return sum;
}

// Reads and writes four arrays in place. One alone would leave memory waiting for requests.
void stream(float* data, int64_t count) {
  const int64_t part = count / 4;
  for (int64_t i = 0; i < part; i += 16) {
    for (int array = 0; array < 4; ++array) {
      float* line = data + array * part + i;
      __builtin_prefetch(line + 256);
#pragma GCC unroll 16
      for (int j = 0; j < 16; ++j) line[j] += 1;
    }
  }
}
