// What core asks of the interpreter: the user's line, and whether to stop.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "core/system/interrupt.h"
#include "core/tracking/identity.h"
#include "core/tracking/trace.h"
#include "dispatch/view_check.h"
#include "python/bindings.h"

namespace wherry::python {
namespace {

class SourceFinder {
 public:
  // Code in `package` is skipped, except in `shown`: models and training loops are places too.
  void set_folders(std::string package, std::vector<std::string> shown) {
    package_ = std::move(package);
    shown_ = std::move(shown);
  }

  // The line of the user's current call. Each call has an entry of its own.
  const Name* find() {
    for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
         frame.is_valid();) {
      auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
      Code& code = code_of(raw);
      if (code.is_shown) {
        Name& line = code.lines[PyFrame_GetLasti(raw)];
        if (!line) line = intern(fmt::format("{}:{}", code.file, PyFrame_GetLineNumber(raw)));
        return &line;
      }
      frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
    }
    return nullptr;
  }

 private:
  static constexpr size_t kMaxCodes = 4096;

  struct Code {
    nb::object held;  // So that no other takes its address.
    std::string file;
    bool is_shown = false;
    std::unordered_map<int, Name> lines;  // By instruction.
  };

  Code& code_of(PyFrameObject* frame) {
    nb::object object = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    if (const auto known = codes_.find(object.ptr()); known != codes_.end()) return known->second;
    if (codes_.size() >= kMaxCodes) codes_.clear();
    const nb::bytes name(object.attr("co_filename").attr("encode")("utf-8", "backslashreplace"));
    const std::string file = name.c_str();
    const auto holds_file = [&](const std::string& folder) { return file.starts_with(folder); };
    const bool is_shown = !holds_file(package_) || std::ranges::any_of(shown_, holds_file);
    return codes_[object.ptr()] = {object, file, is_shown, {}};
  }

  std::string package_;
  std::vector<std::string> shown_;
  std::unordered_map<PyObject*, Code> codes_;
};

// Never destroyed: the interpreter is gone by then.
SourceFinder& finder() {
  static auto* only = new SourceFinder;
  return *only;
}

const Name* find_call() { return PyGILState_Check() != 0 ? finder().find() : nullptr; }

Name find_source() {
  const Name* line = find_call();
  return line == nullptr ? Name{} : *line;
}

void set_package_folders(std::string package, std::vector<std::string> shown) {
  finder().set_folders(std::move(package), std::move(shown));
  set_source_finder(find_source);
  dispatch::set_call_finder([]() -> const void* { return find_call(); });
}

void poll_interpreter() {
  constexpr int64_t kTurnNanoseconds = 10'000'000;
  thread_local int64_t last_turn = 0;
  if (PyGILState_Check() == 0) return;
  if (const int64_t now = trace::now(); now - last_turn > kTurnNanoseconds) {
    {
      const nb::gil_scoped_release let_others_run;
    }
    last_turn = trace::now();
  }
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Paths are handed back as they came, so the one that was current costs no lookup.
nb::object set_module(nb::handle path) {
  const Name before = thread_origin().module;
  const bool is_text = PyUnicode_Check(path.ptr());
  thread_origin().module = is_text ? intern(nb::cast<std::string_view>(path))
                                   : Name{path.is_none() ? 0 : nb::cast<uint32_t>(path)};
  return nb::int_(before.id);
}

std::string_view set_phase(std::string_view name) {
  constexpr std::array<std::string_view, 3> kNames{"forward", "backward", "optimizer"};
  const auto at = std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
  require_value(at < std::ssize(kNames), "there is no phase named '{}'", name);
  return kNames.at(
      static_cast<size_t>(std::exchange(thread_origin().phase, static_cast<Phase>(at))));
}

const Binder binder([](nb::module_& module) {
  set_interrupt_hook(poll_interpreter);
  module.def("set_package_folders", set_package_folders);
  module.def("set_module", set_module, nb::arg("path").none(),
             "Takes a path, or what an earlier call returned.");
  module.def("set_phase", set_phase);
  module.def("origins_wanted", origins_wanted);
});

}  // namespace
}  // namespace wherry::python
