#include <vector>

#include "python/bindings.h"

namespace wherry::python {
namespace {

std::vector<void (*)(nb::module_&)>& binders() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

}  // namespace

Binder::Binder(void (*bind)(nb::module_&)) { binders().push_back(bind); }

}  // namespace wherry::python

NB_MODULE(_C, module) {
  using namespace wherry::python;
  // The dtypes and the registered classes live as long as the process.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_dtypes(module);
  bind_tensor(module);
  for (const auto bind : binders()) bind(module);
}
