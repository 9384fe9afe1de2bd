#include "kernels/attention/tree.h"

#include <limits>

#include "kernels/attention/matrix.h"
#include "kernels/support/parallel.h"

namespace wherry::kernels::tiled {
namespace {

// Indices and positions stay below it, so that their sums and differences fit in 32 bits.
constexpr int64_t kLimit = int64_t{1} << 30;

int64_t element(const View& x, int64_t index) { return x.as<int64_t>()[index * x.strides[0]]; }

}  // namespace

Tree::Tree(Scratch& scratch, int64_t queries, int64_t keys)
    : queries_(queries),
      keys_(keys),
      tokens_(scratch.take<Token>(keys)),
      tiles_(scratch.take<QueryTile>(ceil_div(queries, kQueryTile))) {
  require_value(keys < kLimit, "a row may have at most {} tokens, but has {}", kLimit - 1, keys);
}

void Tree::read(const View& ends, const View& queries, int64_t first_token, const View& positions,
                int64_t window, bool causal) {
  window_ = static_cast<int32_t>(window == 0 ? kLimit : std::min(window, kLimit));
  causal_ = causal;
  read_tokens(ends, positions);
  for (int64_t first = 0; first < queries_; first += kQueryTile)
    read_tile(queries, first_token, first);
}

void Tree::read_tokens(const View& ends, const View& positions) {
  for (int32_t i = 0; i < keys_; ++i) {
    const int64_t end = element(ends, i);
    require_value(end > i && end <= keys_,
                  "ends[{0}] is {1}, but must be above {0} and at most the row's length, {2}", i,
                  end, keys_);
    int32_t parent = i - 1;
    while (parent >= 0 && tokens_[parent].end <= i) parent = tokens_[parent].parent;
    Token token{i, static_cast<int32_t>(end), 0, parent, i, 0};
    if (parent >= 0) {
      const Token& above = tokens_[parent];
      require_value(causal_ ? end <= above.end : end == above.end,
                    "ends[{}] is {} and ends[{}] is {}, but {}", parent, above.end, i, end,
                    causal_ ? "a subtree must end within the subtree that it starts in"
                            : "the tokens of a block must have the same end");
      token.position = token.depth = above.depth + 1;
      token.root = above.root;
    }
    if (!causal_) token.seen_from = token.root;
    if (positions) {
      const int64_t position = element(positions, i);
      require_value(position >= 0 && position < kLimit,
                    "positions[{}] is {}, but must be from 0 to {}", i, position, kLimit - 1);
      token.position = static_cast<int32_t>(position);
    }
    tokens_[i] = token;
  }
}

void Tree::read_tile(const View& queries, int64_t first_token, int64_t first) {
  QueryTile& tile = tiles_[first / kQueryTile];
  for (int64_t j = 0; j < kQueryTile; ++j) {
    const int64_t query = std::min(first + j, queries_ - 1);
    const int64_t index = queries ? element(queries, query) : first_token + query;
    require_index(index >= 0 && index < keys_, "queries[{}] is {}, but the row has {} tokens",
                  query, index, keys_);
    tile.index[j] = static_cast<int32_t>(index);
    tile.position[j] = tokens_[index].position;
  }
  tile.least_index = std::ranges::min(tile.index);
  tile.most_index = std::ranges::max(tile.index);
  tile.least_position = std::ranges::min(tile.position);
  tile.most_position = std::ranges::max(tile.position);
  tile.keys = {tokens_[tile.least_index].root,
               causal_ ? tile.most_index + 1 : tokens_[tile.most_index].end};
}

// It has no branch, so that loops over a tile's queries are vectorized.
inline bool Tree::sees(const QueryTile& tile, int64_t query, const Token& key) const {
  const int32_t index = tile.index[query];
  const int32_t distance = tile.position[query] - key.position;
  const int32_t below_zero = (index - key.seen_from) | (key.end - 1 - index) |
                             (window_ - 1 - distance) | (window_ - 1 + distance);
  return below_zero >= 0;
}

bool Tree::all_see(const QueryTile& tile, const Token& key) const {
  return key.seen_from <= tile.least_index && tile.most_index < key.end &&
         tile.most_position - key.position < window_ &&
         key.position - tile.least_position < window_;
}

bool Tree::any_sees(const QueryTile& tile, const Token& key) const {
  if (key.end <= tile.least_index || tile.most_index < key.seen_from ||
      tile.least_position - key.position >= window_ ||
      key.position - tile.most_position >= window_) {
    return false;
  }
  int32_t count = 0;
  for (int64_t j = 0; j < kQueryTile; ++j) count += sees(tile, j, key) ? 1 : 0;
  return count > 0;
}

Span Tree::trimmed(int64_t first, Span keys) const {
  const QueryTile& tile = tiles_[first / kQueryTile];
  while (keys.size() > 0 && !any_sees(tile, tokens_[keys.begin])) ++keys.begin;
  while (keys.size() > 0 && !any_sees(tile, tokens_[keys.end - 1])) --keys.end;
  return keys;
}

int64_t Tree::sparse_pairs() const {
  if (!causal_ || queries_ == 0 || queries_ > kQueryTile) return 0;
  const QueryTile& tile = tiles_[0];
  int64_t pairs = 0;
  for (const int32_t index : std::span(tile.index).first(queries_)) {
    pairs += std::min(tokens_[index].depth + 1, window_);
  }
  // A pair costs about three times as much alone, and a tile has at least 16 columns.
  return 3 * pairs < padded(queries_) * trimmed(0, tile.keys).size() ? pairs : 0;
}

int64_t Tree::ancestors(int64_t query, int64_t& next, std::span<int32_t> keys) const {
  const QueryTile& tile = tiles_[query / kQueryTile];
  int64_t count = 0;
  int64_t key = next;
  for (; key >= 0 && count < std::ssize(keys); key = tokens_[key].parent) {
    if (sees(tile, query % kQueryTile, tokens_[key])) keys[count++] = static_cast<int32_t>(key);
  }
  next = key;
  return count;
}

template <class T>
void Tree::hide(int64_t first, Span keys, T* scores) const {
  const QueryTile& tile = tiles_[first / kQueryTile];
  for (int64_t i = keys.begin; i < keys.end; ++i) {
    const Token key = tokens_[i];
    if (all_see(tile, key)) continue;
    T* row = scores + (i - keys.begin) * kQueryTile;
    for (int64_t j = 0; j < kQueryTile; ++j) {
      const T score = row[j];
      row[j] = sees(tile, j, key) ? score : -std::numeric_limits<T>::infinity();
    }
  }
}

template void Tree::hide(int64_t, Span, float*) const;
template void Tree::hide(int64_t, Span, double*) const;

}  // namespace wherry::kernels::tiled
