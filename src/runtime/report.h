// What people read about a plan.
#pragma once

#include <string>

#include "runtime/prepared.h"

namespace wherry::runtime {

struct PeakRow {
  int64_t bytes = 0;
  std::string_view role;
  Identity identity;
  const Layout* layout = nullptr;  // Null for what is no tensor.
};

// Who holds memory when the most is live. The rows add up to the predicted peak.
std::vector<PeakRow> peak_rows(const Prepared& prepared);

// The largest tensor that the step makes, and why it is not cut into smaller tiles.
struct Floor {
  int64_t bytes = 0;
  std::string text;
};
Floor floor_of(const Prepared& prepared);

std::string summary(const Prepared& prepared);
// The summary, and then every decision with its reason and its line.
std::string explain(const Prepared& prepared);
// The message of a BudgetError, where `prepared` holds the smallest plan.
std::string refusal(const Prepared& prepared, int64_t minimum_bytes);

}  // namespace wherry::runtime
