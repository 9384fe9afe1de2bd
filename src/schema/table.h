// For generated code, which builds the op table.
#pragma once

#include <initializer_list>

#include "schema/schema.h"

namespace wherry {

// Fills a row's lists, and all that follows from them. Out of line, to keep the build quick.
void complete_row(Schema& row, std::initializer_list<Argument> arguments,
                  std::initializer_list<const char*> outputs, std::initializer_list<Mask> reuse,
                  std::initializer_list<int> inplace,
                  std::initializer_list<GradientNeeds> gradients);

}  // namespace wherry
