// The settings of matrix products, and what this CPU offers them.
#include "core/precision.h"
#include "kernels/gemm/choice.h"
#include "python/bindings.h"

namespace wherry::python {
namespace {

int get_precision() { return static_cast<int>(matmul_precision.load()); }
void set_precision(int level) { matmul_precision = static_cast<Precision>(level); }

const Binder binder([](nb::module_& module) {
  module.def("get_matmul_precision", get_precision);
  module.def("set_matmul_precision", set_precision);
  module.def("multiplies_bfloat16", kernels::has_pair_instruction);
  module.def("multiplies_int16_faster", kernels::has_fast_int16);
});

}  // namespace
}  // namespace wherry::python
