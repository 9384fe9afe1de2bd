// What the gradients in ops/ternary.yaml use.
#pragma once

#include "api/grads/binary.h"
