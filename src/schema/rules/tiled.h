// Checks for the ops that work on part of a loss or of a table.
#pragma once

#include "schema/rules/row.h"

namespace wherry::rules {

inline constexpr int64_t kSumsPerRow = 3;

inline void check_targets(const View& target, const View& weight, int64_t classes) {
  require(target.ndim() == 1 && target.dtype == DType::Int64,
          "the target must be int64 [rows], but is {}", target);
  require(!weight || weight.shape == Dims{classes}, "the weight is {}, but there are {} classes",
          weight.shape, classes);
}

inline void check_sums(const View& sums, const View& target) {
  if (sums) require_layout("sums", sums, {target.numel(), kSumsPerRow}, DType::Float64);
}

inline void check_part(const View& logits, const View& target, const View& weight, const View& sums,
                       int64_t first) {
  check_targets(target, weight, weight.numel());
  check_sums(sums, target);
  require(logits.ndim() == 2 && logits.shape[0] == target.numel() && first >= 0 &&
              (!weight || first <= weight.numel() - logits.shape[1]),
          "logits {} from class {} on do not go with the target {} and the weight {}", logits,
          first, target, weight);
}

// `rows` has a row of the table for each id.
inline void check_table_part(const View& table, const View& ids, const View& rows) {
  require(table.ndim() == 2 && (ids.dtype == DType::Int64 || ids.dtype == DType::Int32),
          "expected a table of 2 dimensions and integer ids, got {} and {}", table, ids);
  require(!rows || rows.shape == ids.shape + Dims{table.shape[1]},
          "{} does not match the ids {} and the table {}", rows, ids, table);
}

}  // namespace wherry::rules
