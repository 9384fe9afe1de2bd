#include "kernels/attention/tree.h"

#include "kernels/support/parallel.h"

namespace wherry::kernels::tiled {
namespace {

// Indices and positions stay below it, so that their sums and differences fit in 32 bits.
constexpr int64_t kLimit = int64_t{1} << 30;

int64_t element(const View& x, int64_t index) { return x.as<int64_t>()[index * x.strides[0]]; }

bool any_sees(const Band& band, const Token& key) {
  if (band.none_sees(key)) return false;
  int32_t count = 0;
  for (int64_t j = 0; j < kBand; ++j) count += band.sees(j, key) ? 1 : 0;
  return count > 0;
}

}  // namespace

Tree::Tree(Scratch& scratch, int64_t queries, int64_t keys)
    : queries_(queries),
      keys_(keys),
      tokens_(scratch.take<Token>(keys)),
      bands_(scratch.take<Band>(ceil_div(queries, kBand))) {
  require_value(keys < kLimit, "a row may have at most {} tokens, but has {}", kLimit - 1, keys);
}

void Tree::read(const View& ends, const View& queries, int64_t first_token, const View& positions,
                int64_t window, bool causal) {
  window_ = static_cast<int32_t>(window == 0 ? kLimit : std::min(window, kLimit));
  causal_ = causal;
  read_tokens(ends, positions);
  for (int64_t first = 0; first < queries_; first += kBand) read_band(queries, first_token, first);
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
    token.highest = std::max(token.position, parent < 0 ? 0 : tokens_[i - 1].highest);
    token.lowest = token.position;
    tokens_[i] = token;
  }
  for (int64_t i = keys_ - 1; i > 0; --i) {
    if (tokens_[i].parent < 0) continue;
    tokens_[i - 1].lowest = std::min(tokens_[i - 1].lowest, tokens_[i].lowest);
  }
}

void Tree::read_band(const View& queries, int64_t first_token, int64_t first) {
  Band& band = bands_[first / kBand];
  for (int64_t j = 0; j < kBand; ++j) {
    const int64_t query = std::min(first + j, queries_ - 1);
    const int64_t index = queries ? element(queries, query) : first_token + query;
    require_index(index >= 0 && index < keys_, "queries[{}] is {}, but the row has {} tokens",
                  query, index, keys_);
    band.index[j] = static_cast<int32_t>(index);
    band.position[j] = tokens_[index].position;
  }
  static_cast<Bounds&>(band) = {std::ranges::min(band.index), std::ranges::max(band.index),
                                std::ranges::min(band.position), std::ranges::max(band.position),
                                window_};
  const Token* const least = tokens_ + band.least_index;
  const Token* const most = tokens_ + band.most_index;
  const auto too_early = [&](const Token& key) {
    return band.least_position - key.highest >= window_;
  };
  const auto in_reach = [&](const Token& key) { return key.lowest - band.most_position < window_; };
  const Token* const root = &token(least->root);
  const Token* const end = causal_ ? most + 1 : most + (most->end - band.most_index);
  band.keys = {std::partition_point(root, least, too_early) - tokens_,
               std::partition_point(most, end, in_reach) - tokens_};
}

Span Tree::trimmed(const Band& band, Span keys) const {
  keys = keys.within(band.keys);
  while (keys.size() > 0 && !any_sees(band, tokens_[keys.begin])) {
    // A subtree that ends before the first query is passed at once.
    const int64_t end = tokens_[keys.begin].end;
    keys.begin = end <= band.least_index ? end : keys.begin + 1;
  }
  while (keys.size() > 0 && !any_sees(band, tokens_[keys.end - 1])) --keys.end;
  return keys;
}

int64_t Tree::sparse_pairs() const {
  if (!causal_ || queries_ > kQueryTile) return 0;
  int64_t pairs = 0;
  int64_t in_bands = 0;
  for (int64_t query = 0; query < queries_; ++query) {
    pairs += std::min(tokens_[token_of(query)].depth + 1, window_);
    if (query % kBand == 0) in_bands += kBand * band_of(query).keys.size();
  }
  // A pair costs about three times as much alone.
  return 3 * pairs < in_bands ? pairs : 0;
}

int64_t Tree::ancestors(int64_t query, int64_t& next, std::span<int32_t> keys) const {
  const Band& band = band_of(query);
  int64_t count = 0;
  int64_t key = next;
  for (; key >= band.keys.begin && count < std::ssize(keys); key = tokens_[key].parent) {
    if (band.sees(query % kBand, tokens_[key])) keys[count++] = static_cast<int32_t>(key);
  }
  next = key;
  return count;
}

}  // namespace wherry::kernels::tiled
