"""Every layer against PyTorch's: results, gradients and buffers, eagerly and in static mode."""

import numpy as np
import pytest
from mirror import assert_same, compare, names, tensors_in

import wherry

ACTIVATIONS = [
    (f"nn.{layer}", "r(3, 4, 6) * 3")
    for layer in """
        ReLU() ReLU(True) ReLU6(True) SELU() SiLU(True) Mish() Hardswish(True) Hardsigmoid()
        Sigmoid() Tanh() LogSigmoid() Softsign() Tanhshrink() ELU(0.7,True) CELU(0.7) GELU()
        GELU('tanh') GLU() GLU(1) Hardshrink() Softshrink(0.7) Hardtanh(-2,1) LeakyReLU(0.2,True)
        PReLU() PReLU(4) Softmax(1) Softmin(-1) LogSoftmax(0) Softplus(2,5) Threshold(0.1,7,True)
        Dropout(0.5).eval() Dropout(1.0) Dropout1d(0) AlphaDropout().eval() Identity()
        Flatten() Unflatten(2,(2,3)) Linear(6,1) Linear(6,5,False)
    """.split()  # noqa: SIM905
]
NORMS = [
    ("nn.BatchNorm1d(300)", "r(70, 300) + 3"),
    ("nn.BatchNorm1d(3, momentum=None)", "r(4, 3, 5)"),
    ("nn.BatchNorm1d(3, affine=False)", "r(4, 5, 3).transpose(1, 2)"),
    ("nn.BatchNorm2d(5)", "r(3, 5, 47, 49)"),
    ("nn.BatchNorm2d(5)", "last(r(3, 5, 4, 6))"),
    ("nn.BatchNorm2d(23)", "r(70, 23, 5, 7)"),
    ("nn.BatchNorm2d(5).eval()", "r(3, 5, 4, 6)"),
    ("nn.BatchNorm2d(5, track_running_stats=False).eval()", "r(3, 5, 1, 1)"),
    ("nn.BatchNorm3d(2, momentum=0.5)", "r(2, 2, 3, 4, 5)"),
    ("nn.InstanceNorm1d(3)", "r(3, 9)"),
    ("nn.InstanceNorm2d(3, affine=True, track_running_stats=True)", "r(2, 3, 4, 5)"),
    ("nn.InstanceNorm3d(3, track_running_stats=True).eval()", "r(2, 3, 2, 4, 5)"),
    ("nn.GroupNorm(2, 6)", "r(2, 6, 4, 5)"),
    ("nn.LayerNorm([4, 5])", "r(2, 4, 5)"),
    ("nn.LayerNorm(5, bias=False)", "r(2, 4, 5)"),
    ("nn.RMSNorm(5)", "r(2, 4, 5)"),
    ("nn.LocalResponseNorm(2, 0.5)", "r(2, 5, 3, 3)"),
]
POOLS = [
    ("nn.MaxPool1d(3, 2, 1, 2)", "r(2, 3, 600)"),
    ("nn.MaxPool2d(3, 2, 1)", "r(2, 3, 12, 11).relu()"),
    ("nn.MaxPool2d(5, 1, 2)", "r(2, 6, 7).round() + r(2, 1, 1)"),
    ("nn.MaxPool2d(3, 2, 1)", "r(1, 2, 5, 5) - float('inf')"),
    ("nn.MaxPool2d(2, ceil_mode=True, return_indices=True)", "last(r(2, 3, 7, 9))"),
    ("nn.MaxPool2d(17, 3)", "r(1, 2, 20, 24)"),
    ("nn.MaxPool3d((2, 3, 2), (1, 2, 3), 1, ceil_mode=True)", "r(2, 2, 4, 6, 7)"),
    ("nn.AvgPool1d(3, 2, 1, True)", "r(3, 10)"),
    ("nn.AvgPool2d(3, 2, 1, True, False)", "r(2, 3, 8, 9)"),
    ("nn.AvgPool2d(2, divisor_override=3)", "r(2, 3, 8, 9)"),
    ("nn.AvgPool3d(2, 1, 1)", "r(1, 2, 3, 4, 5)"),
    ("nn.AdaptiveMaxPool1d(4, True)", "r(2, 3, 10)"),
    ("nn.AdaptiveMaxPool2d((3, None))", "r(2, 3, 7, 5)"),
    ("nn.AdaptiveMaxPool3d(2)", "r(2, 3, 4, 5)"),
    ("nn.AdaptiveAvgPool1d(7)", "r(2, 3, 4)"),
    ("nn.AdaptiveAvgPool2d(1)", "r(2, 3, 7, 5)"),
    ("nn.AdaptiveAvgPool3d((2, 3, 1))", "r(1, 2, 5, 7, 3)"),
]
RESIZES = [
    ("nn.Upsample(scale_factor=2)", "r(2, 3, 4, 5)"),
    ("nn.Upsample(scale_factor=1.7)", "r(1, 2, 3, 4, 5)"),
    ("nn.Upsample(7, mode='nearest-exact')", "r(2, 3, 10)"),
    ("nn.Upsample(scale_factor=2.3, mode='linear')", "r(2, 3, 7)"),
    (
        "nn.Upsample(scale_factor=0.6, mode='bilinear', recompute_scale_factor=True)",
        "r(1, 2, 9, 7)",
    ),
    ("nn.Upsample((7, 1), mode='bicubic', align_corners=True)", "r(1, 2, 4, 5)"),
    ("nn.Upsample(scale_factor=1.5, mode='bicubic')", "r(1, 2, 5, 1)"),
    ("nn.Upsample((3, 7, 4), mode='trilinear')", "r(1, 2, 4, 5, 3)"),
    ("nn.Upsample(3, mode='area')", "r(1, 2, 7, 5)"),
    ("nn.UpsamplingBilinear2d(scale_factor=2)", "r(1, 2, 3, 4)"),
    ("nn.UpsamplingNearest2d((5, 3))", "r(1, 2, 3, 4)"),
    ("F.interpolate", "r(1, 2, 17, 5), (4, 9), mode='bilinear', antialias=True"),
    ("F.interpolate", "r(1, 2, 17, 23), scale_factor=0.3, mode='bicubic', antialias=True"),
    ("nn.PixelShuffle(2)", "r(2, 8, 3, 2)"),
    ("nn.PixelUnshuffle(2)", "r(2, 3, 4, 6)"),
    ("nn.Unfold((2, 3), 2, 1, (1, 2))", "r(2, 3, 6, 7)"),
    ("nn.Fold((4, 5), 2, padding=1)", "r(2, 12, 30)"),
    ("nn.ConstantPad2d((1, -1, 0, 2), 3.5)", "r(2, 3, 4)"),
    ("nn.ZeroPad1d(2)", "r(2, 3)"),
    ("nn.ReflectionPad2d((2, 1, -1, 3))", "r(2, 3, 4, 5)"),
    ("nn.ReplicationPad3d(1)", "r(1, 2, 2, 3, 4)"),
    ("nn.CircularPad1d((3, 1))", "r(2, 3, 4)"),
]
OTHERS = [
    ("nn.Embedding(7, 4, padding_idx=2)", "ints(7, 3, 5)"),
    ("nn.Embedding(7, 4, max_norm=1.0)", "ints(7, 3, 5)"),
    ("nn.Bilinear(3, 4, 5)", "r(2, 6, 3), r(2, 6, 4)"),
    ("nn.CosineSimilarity()", "r(3, 5), r(1, 5)"),
    ("nn.PairwiseDistance(3)", "r(3, 5), r(3, 5)"),
    ("F.normalize", "r(3, 5), 1.0"),
    ("F.one_hot", "ints(5, 2, 3), 6"),
    ("F.scaled_dot_product_attention", "r(2, 5, 4), r(2, 6, 4), r(2, 6, 3), c(5, 6) > 0.3"),
]
LOSSES = [
    ("nn.MSELoss()", "r(3, 4), r(3, 4)"),
    ("nn.L1Loss(reduction='sum')", "r(3, 4), r(3, 4)"),
    ("nn.SmoothL1Loss(beta=0.5)", "r(3, 4), r(3, 4)"),
    ("nn.HuberLoss('none', 0.5)", "r(3, 4), r(3, 4)"),
    ("nn.CrossEntropyLoss(c(5), ignore_index=1, label_smoothing=0.1)", "r(9, 5), ints(5, 9)"),
    ("nn.CrossEntropyLoss(reduction='none')", "r(2, 5, 3, 4), ints(5, 2, 3, 4)"),
    ("nn.CrossEntropyLoss(c(5), label_smoothing=0.1)", "r(4, 5), u(4, 5)"),
    ("nn.CrossEntropyLoss()", "r(5), ints(5, 1)[0]"),
    ("nn.NLLLoss(c(5), ignore_index=2)", "r(4, 5, 3), ints(5, 4, 3)"),
    ("nn.BCELoss(c(4))", "u(3, 4), u(3, 4)"),
    ("nn.BCELoss(reduction='none')", "u(3, 4) * 0 + (c(3, 4) > 0.5), c(3, 4).round()"),
    ("nn.BCEWithLogitsLoss(c(4), pos_weight=c(4))", "r(3, 4) * 30, c(3, 4)"),
    ("nn.KLDivLoss(reduction='batchmean')", "r(3, 4), u(3, 4)"),
    ("nn.KLDivLoss(reduction='sum', log_target=True)", "r(3, 4), r(3, 4)"),
    ("nn.PoissonNLLLoss(full=True)", "r(3, 4), c(3, 4) * 3"),
    ("nn.SoftMarginLoss()", "r(3, 4), signs(3, 4)"),
    ("nn.MarginRankingLoss(0.3)", "r(7), r(7), signs(7)"),
    ("nn.HingeEmbeddingLoss()", "r(7), signs(7)"),
    ("nn.CosineEmbeddingLoss(0.1)", "r(7, 3), r(7, 3), signs(7)"),
    ("nn.TripletMarginLoss(swap=True)", "r(7, 3), r(7, 3), r(7, 3)"),
]
PACKED = "nn.utils.rnn.pack_padded_sequence(r(5, 3, 4), [2, 5, 3], enforce_sorted=False)"
RECURRENT = [
    ("nn.RNNCell(4, 3, nonlinearity='relu')", "r(2, 4), r(2, 3)"),
    ("nn.GRUCell(4, 3, bias=False)", "r(4)"),
    ("nn.LSTMCell(4, 3)", "r(2, 4), (r(2, 3), r(2, 3))"),
    ("nn.RNN(4, 3, 2, 'relu', True, True)", "r(2, 5, 4), r(2, 2, 3)"),
    ("nn.GRU(4, 3, 2, bidirectional=True)", "r(5, 4), r(4, 3)"),
    ("nn.LSTM(4, 3, 2, batch_first=True, dropout=0.5).eval()", "r(2, 5, 4)"),
    ("nn.LSTM(4, 5, 2, bidirectional=True, proj_size=2)", "r(5, 3, 4), (r(4, 3, 2), r(4, 3, 5))"),
    ("nn.LSTM(4, 3, bidirectional=True)", f"{PACKED}, (r(2, 3, 3), r(2, 3, 3))"),
    ("nn.utils.rnn.pad_packed_sequence", f"{PACKED}, True, 7.0, 6"),
    ("nn.utils.rnn.pad_sequence", "[r(2, 3), r(4, 3)], padding_side='left'"),
]
CAUSAL = "nn.Transformer.generate_square_subsequent_mask(5)"
PADDING = "T.arange(6) >= T.tensor([[6], [4]])"
ATTENTION = [
    ("nn.MultiheadAttention(8, 2)", "*[r(5, 2, 8)] * 3"),
    ("nn.MultiheadAttention(8, 2, bias=False)", "r(5, 8), r(6, 8), r(6, 8), c(6) > 0.8"),
    (
        "nn.MultiheadAttention(8, 2, kdim=3, vdim=4, batch_first=True)",
        f"r(2, 5, 8), r(2, 6, 3), r(2, 6, 4), {PADDING}, False, c(4, 5, 6) > 0.8",
    ),
    (
        "nn.MultiheadAttention(8, 4, add_bias_kv=True, add_zero_attn=True)",
        "r(5, 2, 8), r(6, 2, 8), r(6, 2, 8), attn_mask=r(5, 6), average_attn_weights=False",
    ),
    (
        "nn.TransformerEncoderLayer(8, 2, 16, 0.0, 'gelu', batch_first=True, norm_first=True)",
        f"r(2, 5, 8), {CAUSAL}, is_causal=True",
    ),
    (
        "nn.Transformer(8, 2, 2, 2, 16, 0.0)",
        f"r(6, 2, 8), r(5, 2, 8), tgt_mask={CAUSAL}, src_key_padding_mask={PADDING}, "
        f"memory_key_padding_mask={PADDING}",
    ),
]
CASES = ACTIVATIONS + NORMS + POOLS + RESIZES + OTHERS + LOSSES + RECURRENT + ATTENTION


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize("static", [False, True], ids=["eager", "static"])
@pytest.mark.parametrize(("layer", "arguments"), CASES)
def test_matches_pytorch(layer, arguments, static):
    compare(layer, arguments, static=static, tolerance=2e-5)


