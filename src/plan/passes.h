// The table of passes, from which the switches, the cache key and explain()'s headings follow.
#pragma once

#include <span>

#include "plan/ir/program.h"

namespace wherry::plan {

enum class Stage : uint8_t {
  Once,         // On the lowered record. Its variant has only the options.
  EachVariant,  // On a copy of that.
  Arranging,    // Part of arrange(), which asks for the switch itself. It has no function.
};

// It leaves the program sound, and notes what it did.
using PassFunction = void(Program& program, const Variant& variant);

struct Pass {
  std::string_view name;
  std::string_view switch_name;  // In to_static(passes=...). Several passes may share one.
  Stage stage;
  PassFunction* run = nullptr;
};

std::span<const Pass> all_passes();  // In the order that they run.
std::vector<std::string_view> pass_switches();

void run_passes(Stage stage, Program& program, const Variant& variant);

}  // namespace wherry::plan
