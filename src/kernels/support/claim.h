// Hands items to whichever thread is free, since cores differ in speed and in load.
#pragma once

#include <atomic>

#include "kernels/support/parallel.h"

namespace wherry::kernels {

// Calls body(part, item) for each of `count` items. No result may depend on which part does it.
template <class Body>
void claim_items(int parts, int64_t count, const Body& body) {
  std::atomic<int64_t> next = parts;
  run_parts(parts, [&](int part) {
    for (int64_t item = part; item < count; item = next++) body(part, item);
  });
}

}  // namespace wherry::kernels
