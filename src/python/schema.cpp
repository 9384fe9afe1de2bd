// The op table, for users to read and for tests to drive kernels with.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/storage.h"
#include "core/threads.h"
#include "dispatch/eager.h"
#include "python/arguments.h"
#include "schema/split.h"

namespace wherry::python {
namespace {

using Names = std::vector<std::string_view>;

Names names_in(Mask mask, const Names& among) {
  Names names;
  for (size_t i = 0; i < among.size(); ++i) {
    if (has(mask, static_cast<int>(i))) names.push_back(among[i]);
  }
  return names;
}

GradientNeeds needs_of(const Schema& op, const Names& wanted) {
  GradientNeeds all;
  for (const std::string_view name : wanted) {
    const auto at = std::find(op.tensors.begin(), op.tensors.end(), name) - op.tensors.begin();
    require_value(at < std::ssize(op.tensors), "{} has no tensor argument named '{}'", op.name,
                  name);
    if (op.gradients.empty()) continue;
    all.input_data |= op.gradients[at].input_data;
    all.output_data |= op.gradients[at].output_data;
  }
  return all;
}

Names saves(const Schema& op, const Names& wanted) {
  const GradientNeeds needs = needs_of(op, wanted);
  Names names = names_in(needs.input_data, op.tensors);
  for (const auto name : names_in(needs.output_data, op.outputs)) names.push_back(name);
  return names;
}

Names no_need_buffer(const Schema& op, const Names& wanted) {
  return names_in(~needs_of(op, wanted).input_data, op.tensors);
}

Names differentiable(const Schema& op) {
  Names names;
  for (size_t i = 0; i < op.gradients.size(); ++i) {
    if (op.gradients[i].differentiable) names.push_back(op.tensors[i]);
  }
  return names;
}

Names unread(const Schema& op) { return names_in(op.unread, op.tensors); }

Names inplace(const Schema& op) {
  Names names;
  for (const int argument : op.inplace) names.push_back(op.tensors[argument]);
  return names;
}

nb::object view(const Schema& op) { return op.view ? nb::cast(op.tensors[0]) : nb::none(); }

nb::object split(const Schema& op) {
  const std::string_view text = split_text(op);
  return text.empty() ? nb::none() : nb::cast(text);
}

nb::dict reuse(const Schema& op) {
  const nb::dict permitted;
  for (size_t i = 0; i < op.reuse.size(); ++i) {
    if (op.reuse[i] != 0) permitted[nb::cast(op.outputs[i])] = names_in(op.reuse[i], op.tensors);
  }
  return permitted;
}

nb::list arguments(const Schema& op) {
  constexpr std::array<std::string_view, 12> kTypes{
      "Tensor",    "Tensor?",   "list[Tensor]", "bool",  "int",    "Dim",
      "list[int]", "list[Dim]", "DType",        "float", "Scalar", "Random"};
  nb::list all;
  for (const Argument& argument : op.arguments) {
    all.append(nb::make_tuple(argument.name, kTypes.at(static_cast<size_t>(argument.type)),
                              argument.optional));
  }
  return all;
}

std::string_view signature(const Schema& op) { return op.signature; }

Names op_names() {
  Names names;
  for (const Schema* op : all_schemas()) names.push_back(op->name);
  std::sort(names.begin(), names.end());
  return names;
}

Call call_of(std::string_view name, const nb::args& args, const nb::kwargs& kwargs) {
  std::vector<PyObject*> values;
  for (const nb::handle value : args) values.push_back(value.ptr());
  for (const auto [key, value] : kwargs) values.push_back(value.ptr());
  return read_call(schema_named(name), Form::Pure, values.data(), std::ssize(args),
                   nb::tuple(kwargs.keys()).ptr());
}

bool is_accepted(const Call& call, const dispatch::Inference& inference) {
  for (size_t i = 0; call.op->accepts != nullptr && i < call.inputs.size(); ++i) {
    if (call.reads(i) && !call.op->accepts(call.argument_at(i), inference.inputs[i])) return false;
  }
  return true;
}

nb::tuple infer_op(std::string_view name, const nb::args& args, const nb::kwargs& kwargs) {
  Call call = call_of(name, args, kwargs);
  const dispatch::Inference inference = dispatch::infer(call);
  nb::list outputs;
  for (const View& out : inference.outputs) {
    outputs.append(out ? nb::object(nb::make_tuple(out.shape, out.strides, out.dtype))
                       : nb::none());
  }
  const bool accepted = is_accepted(call, inference);
  const Context context{
      .dtype = inference.dtype, .threads = num_threads(), .precision = matmul_precision};
  const Operands operands{inference.inputs, call.attrs, inference.outputs};
  return nb::make_tuple(outputs, accepted ? scratch_bytes(*call.op, context, operands) : 0,
                        accepted);
}

void run_op_into(std::string_view name, const std::vector<Tensor>& outputs, const Tensor& scratch,
                 const nb::args& args, const nb::kwargs& kwargs) {
  Call call = call_of(name, args, kwargs);
  dispatch::Inference inference = dispatch::infer(call);
  require(!call.op->view && is_accepted(call, inference), "{}: no kernel takes these layouts",
          name);
  require(outputs.size() == inference.outputs.size(), "{} has {} outputs", name,
          inference.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    View& out = inference.outputs[i];
    const Layout& given = outputs[i].layout();
    const bool fits = given.shape == out.shape && given.dtype == out.dtype &&
                      (call.op->elementwise || indexed_alike(given, out));
    require(out ? given && fits : !given, "{}: output {} must be {}", name, i, out);
    out = {given};
  }
  if (!scratch) return dispatch::compute(call, inference, outputs);
  const ByteRange range = scratch.layout().extent();
  const Context context{
      .dtype = inference.dtype, .threads = num_threads(), .precision = matmul_precision};
  require(range.size() >=
              scratch_bytes(*call.op, context, {inference.inputs, call.attrs, inference.outputs}),
          "{}: the scratch is too small", name);
  const Pin pin(*scratch.storage(), range, Access::Write);
  dispatch::compute(call, inference, outputs, {pin.data(), static_cast<size_t>(range.size())});
}

const Binder binder([](nb::module_& module) {
  nb::class_<Schema>(module, "Schema", "An op's declaration.")
      .def_ro("name", &Schema::name)
      .def_ro("family", &Schema::family)
      .def_ro("signature", &Schema::signature)
      .def_ro("tensors", &Schema::tensors)
      .def_ro("outputs", &Schema::outputs)
      .def_ro("elementwise", &Schema::elementwise)
      .def_ro("collective", &Schema::collective)
      .def_prop_ro("arguments", arguments)
      .def_prop_ro("reuse", reuse, "For each output, the inputs that it may lie on.")
      .def_prop_ro("inplace", inplace, "The arguments that the in-place form writes.")
      .def_prop_ro("view", view, "The argument whose storage the result shares, or None.")
      .def_prop_ro("split", split, "How it can be cut into tiles, or None.")
      .def_prop_ro("unread", unread)
      .def_prop_ro("differentiable", differentiable)
      .def("saves", saves, "The tensors whose data backward keeps for these gradients.")
      .def("no_need_buffer", no_need_buffer, "The inputs of which it keeps only the metadata.")
      .def("__repr__", signature);
  module.def("schema", schema_named, nb::rv_policy::reference);
  module.def("op_names", op_names);
  module.def("infer_op", infer_op);
  module.def("run_op_into", run_op_into, nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg("args"), nb::arg("kwargs"));
});

}  // namespace
}  // namespace wherry::python
