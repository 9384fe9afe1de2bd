// The elementwise steps of attention, for float and double.
//
// They work on tiles that have a column for each query, so that a softmax runs down the lanes of
// vectors and never across them.
#pragma once

#include "kernels/attention/problem.h"

namespace wherry::kernels::tiled {

// Rows are kQueryTile apart, and `columns` is padded().
struct Extent {
  int64_t rows;
  int64_t columns;
};

template <class T>
struct Steps {
  void (*scale_columns)(Extent extent, const T* factors, T* tile);
  void (*dot_columns)(Extent extent, const T* a, const T* b, T* dots);
  // Makes a mask additive. False if it hides everything.
  bool (*prepare_mask)(Extent extent, bool is_bool, T* mask);
  // Sets the scores of hidden pairs to minus infinity.
  void (*hide)(Extent extent, const Token* keys, const Band* bands, T* scores);
  // scores = limit * tanh(scores / limit).
  void (*cap)(Extent extent, T limit, T* scores);
  // Scores become weights, relative to the new maxima. `shrink` gets the factors that make earlier
  // weights so too. `kept` holds dropout's factors, or is null.
  void (*update_softmax)(Extent extent, const T* kept, T* scores, T* maxima, T* sums, T* shrink);
  // Scores become weights, and the weights' gradients become `scale` times the scores' gradients,
  // as they were before the cap. A `limit` of zero is no cap.
  void (*differentiate)(Extent extent, const T* kept, const T* lse, const T* dots, T scale, T limit,
                        T* scores, T* gradients);
};

// This CPU's.
template <class T>
const Steps<T>& steps();

}  // namespace wherry::kernels::tiled
