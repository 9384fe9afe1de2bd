// Who made a tensor, and what for: what the planner's and the profiler's reports are made of.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/precision.h"

namespace wherry {

// An interned string. The default is the empty one.
struct Name {
  uint32_t id = 0;

  explicit operator bool() const { return id != 0; }
  friend bool operator==(Name, Name) = default;
};

Name intern(std::string_view text);
std::string_view to_string(Name name);  // Valid for the life of the process.

enum class Role : uint8_t {
  Activation,
  Input,  // Made from the user's data, not by an op.
  Parameter,
  ModuleBuffer,
  Gradient,
  OptimizerState,
  Saved,
  Scratch,
};
std::string_view to_string(Role role);  // "parameter", "optimizer state", ...

enum class Phase : uint8_t { Forward, Backward, Optimizer };

// Where and how an op was called. A backward op has the module and the line of its forward op.
struct Origin {
  Name source;  // "file:line"
  Name module;  // "blocks.3.up"
  Phase phase = Phase::Forward;
  Precision precision = Precision::Highest;
  // The autograd node that this forward op made, or that this backward op serves; else 0.
  uint64_t tape = 0;
};

struct Identity {
  Name op;
  Name source;
  Name module;
  Name saved_for;  // With Role::Saved, the op whose backward keeps the tensor.
  Role role = Role::Activation;
};

// This thread's place in the user's program, kept by Module.__call__, autograd and optimizers.
// Its source stays empty in forward code, where current_origin() asks the front end for the line.
Origin& thread_origin();
Origin current_origin();
Name current_source();

// Lines and modules are looked up only while a recorder or a profiler wants them.
bool origins_wanted();
void want_origins(bool wanted);  // Calls nest.
void set_source_finder(Name (*finder)());

}  // namespace wherry
