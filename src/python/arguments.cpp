#include "python/arguments.h"

#include "core/random.h"
#include "dispatch/inference.h"
#include "python/exchange.h"

namespace wherry::python {
namespace {

constexpr size_t kMaxArguments = 32;

std::optional<Scalar> scalar_in(nb::handle object) {
  const Tensor* tensor = tensor_in(object);
  return tensor != nullptr ? only_value(*tensor) : number_in(object);
}

bool add_tensor(Call& call, nb::handle object) {
  if (const Tensor* tensor = tensor_in(object)) {
    call.inputs.push_back(*tensor);
    return true;
  }
  const auto number = number_in(object);
  if (number) call.inputs.emplace_back(*number);
  return number.has_value();
}

bool add_tensors(Call& call, nb::handle list) {
  if (!PyList_Check(list.ptr()) && !PyTuple_Check(list.ptr())) return false;
  for (const nb::handle item : list) {
    const Tensor* tensor = tensor_in(item);
    if (tensor == nullptr) return false;
    call.inputs.push_back(*tensor);
  }
  return true;
}

template <class T>
bool add_attr(Call& call, const std::optional<T>& value) {
  if (value) call.attrs.emplace_back(*value);
  return value.has_value();
}

// Returns what the argument should have been, or null if it is that.
const char* add(Call& call, ArgType type, nb::handle object) {
  switch (type) {
    case ArgType::OptionalTensor:
      if (!object.is_none()) return add_tensor(call, object) ? nullptr : "a Tensor or None";
      call.inputs.emplace_back();
      return nullptr;
    case ArgType::Tensor:
      return add_tensor(call, object) ? nullptr : "a Tensor";
    case ArgType::TensorList:
      return add_tensors(call, object) ? nullptr : "a list of Tensors";
    case ArgType::Int:
    case ArgType::Dim:
      return add_attr(call, integer_in(object)) ? nullptr : "an int";
    case ArgType::IntList:
    case ArgType::DimList:
      return add_attr(call, dims_in(object)) ? nullptr : "a sequence of ints";
    case ArgType::DType:
      return add_attr(call, dtype_in(object)) ? nullptr : "a dtype";
    case ArgType::Scalar:
      return add_attr(call, scalar_in(object)) ? nullptr : "a number";
    case ArgType::Bool: {
      const auto number = number_in(object);
      if (!number || is_floating(number->dtype())) return "a bool";
      call.attrs.emplace_back(number->as<bool>());
      return nullptr;
    }
    case ArgType::Float: {
      const auto number = scalar_in(object);
      if (!number) return "a number";
      call.attrs.emplace_back(number->as<double>());
      return nullptr;
    }
    case ArgType::Random:
      break;
  }
  if (!object.is_none() && !nb::isinstance<Random>(object)) return "a Random or None";
  call.attrs.emplace_back(object.is_none() ? next_random() : nb::cast<Random>(object));
  return nullptr;
}

size_t position_named(const Schema& op, nb::handle keyword) {
  const std::string_view name = nb::borrow<nb::str>(keyword).c_str();
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    if (op.arguments[i].name == name) return i;
  }
  fail(ErrorKind::Type, "there is no argument named '{}'", name);
}

void read_into(Call& call, PyObject* const* arguments, size_t positional, PyObject* keywords) {
  const Schema& op = *call.op;
  if (positional > op.arguments.size()) {
    fail(ErrorKind::Type, "it takes {} arguments, and {} were given", op.arguments.size(),
         positional);
  }
  std::array<PyObject*, kMaxArguments> given{};
  std::copy_n(arguments, positional, given.begin());
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    const size_t at = position_named(op, PyTuple_GET_ITEM(keywords, i));
    if (std::exchange(given.at(at), arguments[positional + i]) != nullptr) {
      fail(ErrorKind::Type, "'{}' was given twice", op.arguments[at].name);
    }
  }
  call.inputs.reserve(op.tensors.size());
  call.attrs.reserve(op.arguments.size() - op.tensors.size());
  for (size_t i = 0; i < op.arguments.size(); ++i) {
    const Argument& argument = op.arguments[i];
    PyObject* object = given.at(i);
    if (object == nullptr && !argument.optional) {
      fail(ErrorKind::Type, "the argument '{}' is missing", argument.name);
    }
    if (object == nullptr && argument.fallback) {
      call.attrs.push_back(*argument.fallback);
    } else if (const char* wanted =
                   add(call, argument.type, object != nullptr ? object : Py_None)) {
      fail(ErrorKind::Type, "'{}' must be {}, not {}", argument.name, wanted,
           object != nullptr ? Py_TYPE(object)->tp_name : "None");
    }
  }
}

}  // namespace

Call read_call(const Schema& op, Form form, PyObject* const* arguments, Py_ssize_t positional,
               PyObject* keywords) {
  Call call{.op = &op, .form = form};
  try {
    read_into(call, arguments, positional, keywords);
  } catch (Error& error) {
    error.prepend(dispatch::display_name(call) + ": ");
    throw;
  }
  return call;
}

}  // namespace wherry::python
