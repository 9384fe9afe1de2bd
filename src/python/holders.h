// Names the view in the user's code that keeps a whole storage alive, for the profiler.
#pragma once

#include "core/tensor.h"
#include "core/tracking/identity.h"

namespace wherry::python {

void note_view(const Tensor& view, Name op);

// Writes the holder of each activation that has a live view into its `saved_for`.
void name_holders();
void forget_views();

}  // namespace wherry::python
