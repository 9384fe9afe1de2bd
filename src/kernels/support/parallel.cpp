#include "kernels/support/parallel.h"

#include <omp.h>

#include <atomic>

namespace wherry::kernels {

void run_parts(int parts, Callback<int> body) {
  if (parts == 1) {
    body(0);
    return;
  }
  // The whole team starts even for fewer parts: libgomp ends the threads that a region leaves out,
  // and would have to make them again for the next.
#pragma omp parallel num_threads(std::max(parts, omp_get_max_threads()))
  for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) body(part);
}

void run_pieces(int parts, int64_t count, int64_t grain, Callback<int64_t, int64_t> body) {
  if (parts == 1) return body(0, count);
  constexpr int kMostParts = 256;
  constexpr int64_t kMostPieces = 8;
  struct alignas(64) Counter {
    int taken;
  };
  std::array<Counter, kMostParts> counters;
  parts = std::min(parts, kMostParts);
  std::fill_n(counters.begin(), parts, Counter{});
  // A piece starts no thread, so it may be smaller than the grain.
  const auto pieces = static_cast<int>(std::min(count / parts / ceil_div(grain, 2), kMostPieces));
  run_parts(parts, [&](int own) {
    for (int turn = 0; turn < parts; ++turn) {
      const int part = (own + turn) % parts;
      const std::atomic_ref<int> taken(counters[part].taken);
      while (taken.load(std::memory_order_relaxed) < pieces) {
        const int piece = taken++;
        if (piece >= pieces) break;
        const int first = part * pieces + piece;
        body(part_begin(count, parts * pieces, first),
             part_begin(count, parts * pieces, first + 1));
      }
    }
  });
}

}  // namespace wherry::kernels
