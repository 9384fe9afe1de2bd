#include "core/random.h"

#include <nanobind/stl/pair.h>

#include <array>
#include <cstring>
#include <random>

#include "python/exchange.h"

namespace wherry::python {
namespace {

using Pair = std::pair<uint64_t, uint64_t>;
// The seed and the offset, as checkpoints store them.
using SavedState = std::array<uint64_t, 2>;

// PyTorch's, for a generator that nobody has seeded.
constexpr uint64_t kFirstSeed = 67280421310721;

void initialize(Generator* self, nb::handle device) {
  require(nb::str(device).equal(nb::str("cpu")), "Generator: the only device is 'cpu'");
  new (self) Generator(kFirstSeed);
}

Generator& manual_seed(Generator& self, nb::handle seed) {
  const nb::int_ integer(seed);
  self.set_state({PyLong_AsUnsignedLongLongMask(integer.ptr()), 0});
  return self;
}

uint64_t seed(Generator& self) {
  std::random_device source;
  self.set_state({uint64_t{source()} << 31U ^ source(), 0});
  return self.state().seed;
}

uint64_t initial_seed(const Generator& self) { return self.state().seed; }
uint64_t offset(const Generator& self) { return self.state().offset; }
void set_offset(Generator& self, uint64_t offset) { self.set_state({self.state().seed, offset}); }

Tensor get_state(const Generator& self) {
  const SavedState state{self.state().seed, self.state().offset};
  return tensor_from_bytes({sizeof state}, DType::UInt8, &state);
}

Generator& set_state(Generator& self, const Tensor& bytes) {
  SavedState state{};
  require(bytes.dtype() == DType::UInt8 && bytes.numel() == sizeof state,
          "a random state is uint8[{}], as get_state() gives it, and this is {}", sizeof state,
          bytes.layout());
  std::memcpy(state.data(), to_bytes(bytes).data(), sizeof state);
  self.set_state({state[0], state[1]});
  return self;
}

Pair pickled(const Generator& self) { return {self.state().seed, self.state().offset}; }

void unpickle(Generator* self, Pair state) {
  (new (self) Generator)->set_state({state.first, state.second});
}

const Binder binder([](nb::module_& module) {
  nb::class_<Random>(module, "Random", "One draw from a generator, for one random op.")
      .def_ro("seed", &Random::seed)
      .def_ro("offset", &Random::offset);
  nb::class_<Generator>(module, "Generator", "A counter-based random stream.")
      .def("__init__", initialize, nb::arg("device") = "cpu")
      .def("manual_seed", manual_seed, nb::rv_policy::reference)
      .def("seed", seed)
      .def("initial_seed", initial_seed)
      .def_prop_rw("offset", offset, set_offset)
      .def("draw", &Generator::draw)
      .def("get_state", get_state)
      .def("set_state", set_state, nb::rv_policy::reference)
      .def("__getstate__", pickled)
      .def("__setstate__", unpickle);
  module.attr("default_generator") = default_generator();
});

}  // namespace
}  // namespace wherry::python
