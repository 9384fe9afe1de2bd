#include "core/random.h"

#include <random>

#include "core/tracking/journal.h"

namespace wherry {

void Generator::set_state(Random state) {
  if (Journal* journal = Journal::current()) {
    journal->remember([stream = state_, before = *state_] { *stream = before; });
  }
  *state_ = state;
}

Random Generator::draw() {
  const Random drawn = *state_;
  set_state({drawn.seed, drawn.offset + 1});
  return drawn;
}

Generator& default_generator() {
  static Generator generator(std::random_device{}());
  return generator;
}

}  // namespace wherry
