// Plans, and the packer.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "plan/pack/pack.h"
#include "plan/passes.h"
#include "python/bindings.h"
#include "runtime/report.h"

namespace wherry::python {
namespace {

using namespace nb::literals;

struct Plan {
  std::shared_ptr<runtime::Prepared> prepared;
};

template <int64_t runtime::Prepared::* kField>
int64_t of_call(const Plan& self) {
  return (*self.prepared).*kField;
}

template <int64_t plan::Plan::* kField>
int64_t of_plan(const Plan& self) {
  return self.prepared->plan().*kField;
}

template <int64_t plan::Totals::* kField>
int64_t of_totals(const Plan& self) {
  return self.prepared->plan().totals.*kField;
}

nb::object peak(const Plan& self) {
  const nb::module_ rows = nb::module_::import_("wherry.profiler.rows");
  nb::list list;
  for (const auto& [bytes, role, identity, layout] : runtime::peak_rows(*self.prepared)) {
    list.append(
        rows.attr("Row")(bytes, role, to_string(identity.op), to_string(identity.module),
                         to_string(identity.source), layout == nullptr ? Dims() : layout->shape,
                         layout == nullptr ? "" : to_string(layout->dtype),
                         identity.role == Role::Saved ? to_string(identity.saved_for) : ""));
  }
  return rows.attr("Rows")(list);
}

std::string summary(const Plan& self) { return runtime::summary(*self.prepared); }
std::string explain(const Plan& self) { return runtime::explain(*self.prepared); }

std::vector<std::string_view> op_names(const Plan& self) {
  const plan::Plan& plan = self.prepared->plan();
  std::vector<std::string_view> names;
  for (const plan::Step& step : plan.schedule.steps) {
    if (step.kind == plan::StepKind::Run) names.push_back(plan.program.ops[step.op].schema->name);
  }
  return names;
}

std::vector<int64_t> pack_items(const std::vector<std::tuple<int64_t, int64_t, int64_t>>& buffers,
                                std::optional<int64_t> capacity, double seconds) {
  require_value(seconds >= 0, "pack: seconds must not be negative, and is {}", seconds);
  require_value(capacity.value_or(0) >= 0, "pack: the capacity must not be negative");
  std::vector<PackItem> items;
  for (const auto& [first, end, size] : buffers) items.push_back({first, end, size});
  Packing packing =
      pack(items, {.capacity = capacity, .work = int64_t{1} << 60, .seconds = seconds});
  check_packing(items, packing.offsets, packing.arena_bytes);
  return std::move(packing.offsets);
}

void set_thresholds(int64_t logits_bytes, int64_t redo_bytes, int64_t tile_bytes, int64_t tile_rows,
                    int64_t arena_limit, int64_t large_bytes, int64_t forced_axis) {
  require_value(std::min({logits_bytes, redo_bytes, tile_bytes, arena_limit, large_bytes,
                          tile_rows - 1}) >= 0,
                "set_plan_thresholds: a size is negative, or tile_rows is zero");
  plan::current_thresholds() = {logits_bytes, redo_bytes,  tile_bytes, tile_rows,
                                arena_limit,  large_bytes, forced_axis};
}

void bind(nb::module_& module) {
  using plan::Totals;
  using runtime::Prepared;
  nb::class_<Plan>(module, "Plan", "How a call will run, and what it will take.")
      .def_prop_ro("peak_bytes", of_call<&Prepared::peak_bytes>, "The whole process's peak.")
      .def_prop_ro("arena_bytes", of_plan<&plan::Plan::arena_bytes>)
      .def_prop_ro("live_bytes", of_plan<&plan::Plan::live_bytes>, "The most live in the arena.")
      .def_prop_ro("disk_bytes", of_call<&Prepared::disk_bytes>, "The space that it needs on disk.")
      .def_prop_ro("flops", of_totals<&Totals::flops>, "Recomputation included.")
      .def_prop_ro("recomputed_flops", of_totals<&Totals::repeated_flops>)
      .def_prop_ro("bytes_moved", of_totals<&Totals::bytes_moved>, "In memory, by all ops.")
      .def_prop_ro("read_bytes", of_totals<&Totals::read_bytes>, "From disk, in one call.")
      .def_prop_ro("written_bytes", of_totals<&Totals::written_bytes>, "To disk, in one call.")
      .def("ops", op_names, "The names of the ops, in the order that they run.")
      .def("peak", peak, nb::sig("def peak(self) -> wherry.profiler.rows.Rows"),
           "Who holds the peak. The rows add up to peak_bytes.")
      .def("explain", explain, "Every decision, with its reason and its line.")
      .def("__repr__", summary);
  module.def("pack", pack_items, "buffers"_a, "capacity"_a.none(), "seconds"_a);
  module.def("pass_switches", plan::pass_switches);
  module.def("release_arena", runtime::release_arena);
  module.def("clear_plans", runtime::clear_plans);
  module.def("plans_made", runtime::plans_made);
  const plan::Thresholds usual;
  module.def("set_plan_thresholds", set_thresholds, "logits_bytes"_a = usual.logits_bytes,
             "redo_bytes"_a = usual.redo_bytes, "tile_bytes"_a = usual.tile_bytes,
             "tile_rows"_a = usual.tile_rows, "room_bytes"_a = usual.arena_limit,
             "large_bytes"_a = usual.large_bytes, "forced_axis"_a = usual.forced_axis);
}

const Binder binder(bind);

}  // namespace

nb::object wrap_plan(std::shared_ptr<runtime::Prepared> plan) {
  return nb::cast(Plan{std::move(plan)});
}

}  // namespace wherry::python
