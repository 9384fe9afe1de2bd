// Preloaded by serial_share.py, to time OpenMP's parallel regions from outside the library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

// Nanoseconds inside regions, nanoseconds that all threads worked there, and how many there were.
atomic_long totals[3];

struct Call {
  void (*body)(void*);
  void* data;
};

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void timed(void* argument) {
  const struct Call* call = argument;
  const long start = now();
  call->body(call->data);
  totals[1] += now() - start;
}

void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags) {
  static void (*parallel)(void (*)(void*), void*, unsigned, unsigned);
  if (!parallel) parallel = dlsym(dlopen("libgomp.so.1", RTLD_NOW), "GOMP_parallel");
  struct Call call = {body, data};
  const long start = now();
  parallel(timed, &call, threads, flags);
  totals[0] += now() - start;
  totals[2] += 1;
}
