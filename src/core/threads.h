// The number of compute threads. OpenMP is the only pool.
#pragma once

namespace wherry {

inline constexpr int kMaxThreads = 1024;

// OMP_NUM_THREADS, or the CPUs allowed. Always 1 in a child forked after threads have run, since
// OpenMP's pool does not survive a fork.
int num_threads();
void set_num_threads(int count);

}  // namespace wherry
