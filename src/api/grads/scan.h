// What the gradients in ops/scan.yaml use.
#pragma once

#include "api/grads/sort.h"
