#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "distributed/group.h"
#include "python/bindings.h"
#include "schema/rules/collective.h"

namespace wherry::python {
namespace {

using distributed::current_group;

void join(std::vector<std::string> libraries, int64_t buffer_bytes, double timeout_seconds,
          double silence_seconds) {
  distributed::join_group({std::move(libraries), buffer_bytes, timeout_seconds, silence_seconds});
}

const Binder binder([](nb::module_& m) {
  m.def("join_group", join);
  m.def("leave_group", distributed::leave_group);
  m.def("abort_group", [](int status) { current_group().mpi.abort(status); });
  m.def("group_rank", [] { return current_group().mpi.rank(); });
  m.def("group_size", [] { return current_group().mpi.size(); });
  m.def("group_slots", [] { return distributed::Pipeline::kSlots; });
  m.def("group_slot_bytes", [] { return current_group().pipeline.slot_bytes(); });
  m.def("group_bytes_sent", [] { return current_group().exchange.bytes_sent(); });
  m.def("shard_size", rules::shard_size);
});

}  // namespace
}  // namespace wherry::python