@pytest.mark.parametrize(("layer", "arguments"), NORMS + POOLS + RESIZES)
def test_matches_pytorch_in_float64(layer, arguments):
    compare(layer, arguments, dtype=np.float64, tolerance=1e-11)


def test_batch_norm_is_accurate_when_the_first_value_is_an_outlier():
    outlier = "T.zeros(2, 2, 200, 200).index_put((T.tensor(0),) * 4, T.tensor(1e4))"
    compare("nn.BatchNorm2d(2)", f"r(2, 2, 200, 200) + {outlier}")


def test_max_pool_passes_nan_on():
    holes = "r(2, 6, 7).masked_fill(c(2, 6, 7) > 0.85, float('nan'))"
    compare("nn.MaxPool2d(3, 2, 1)", holes)
    compare("nn.MaxPool2d(3, 2, 1, return_indices=True)", holes)


@pytest.mark.filterwarnings("ignore:autocast")
@pytest.mark.parametrize(("layer", "arguments"), RECURRENT + ATTENTION)
def test_autocast_stays_near_float32(layer, arguments):
    def run(enabled):
        wherry.manual_seed(0)
        scope = names(wherry)
        function, (args, kwargs) = eval(f"{layer}, args({arguments})", scope)
        with wherry.autocast("cpu", enabled=enabled):
            result = tensors_in(function(*args, **kwargs))[0].float()
        result.sum().backward()
        return result

    assert_same(run(True), run(False), 0.05)
