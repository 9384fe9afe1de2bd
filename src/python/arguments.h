#pragma once

#include "dispatch/call.h"
#include "python/bindings.h"

namespace wherry::python {

// Reads a call of `op` from arguments in Python's vectorcall form. Throws TypeError.
Call read_call(const Schema& op, Form form, PyObject* const* arguments, Py_ssize_t positional,
               PyObject* keywords);

}  // namespace wherry::python
