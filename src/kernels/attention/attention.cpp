// The ops of attention: under a mask or a diagonal, and over a tree.
#include "generated/kernels/attention.h"

#include "kernels/attention/passes.h"

namespace wherry::kernels {

using tiled::Problem;
using tiled::Tree;

int64_t attention_scratch(const Context& ctx, const View& q, const View& k, const View& v,
                          const View& mask, double scale, bool causal, int64_t diagonal,
                          double dropout, Random random, const View& out, const View& lse) {
  Scratch counter;
  forward(ctx, Problem(q, k, v, mask, scale, causal, diagonal, dropout, random), counter, out, lse);
  return counter.bytes();
}

void attention(const Context& ctx, const View& q, const View& k, const View& v, const View& mask,
               double scale, bool causal, int64_t diagonal, double dropout, Random random,
               const View& out, const View& lse) {
  Scratch scratch(ctx);
  forward(ctx, Problem(q, k, v, mask, scale, causal, diagonal, dropout, random), scratch, out, lse);
}

int64_t attention_backward_scratch(const Context& ctx, const View& grad, const View& q,
                                   const View& k, const View& v, const View& mask,
                                   const View& result, const View& lse, double scale, bool causal,
                                   int64_t diagonal, double dropout, bool /*need_mask*/,
                                   Random random, const View& dq, const View& dk, const View& dv,
                                   const View& dmask) {
  Scratch counter;
  backward(ctx, Problem(q, k, v, mask, scale, causal, diagonal, dropout, random), counter,
           {grad, result, lse, dq, dk, dv, dmask});
  return counter.bytes();
}

void attention_backward(const Context& ctx, const View& grad, const View& q, const View& k,
                        const View& v, const View& mask, const View& result, const View& lse,
                        double scale, bool causal, int64_t diagonal, double dropout,
                        bool /*need_mask*/, Random random, const View& dq, const View& dk,
                        const View& dv, const View& dmask) {
  Scratch scratch(ctx);
  backward(ctx, Problem(q, k, v, mask, scale, causal, diagonal, dropout, random), scratch,
           {grad, result, lse, dq, dk, dv, dmask});
}

int64_t tree_attention_scratch(const Context& ctx, const View& q, const View& k, const View& v,
                               const View& /*ends*/, const View& /*queries*/,
                               const View& /*positions*/, double scale, bool /*causal*/,
                               int64_t /*first*/, int64_t /*window*/, double softcap,
                               double dropout, Random random, const View& out, const View& lse) {
  Scratch counter;
  const Tree tree(counter, q.shape[2], k.shape[2]);
  forward(ctx, Problem(q, k, v, tree, scale, softcap, dropout, random), counter, out, lse);
  return counter.bytes();
}

void tree_attention(const Context& ctx, const View& q, const View& k, const View& v,
                    const View& ends, const View& queries, const View& positions, double scale,
                    bool causal, int64_t first, int64_t window, double softcap, double dropout,
                    Random random, const View& out, const View& lse) {
  Scratch scratch(ctx);
  Tree tree(scratch, q.shape[2], k.shape[2]);
  tree.read(ends, queries, first, positions, window, causal);
  forward(ctx, Problem(q, k, v, tree, scale, softcap, dropout, random), scratch, out, lse);
}

int64_t tree_attention_backward_scratch(const Context& ctx, const View& grad, const View& q,
                                        const View& k, const View& v, const View& /*ends*/,
                                        const View& /*queries*/, const View& /*positions*/,
                                        const View& result, const View& lse, double scale,
                                        bool /*causal*/, int64_t /*first*/, int64_t /*window*/,
                                        double softcap, double dropout, Random random,
                                        const View& dq, const View& dk, const View& dv) {
  Scratch counter;
  const Tree tree(counter, q.shape[2], k.shape[2]);
  backward(ctx, Problem(q, k, v, tree, scale, softcap, dropout, random), counter,
           {grad, result, lse, dq, dk, dv, tiled::kAbsent});
  return counter.bytes();
}

void tree_attention_backward(const Context& ctx, const View& grad, const View& q, const View& k,
                             const View& v, const View& ends, const View& queries,
                             const View& positions, const View& result, const View& lse,
                             double scale, bool causal, int64_t first, int64_t window,
                             double softcap, double dropout, Random random, const View& dq,
                             const View& dk, const View& dv) {
  Scratch scratch(ctx);
  Tree tree(scratch, q.shape[2], k.shape[2]);
  tree.read(ends, queries, first, positions, window, causal);
  backward(ctx, Problem(q, k, v, tree, scale, softcap, dropout, random), scratch,
           {grad, result, lse, dq, dk, dv, tiled::kAbsent});
}

}  // namespace wherry::kernels
