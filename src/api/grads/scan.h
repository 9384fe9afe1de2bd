// What the gradients in ops/scan.yaml use.
#pragma once

#include "api/sort_grads.h"
