// Which token each token of a row follows, as its positions say. See ops/recurrent.yaml.
#pragma once

#include "kernels/support/scratch.h"

namespace wherry::kernels {

class Lineage {
 public:
  // In place of a parent.
  static constexpr int64_t kNothing = -1;
  static constexpr int64_t kState = -2;

  // It only takes its table from the scratch: read() fills it.
  Lineage(Scratch& scratch, int64_t length)
      : length_(length), tokens_(scratch.take<Token>(length)) {}

  // Throws unless the positions are those of a tree. Without any, each token follows the last.
  void read(const View& positions) {
    int64_t base = 1;  // The position of the tokens that have no parent in the row.
    for (int64_t i = 0; i < length_; ++i) {
      const int64_t position =
          positions ? positions.as<int64_t>()[i * positions.strides[0]] : i + 1;
      if (i == 0 || position == 0) base = position;
      require_value(
          base >= 0 && position >= base && (i == 0 || position - base <= tokens_[i - 1].depth + 1),
          "positions[{}] is {}, which neither is 0 nor follows an earlier token's", i, position);
      Token token{base == 0 ? kNothing : kState, position - base};
      if (token.depth > 0) token.parent = i - 1;
      while (token.parent >= 0 && depth(token.parent) >= token.depth) {
        token.parent = parent(token.parent);
      }
      tokens_[i] = token;
    }
  }

  int64_t parent(int64_t token) const { return tokens_[token].parent; }
  // How many ancestors it has in the row.
  int64_t depth(int64_t token) const { return tokens_[token].depth; }

 private:
  struct Token {
    int64_t parent;
    int64_t depth;
  };

  int64_t length_;
  Token* tokens_;
};

}  // namespace wherry::kernels
