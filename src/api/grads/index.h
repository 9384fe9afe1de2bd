// What the gradients in ops/index.yaml use.
#pragma once

#include "api/grads/binary.h"
