// What wherry.profiler is built on.
#include "profiler/profiler.h"

#include <nanobind/stl/string_view.h>

#include "profiler/trace_writer.h"
#include "python/bindings.h"
#include "python/holders.h"

namespace wherry::python {
namespace {

using profiler::Result;
using profiler::TraceWriter;

void start(bool record_shapes, bool profile_memory, bool with_flops, int64_t buffer_bytes, int rank,
           int64_t first_step) {
  profiler::start({record_shapes, profile_memory, with_flops, buffer_bytes, rank}, first_step);
}

void step() {
  name_holders();
  profiler::step();
}

Result stop() {
  name_holders();
  forget_views();
  return profiler::stop();
}

// Names from C++ need not be UTF-8.
nb::str next_text(TraceWriter& writer) {
  const std::string text = writer.next();
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

const Binder binder([](nb::module_& m) {
  nb::class_<Result>(m, "ProfilerRecording").def_ro("is_empty", &Result::is_empty);
  nb::class_<TraceWriter>(m, "TraceWriter")
      .def(nb::init<const Result&>(), nb::keep_alive<1, 2>())
      .def("next", next_text);
  m.attr("TRACE_VERSION") = profiler::kTraceVersion;
  m.def("profiler_start", start);
  m.def("profiler_step", step);
  m.def("profiler_stop", stop);
  m.def("profiler_clock", trace::now);
  m.def("profiler_annotate", profiler::annotate);
});

}  // namespace
}  // namespace wherry::python
