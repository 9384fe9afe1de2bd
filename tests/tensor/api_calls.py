"""The calls that the differential test makes. Each is Python, run with `T` as either framework.

x     a tensor of any shape, layout and dtype    y     one that broadcasts with it
z     one of x's shape and dtype                 m     a mask of x's shape
d     one of x's dimensions, of size n           k     True or False
c     a clone of x, which may be written         r(*shape), i(high, *shape): new tensors
"""


def _each(template, names):
    return [template.replace("@", name) for name in names.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


UNARY = """abs absolute neg negative sign sgn floor ceil trunc fix round frac reciprocal sqrt rsqrt
    exp exp2 expm1 log log2 log10 log1p erf erfc erfinv lgamma digamma sin cos tan asin acos atan
    arcsin arccos arctan sinh cosh tanh asinh acosh atanh arcsinh arccosh arctanh relu sigmoid sinc
    square deg2rad rad2deg logit nan_to_num bitwise_not"""
BINARY = """add sub subtract mul multiply div divide true_divide floor_divide remainder fmod atan2
    arctan2 hypot copysign xlogy eq ne lt le gt ge not_equal less less_equal greater greater_equal
    bitwise_and bitwise_or bitwise_xor clamp_min clamp_max"""
REDUCTIONS = "sum nansum mean nanmean amax amin any all var std"

ANY_TENSOR = [
    *_each("T.@(x)", UNARY),
    *_each("c.@_()", UNARY),
    *_each("x.@()", "isnan isinf isfinite isposinf isneginf signbit positive conj clone detach"),
    *_each("x.@()", "float double half bfloat16 bool contiguous flatten ravel squeeze t msort"),
    *_each("x.nan_to_num(0, 1, 2).abs().@()", "long int byte"),
    *_each("T.special.@(x)", "expit entr ndtr gammaln"),
    *_each("T.@(x, y)", BINARY),
    *_each("c.@_(z)", BINARY),
    *_each("x.logical_@(y), c.detach().logical_@_(z)", "and or xor"),
    *_each("x.@(y)", "maximum minimum max min fmax fmin type_as dist"),
    *_each("x.@(z)", "logaddexp logaddexp2 heaviside isclose allclose equal view_as reshape_as"),
    *_each("x @ y, x @ 3, 2.5 @ x", "+ - * / // % == != < <= > >="),
    *_each("x @ y, x @ True", "& | ^"),
    *_each("c.__i@__(z)", "add sub mul truediv floordiv mod and or xor"),
    *_each("x.@(), x.@(d), x.@(axis=d, keepdims=k)", REDUCTIONS),
    *_each("T.@(x[None], (0, -1), keepdim=k)", f"{REDUCTIONS} logsumexp"),
    *_each("T.@(x), T.@(x, d, k)", "prod argmax argmin max min"),
    *_each("x.@(d)", "cumsum cumprod cummax cummin softmax log_softmax logcumsumexp count_nonzero"),
    *_each("x.@(d)", "squeeze unsqueeze unbind flip"),
    *_each("c.@_(d)", "cumsum cumprod"),
    *_each("x.@(), x.@(d, k).values", "median nanmedian"),
    *_each("T.@(x, d, correction=0), T.@(x, False)", "var std"),
    *_each("T.@(x.nan_to_num(0, 0, 0), d, correction=0, keepdim=k)", "var_mean std_mean"),
    *_each(
        "T.@([x, z])", "cat concat concatenate stack hstack vstack row_stack dstack column_stack"
    ),
    *_each("T.@(x), T.@(x, y)", "atleast_1d atleast_2d atleast_3d"),
    *_each("T.@(x), T.@(x, dtype=T.int32)", "zeros_like ones_like"),
    *_each("x.@(2), x.@([1])", "hsplit vsplit dsplit"),
    *_each("x.@(), x.@(1), x.@(-1)", "tril triu diag diagflat diag_embed diagonal"),
    *_lines("""
    -x, abs(x), x.T
    ~x
    x.logical_not(), c.detach().logical_not_()
    x ** 2, x ** 0, x.abs() ** 0.5, 2 ** x.clamp(0, 5)
    T.pow(x.abs() + 1, y.abs()), c.pow_(2), x.abs().float_power(1.5)
    x ** -1
    T.add(x, y, alpha=2), T.sub(x, y, alpha=3), T.rsub(x, y)
    T.div(x, y, rounding_mode="trunc"), T.div(x, 2, rounding_mode="floor")
    x.clamp(-1, 1), x.clip(min=0.5), x.clamp(max=y), c.clamp_(0, 1), c.clip_(max=0)
    x.lerp(z, 0.3), T.lerp(x, z, z), c.lerp_(z, 0.7)
    x.addcmul(y, z, value=2), c.addcmul_(z, z)
    x.float().addcdiv(y, z, value=0.5), c.float().addcdiv_(z, z)
    x.round(decimals=1), x.logit(0.1), x.nan_to_num(1.0, 2.0, -3.0)
    x.float().ldexp(i(4, *x.shape))
    T.where(m, x, y), T.where(m, x, 0), T.where(m, 1.5, 0), x.where(m, y)
    T.where(m), x.nonzero(), x.nonzero(as_tuple=True), x.argwhere()
    T.isin(x, x.flatten()[:3]), T.isin(x, T.tensor([1, 2]), invert=True)
    x.sum(dtype=T.float64), x.mean(d, dtype=T.float64), x.cumsum(d, dtype=T.float64)
    x.aminmax(), x.aminmax(dim=d, keepdim=k)
    x.norm(), x.norm(1, d), x.norm(float("inf"), d, k), T.norm(x, p=3)
    T.linalg.norm(x), T.linalg.norm(x, 1, d), T.linalg.vector_norm(x, 2, d, k)
    T.linalg.matrix_norm(x), T.linalg.matrix_norm(x, 1), T.linalg.matrix_norm(x, -float("inf"))
    x.diff(dim=d), x.diff(2), x.diff(prepend=z)
    x.sort(dim=d, descending=k, stable=True), x.argsort(dim=d, stable=True)
    x.topk(min(n, 2), d, k).values
    x.kthvalue(1, d, k).values, x.kthvalue(n, d).values
    x.detach().nan_to_num().mode(d, k).values
    x.quantile(0.3), x.quantile(T.tensor([0.1, 1], dtype=x.dtype), d, k)
    x.nanquantile(0.6, d, interpolation="lower"), x.quantile(0.4, d, interpolation="midpoint")
    x.detach().nan_to_num().unique(return_inverse=True, return_counts=True)
    x.detach().nan_to_num().unique_consecutive(return_inverse=True, return_counts=True)
    T.bucketize(x, T.tensor([-1, 0, 2]), right=k, out_int32=k)
    x.reshape(-1), x.reshape(1, *x.shape), x.flatten(d), x.flatten(0, d), x.unflatten(d, (1, n))
    x.transpose(0, d), x.swapaxes(d, -1), x.swapdims(0, -1), x.movedim(d, 0), x.moveaxis(0, d)
    x.permute(*reversed(range(x.ndim))) if x.ndim else x, x.mT
    x.expand(2, *x.shape), x.broadcast_to((2, *x.shape)), T.broadcast_tensors(x, y)
    x.expand_as(x[None]), (x + y).sum_to_size(x.shape), T.broadcast_shapes(x.shape, y.shape)
    x.select(d, -1)
    x.narrow(d, n // 2, n - n // 2)
    x.unfold(d, min(n, 2), 1)
    x.split(2, d), x.split([n, 0], d), x.chunk(3, d), x.tensor_split(3, d)
    x.tensor_split([1, 9], d)
    T.cat([x, z, T.tensor([])], d)
    T.stack([x, z], d), T.stack((x,), dim=-1)
    x.repeat(2, *[1] * x.ndim), x.repeat([2] * x.ndim), x.tile(2), x.repeat_interleave(2)
    x.repeat_interleave(3, d), x.repeat_interleave(i(3, n), dim=d)
    x.roll(1), x.roll(-4, d)
    x.rot90(), x.rot90(2), x.rot90(-1, (1, 0)), x.fliplr(), x.flipud()
    T.constant_pad_nd(x, (1, 2), 1), T.constant_pad_nd(x, (0, 1, 2, 0))
    x.masked_fill(m, 1), c.masked_fill_(m, 0), x.masked_select(m)
    x.masked_scatter(m, z), c.masked_scatter_(m, z)
    x.gather(d, i(n, *x.shape)), x.take_along_dim(i(n, *x.shape), d), x.take(i(x.numel(), *x.shape))
    x.scatter(d, i(n, *x.shape), 1), c.scatter_(d, i(n, *x.shape), value=0)
    x.scatter_add(d, i(n, *x.shape), z), c.scatter_add_(d, i(n, *x.shape), z)
    x.index_select(d, i(n, min(n, 3))), x.index_fill(d, i(n, min(n, 2)), 1)
    x.index_add(d, i(n, n), z), c.index_add_(d, i(n, n), z, alpha=1)
    x.index_copy(d, T.arange(n).flip(0), z), c.index_fill_(d, i(n, min(n, 1)), 0)
    x[...], x[None], x[..., None], x[True], x[False], x[()]
    x[m], x[m, None]
    x[0], x[-1], x[T.tensor(0)]
    x[1:], x[::2], x[..., :-1], x[5:1], x[-99:99]
    x[[0, -1]], x[i(len(x), 2, 2)], x[..., [0]], x[[]]
    put(c, m, 1), put(x.clone(), m, x[m]), put(x.clone(), ..., z)
    put(c, 0, 1), put(c, slice(1, None), z[:-1]), put(c, [0], z[-1])
    c.fill_(1), x.clone().zero_(), x.clone().copy_(z), x.clone().fill_(r())
    x.new_zeros(2), x.new_ones((1, 2)), x.new_full((2,), 1), x.new_tensor([1]), T.full_like(x, 1)
    x.to(T.float64), x.to("cpu"), x.to(y), x.to("cpu", T.float32), x.cpu(), x.type(T.float64)
    x.numel(), x.dim(), x.size(), x.element_size(), x.is_floating_point(), x.is_signed()
    """),
]

# These make their own tensors, of each dtype in turn.
FIXED_SHAPES = [
    *_each(
        "r(5, 3).scatter_reduce(0, i(5, 4, 3), r(4, 4), '@', include_self=k)",
        "sum prod mean amax amin",
    ),
    *_each("T.einsum('@', r(2, 3), r(3, 4))", "ij,jk ij,jk->ki ij,jk->j ij,kl->il ij,jk->"),
    *_each("T.einsum('@', r(3, 3))", "ii ii->i ij->ji ... i...->... ij->ii iij"),
    *_each(
        "r(2, 3, 4, 5)[@]", "[0,1],:,[1,2] :,[0,1],[1,2] 0,:,[1,2] [0],None,[1] ...,[[0],[1]],[2,3]"
    ),
    *_each("r(2, 3, 4)[@]", "2 0,0,0,0 :,[3] 1.5 ::-1 [0,1],[0,1,2] i(2,3)>0 r(2).float()"),
    *_each("T.arange(@)", "5 2,9,3 0,1,0.3 5,0,-2 0 3,1 0,1,0 4,dtype=T.float64 T.tensor(3)"),
    *_each("T.tensor(@)", "1 [] [[]] [1,2.5] [True] [[1],[2,3]] range(3) [r().detach()]*2"),
    *_lines("""
    r(3) @ r(3), r(2, 3) @ r(3), r(3) @ r(3, 4), r(2, 3) @ r(3, 4), r(3) @ r(2, 3, 4)
    r(2, 3, 4) @ r(4, 5), r(3, 4) @ r(2, 4, 5), r(2, 1, 3, 4) @ r(5, 4, 2), r(2, 3, 4) @ r(4)
    r(0, 3) @ r(3, 2), r(2, 0) @ r(0, 3), r(3, 2).T @ r(4, 3).T
    r(4, 2, 3).transpose(0, 1) @ r(3, 2)
    r(2, 3) @ r(4, 5)
    r(2, 3) @ r(3, 2).half()
    r() @ r(2)
    r(2, 3).mm(r(3, 4)), r(2, 3, 4).bmm(r(2, 4, 5)), r(2, 3).mv(r(3)), r(3).dot(r(3))
    r(3).vdot(r(3))
    r(2, 3, 4).bmm(r(1, 4, 5))
    r(2).outer(r(3)), r(2).ger(r(3)), r(2, 3).inner(r(4, 3)), r(2, 3).kron(r(2)), r(3, 3).trace()
    r(4).addmm(r(2, 3), r(3, 4)), r(2, 1).addmm(r(2, 3), r(3, 4), beta=2, alpha=3)
    r(2, 4).addmm(r(2, 3), r(3, 4), beta=0), r(2, 4).clone().addmm_(r(2, 3), r(3, 4))
    r(5).baddbmm(r(2, 3, 4), r(2, 4, 5)), r(3, 5).addbmm(r(2, 3, 4), r(2, 4, 5), beta=2)
    r(2).addmv(r(2, 3), r(3), alpha=2), r(2, 3).addr(r(2), r(3))
    r(2, 3).cross(r(2, 3), 1), T.linalg.cross(r(3), r(3)), r(2, 2).matrix_power(5)
    r(2, 3, 3).matrix_power(0), T.linalg.multi_dot([r(2), r(2, 3), r(3, 4)])
    T.cdist(r(2, 3, 4), r(5, 4)), T.cdist(r(3, 4), r(2, 4), 1), T.cdist(r(30, 4), r(2, 4))
    T.tensordot(r(2, 3, 4), r(3, 4, 5)), T.tensordot(r(2, 3), r(4, 2), ([0], [1]))
    T.tensordot(r(2), r(3), 0)
    T.einsum("bhqd,bhkd->bhqk", r(2, 3, 4, 5), r(2, 3, 6, 5)), T.einsum("i,j,k", r(2), r(3), r(4))
    T.einsum("...ij,...jk", r(2, 1, 3, 4), r(5, 4, 2))
    T.einsum("bn,anm,bm->ba", [r(2, 3), r(4, 3, 5), r(2, 5)])
    T.einsum("ij,ij->i", r(2, 1), r(2, 3)), T.einsum("ij,jk", r(2, 0), r(0, 3))
    T.einsum(",i", r(), r(2))
    r(3, 9).cov(), r(3, 9).corrcoef(), r(9).cov(correction=0)
    r(3, 4).renorm(2, 0, 1.5), T.linalg.vecdot(r(2, 3), r(3)), T.linalg.diagonal(r(2, 3, 3))
    T.block_diag(r(2, 3), r(2), r()), T.cartesian_prod(r(2), r(3))
    T.meshgrid(r(2), r(3), r(), indexing="ij"), T.meshgrid([r(2), r(3), r(4)], indexing="xy")
    r(2, 3).diag_embed(1, 0, 2), r(3, 4).clone().fill_diagonal_(1)
    r(3, 4).clone().tril_().triu_(-1)
    r(12).as_strided((2, 3), (1, 2), 1), r(2, 3).view(3, -1), r(6).split_with_sizes([2, 4])
    r(3, 2).T.view(6)
    r(2, 3, 4).movedim((0, 1), (2, 0)), r(1, 2, 1).squeeze((0, 1)), r(1, 2, 1).squeeze(0, 2)
    r(2, 3).detach().unsqueeze_(0).transpose_(0, 2).squeeze_().t_()
    r(3, 4).select_scatter(r(3), 1, 2), r(3, 4).slice_scatter(r(3, 2), 1, 1, None, 2)
    r(3, 4).scatter(1, r(3, 4).argsort(dim=1, stable=True)[:, :2], r(3, 4))
    r(3, 4).clone().scatter_reduce_(0, i(3, 2, 4), r(2, 4), "sum")
    r(3, 4).index_put((i(3, 5), i(4, 5)), r(5), True)
    r(3, 4).clone().index_put_((T.tensor([2, 0]),), r(4))
    r(3, 4).clone().index_copy_(1, T.tensor([3, 0]), r(3, 2))
    r(2, 3, 4)[i(2, 2, 3) > 0], r(2, 3, 4)[:, i(2, 3) > 0, 1:], r(2, 3)[[True, False]]
    put(r(2, 3, 4).clone(), ([0, 1], slice(None), [1, 2]), r(2, 3))
    put(r(2, 3, 4).clone(), (slice(None), T.tensor([True, False, True])), 1)
    put(r(2, 3, 4).clone(), (0, ..., slice(None, None, 2)), r(1, 1, 2))
    put(r(2, 3).clone(), T.tensor([False, True]), r(3)), put(r(2, 3).clone(), (1, 2), r())
    put(r(2, 3).clone(), 0, r(2))
    r(3, 5).float().add(r(3, 5).float().cumsum(1) / 97 + T.arange(5) / 991).median(1)
    T.searchsorted(r(2, 5).sort().values, r(2, 3), side="right"), T.searchsorted(T.arange(5), 2)
    i(2, 9, 2).unique(dim=0, return_inverse=True, return_counts=True), i(3, 4, 9).mode()
    i(5, 20).bincount(), i(5, 20).bincount(r(20).detach(), 7), T.repeat_interleave(i(3, 5))
    r(50).detach().histc(4), r(50).detach().histc(3, -1, 1.1)
    i(9, 4) << 2, 64 >> i(3, 4), i(9, 4).bitwise_left_shift(i(3, 4)), i(9, 4).bitwise_right_shift(1)
    T.zeros(2, 3), T.ones((2,), dtype=T.int32), T.zeros(size=(0, 2)), T.ones(()), T.scalar_tensor(2)
    T.full((2,), 1), T.full((2,), 1.5), T.full((), True), T.eye(2), T.eye(2, 3, dtype=T.bool)
    T.zeros(-1)
    T.zeros(2, dtype=float), T.tensor([1], dtype=bool), T.ones(2).to(int), r(2).sum(dtype=float)
    T.linspace(0, 1, 7), T.linspace(2, -1, 1), T.linspace(0, 1, 0), T.logspace(0, 2, 4, base=2)
    T.tril_indices(3, 4, -1), T.triu_indices(4, 3, 1), T.triu_indices(2, 2, -5)
    T.Tensor([1, 2]), T.LongTensor([[1]]), T.FloatTensor(2, 0), T.as_tensor([1]), T.asarray([2.0])
    T.add(r(3).detach(), 1, out=T.empty(0, dtype=T.float64))
    T.max(i(9, 2, 3), 1, out=(i(2, 2), i(2, 2)))
    """),
]
