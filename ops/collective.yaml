# Ops that every rank of the process group calls, in the same order. tests/distributed runs them.
# `how` is 0 for the sum, 1 for the product, 2 for the least and 3 for the greatest.
#
# A tensor's shards are consecutive runs of its elements, one for each rank. All but the last few
# have the same size, which is a multiple of 256.

- op: "all_reduce(x: Tensor, how: int) -> Tensor"
  doc: Combines the ranks' tensors, element by element. Every rank gets the same bits.
  infer: require_how(how)
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  inplace: x
  collective: true
  grad: none

- op: "broadcast_from(x: Tensor, root: int) -> Tensor"
  doc: The root's tensor.
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  inplace: x
  collective: true
  grad: none

- op: "all_gather(x: Tensor, ranks: int) -> Tensor"
  doc: The ranks' tensors, stacked.
  shape: Dims{ranks} + x.shape
  contiguous: [x]
  collective: true
  grad: none

- op: "reduce_scatter(x: Tensor, how: int) -> Tensor"
  doc: Combines the ranks' tensors, which have a row for each rank, and gives this rank's row.
  infer: require_how(how); require(x.ndim() > 0, "x must have a row for each rank, but is {}", x)
  shape: x.shape.from(1)
  contiguous: [x]
  collective: true
  grad: none

- op: "gather_shards(x: Tensor) -> Tensor"
  doc: Each shard as the rank that owns it has it.
  shape: x.shape
  contiguous: [x]
  reuse: {out: [x]}
  inplace: x
  collective: true
  grad: none

- op: "start_sum(terms: list[Tensor], scatter: bool) -> Tensor"
  doc: Starts to sum the terms over the ranks, and gives a ticket. The result is the sums one after another or, with scatter, this rank's shard of each, padded with zeros to full size.
  dtypes: same
  shape: Dims()
  out_dtype: DType::Int64
  contiguous: [terms]
  collective: true
  grad: none

- op: "finish_sum(ticket: Tensor, count: int, dtype: DType) -> Tensor"
  doc: Waits for the sum. At most three more may have been started since.
  infer: require(ticket.ndim() == 0 && ticket.dtype == DType::Int64, "{} is not a ticket", ticket)
  shape: Dims{count}
  collective: true
  grad: none
