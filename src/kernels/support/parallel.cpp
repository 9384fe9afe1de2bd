#include "kernels/support/parallel.h"

#include <omp.h>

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

}  // namespace wherry::kernels
