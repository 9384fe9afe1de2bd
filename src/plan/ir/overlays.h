// Which results may take the memory of which inputs, by the declaration and the layouts alone.
#pragma once

#include "plan/ir/program.h"

namespace wherry::plan {

bool is_permitted(const Op& op, size_t output, size_t input);
// Why the layouts rule a permission out; null if they do not.
const char* layout_objection(const Program& program, const Op& op, size_t output, size_t input);
std::vector<Overlay> possible_overlays(const Program& program, const Op& op);

}  // namespace wherry::plan
