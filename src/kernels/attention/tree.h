// Which keys each query sees, in a row that holds a tree of tokens or blocks that see both ways.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/support/scratch.h"

namespace wherry::kernels::tiled {

// Work is skipped in bands of queries. Dropout numbers the scores by band, so the size is the same
// on every CPU.
inline constexpr int64_t kBand = 16;
inline constexpr int64_t kQueryTile = 4 * kBand;
inline constexpr int64_t kKeyTile = 96;

// Keys [begin, end).
struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  Span within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  Span joined(Span other) const {
    if (size() <= 0 || other.size() <= 0) return size() <= 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

struct Token {
  int32_t seen_from;  // Tokens [seen_from, end) see it, unless they are outside the window.
  int32_t end;
  int32_t position;
  int32_t parent;
  int32_t root;
  int32_t depth;
  // Of the positions under its root: the highest up to it, and the lowest from it on.
  int32_t highest;
  int32_t lowest;
};

// The least and the most of some queries' indices and positions.
struct Bounds {
  int32_t least_index;
  int32_t most_index;
  int32_t least_position;
  int32_t most_position;
  int32_t window;

  Bounds joined(const Bounds& other) const {
    return {std::min(least_index, other.least_index), std::max(most_index, other.most_index),
            std::min(least_position, other.least_position),
            std::max(most_position, other.most_position), window};
  }
  bool all_see(const Token& key) const {
    return key.seen_from <= least_index && most_index < key.end &&
           most_position - key.position < window && key.position - least_position < window;
  }
  bool none_sees(const Token& key) const {
    return key.end <= least_index || most_index < key.seen_from ||
           least_position - key.position >= window || key.position - most_position >= window;
  }
};

// The last query is repeated to fill the band.
struct Band : Bounds {
  std::array<int32_t, kBand> index;
  std::array<int32_t, kBand> position;
  Span keys;  // No query sees a key outside it.

  // It has no branch, so that loops over the queries are vectorized.
  bool sees(int64_t query, const Token& key) const {
    const int32_t distance = position[query] - key.position;
    return ((index[query] - key.seen_from) | (key.end - 1 - index[query]) |
            (window - 1 - distance) | (window - 1 + distance)) >= 0;
  }
};

class Tree {
 public:
  // It only takes its tables from the scratch: read() fills them.
  Tree(Scratch& scratch, int64_t queries, int64_t keys);
  // Throws unless the operands describe a tree, or blocks if not `causal`. A window of 0 is none.
  // Without `queries`, those are the tokens from `first_token` on.
  void read(const View& ends, const View& queries, int64_t first_token, const View& positions,
            int64_t window, bool causal);

  // Later tokens, and later bands, follow these in memory.
  const Token& token(int64_t index) const { return tokens_[index]; }
  const Band& band_of(int64_t query) const { return bands_[query / kBand]; }
  // Without the keys at either end that none of the band's queries sees.
  Span trimmed(const Band& band, Span keys) const;

  // How many pairs of a query and a key there are, if a tile would be mostly hidden; or else zero.
  int64_t sparse_pairs() const;
  int64_t token_of(int64_t query) const { return band_of(query).index[query % kBand]; }
  // Fills `keys` with those that the query sees from `next` upwards, moves `next` past them, and
  // says how many there were.
  int64_t ancestors(int64_t query, int64_t& next, std::span<int32_t> keys) const;

 private:
  void read_tokens(const View& ends, const View& positions);
  void read_band(const View& queries, int64_t first_token, int64_t first);

  int64_t queries_;
  int64_t keys_;
  int32_t window_ = 0;
  bool causal_ = true;
  Token* tokens_;
  Band* bands_;
};

}  // namespace wherry::kernels::tiled
