// Counter-based random streams: a stream is a seed and the number of draws made from it.
#pragma once

#include <memory>

#include "core/attr.h"

namespace wherry {

// Copies share one stream.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0) : state_(std::make_shared<Random>(Random{seed, 0})) {}
  Random state() const { return *state_; }
  void set_state(Random state);
  Random draw();

 private:
  std::shared_ptr<Random> state_;
};

// Starts from a seed of the system's choosing.
Generator& default_generator();
inline Random next_random() { return default_generator().draw(); }
inline void manual_seed(uint64_t seed) { default_generator().set_state({seed, 0}); }

}  // namespace wherry
