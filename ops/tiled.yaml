# The planner's own ops, for losses and tables that are too large to be in memory whole. A part
# holds the classes, or the table's rows, from `first` on.
# `sums` has three float64 numbers a row: the log-sum-exp so far, the target's logit, and the
# weighted sum of the logits.

- op: "counted_first(target: Tensor, weight: Tensor?, classes: int, ignore_index: int, dtype: DType) -> (order, count, divisor)"
  doc: "The rows with those that count first, how many count, and their total weight."
  infer: check_targets(target, weight, classes)
  shape: {order: target.shape, count: Dims(), divisor: Dims()}
  out_dtype: {order: DType::Int64, count: DType::Int64, divisor: dtype}
  contiguous: [target, weight]
  can_fail: true
  grad: none
  test:
    torch: "((target == ignore_index).long().argsort(stable=True), (target != ignore_index).sum(), (torch.ones(classes) if weight is None else weight)[target[target != ignore_index]].sum().to(dtype))"
    args: ["ints(0, 5, 19), None, 5, 2, dtype", "ints(0, 5, 19), uniform(1, 2, 5), 5, -100, dtype"]

- op: "cross_entropy_part(logits: Tensor, target: Tensor, weight: Tensor?, sums: Tensor?, first: int, ignore_index: int, label_smoothing: float) -> Tensor"
  doc: "Adds some classes' logits to each counted row's sums."
  dtypes: same_float({logits})
  infer: check_part(logits, target, weight, sums, first)
  shape: "Dims{target.numel(), kSumsPerRow}"
  out_dtype: DType::Float64
  contiguous: [target, weight, sums]
  accepts: {logits: has_unit_stride(logits)}
  reuse: {out: [sums]}
  flops: 8 * logits.numel()
  split: {axes: "r c, r, _, +r _ -> r _", starts: {c: first}}
  grad: none
  test:
    - torch: "torch.stack([logits.logsumexp(1), logits.gather(1, target[:, None])[:, 0], logits @ weight], 1).double()"
      dtypes: [float64]
      args: ["randn(7, 19), ints(0, 19, 7), uniform(1, 2, 19), None, 0, -100, 0.1"]
    - args: ["randn(131, 1021), ints(0, 3000, 131), None, randn(131, 3).double(), 1000, 5, 0.0"]

- op: "cross_entropy_of_parts(sums: Tensor, target: Tensor, weight: Tensor?, classes: int, ignore_index: int, label_smoothing: float, dtype: DType) -> Tensor"
  doc: "Each row's loss, from the sums over all classes."
  infer: check_targets(target, weight, classes); check_sums(sums, target)
  shape: target.shape
  contiguous: [sums, target, weight]
  split: "r _, r, _ -> r"
  grad: none
  test:
    torch: "((sums[:, 0] - sums[:, 1]) * (target != ignore_index)).to(dtype)"
    args: ["randn(7, 3).double(), ints(0, 5, 7), None, 5, 2, 0.0, dtype"]

- op: "cross_entropy_part_backward(grad: Tensor, logits: Tensor, target: Tensor, weight: Tensor?, sums: Tensor, first: int, classes: int, ignore_index: int, label_smoothing: float) -> Tensor"
  doc: "The gradient of some classes' logits, given that of each row's loss."
  dtypes: same_float({logits})
  infer: check_targets(target, weight, classes); check_part(logits, target, weight, sums, first); require_layout("grad", grad, target.shape, accumulator(dtype))
  shape: logits.shape
  contiguous: [grad, target, weight, sums]
  accepts: {logits: has_unit_stride(logits)}
  reuse: {out: [logits]}
  flops: 8 * logits.numel()
  split: {axes: "r, r c, r, _, r _ -> r c", starts: {c: first}}
  grad: none
  test:
    torch: "(grad[:, None] * ((logits - sums[:, :1]).exp() - F.one_hot(target, classes)[:, first:])).to(logits.dtype)"
    args: ["randn(7), randn(7, 9), ints(0, 19, 7), None, uniform(2, 3, 7, 3).double(), 10, 19, -100, 0.0"]

- op: "embedding_part(weight: Tensor, ids: Tensor, found: Tensor?, first: int, rows: int, dtype: DType) -> Tensor"
  doc: "`found`, or zeros, with the rows that this part of a table of `rows` rows holds."
  infer: check_table_part(weight, ids, found)
  shape: ids.shape + Dims{weight.shape[1]}
  contiguous: [weight, ids, found]
  reuse: {out: [found]}
  can_fail: true
  split: {axes: "v d, *at, +*at d -> *at d", starts: {v: first}}
  grad: none
  test:
    torch: "torch.where((ids >= first)[..., None], weight[(ids - first).clamp(min=0)], 0 if found is None else found)"
    args: ["randn(5, 7), ints(0, 9, 3, 4), None, 4, 9, dtype", "randn(5, 7), ints(0, 9, 11).int(), randn(11, 7), 4, 9, dtype"]

- op: "embedding_part_backward(table: Tensor, grad: Tensor, ids: Tensor, first: int, padding_idx: int) -> Tensor"
  doc: "embedding_backward for a part of a table. Ids outside it are passed over."
  dtypes: same_float({table, grad})
  infer: check_table_part(table, ids, grad)
  shape: table.shape
  contiguous: [table, grad, ids]
  reuse: {out: [table]}
  split: {axes: "+v d, *at d, *at -> v d", starts: {v: first}}
  grad: none
  test:
    torch: "table.index_add(0, ids[(ids >= first) & (ids != padding_idx)] - first, grad[(ids >= first) & (ids != padding_idx)])"
    args: ["randn(5, 7), randn(3, 11, 7), ints(0, 9, 3, 11), 4, 6"]
