#pragma once

#include "core/layout.h"

namespace wherry {

// Whether two layouts of one storage have a byte in common. Interleaved ones, such as two columns
// of a matrix, do not. The search is bounded, and says yes if it runs out.
bool share_bytes(const Layout& a, const Layout& b);

}  // namespace wherry
