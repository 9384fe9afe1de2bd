// Which keys each query sees, in a row that holds a tree of tokens or blocks that see both ways.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/support/scratch.h"

namespace wherry::kernels::tiled {

// Dropout's numbering of the scores depends on kQueryTile, so it is the same on every CPU.
inline constexpr int64_t kQueryTile = 64;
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

class Tree {
 public:
  // It only takes its tables from the scratch: read() fills them.
  Tree(Scratch& scratch, int64_t queries, int64_t keys);
  // Throws unless the operands describe a tree, or blocks if not `causal`. A window of 0 is none.
  // Without `queries`, those are the tokens from `first_token` on.
  void read(const View& ends, const View& queries, int64_t first_token, const View& positions,
            int64_t window, bool causal);

  // `first` is the first of a tile of queries, here and below.
  Span keys_of(int64_t first) const { return tiles_[first / kQueryTile].keys; }
  // Without the keys at either end that none of the queries sees.
  Span trimmed(int64_t first, Span keys) const;
  // Sets the scores of hidden pairs to minus infinity. There is a row for each key.
  template <class T>
  void hide(int64_t first, Span keys, T* scores) const;

  // How many pairs of a query and a key there are, if a tile would be mostly hidden; or else zero.
  int64_t sparse_pairs() const;
  int64_t token_of(int64_t query) const {
    return tiles_[query / kQueryTile].index[query % kQueryTile];
  }
  // Fills `keys` with those that the query sees from `next` upwards, moves `next` past them, and
  // says how many there were.
  int64_t ancestors(int64_t query, int64_t& next, std::span<int32_t> keys) const;

 private:
  struct Token {
    int32_t seen_from;  // Tokens [seen_from, end) see it, unless they are outside the window.
    int32_t end;
    int32_t position;
    int32_t parent;
    int32_t root;
    int32_t depth;
  };

  // The last query is repeated to fill the tile.
  struct QueryTile {
    std::array<int32_t, kQueryTile> index;
    std::array<int32_t, kQueryTile> position;
    int32_t least_index;
    int32_t most_index;
    int32_t least_position;
    int32_t most_position;
    Span keys;
  };

  void read_tokens(const View& ends, const View& positions);
  void read_tile(const View& queries, int64_t first_token, int64_t first);
  bool sees(const QueryTile& tile, int64_t query, const Token& key) const;
  bool all_see(const QueryTile& tile, const Token& key) const;
  bool any_sees(const QueryTile& tile, const Token& key) const;

  int64_t queries_;
  int64_t keys_;
  int32_t window_ = 0;
  bool causal_ = true;
  Token* tokens_;
  QueryTile* tiles_;
};

}  // namespace wherry::kernels::tiled
