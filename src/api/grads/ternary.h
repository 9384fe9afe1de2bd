// What the gradients in ops/ternary.yaml use.
#pragma once

#include "api/binary_grads.h"
