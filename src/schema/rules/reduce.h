// What ops/reduce.yaml uses besides rules.h.
#pragma once

#include "schema/shape_checks.h"
