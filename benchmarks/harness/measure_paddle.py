"""The reference workloads in PaddlePaddle: eager, eager on its oneDNN kernels, or to_static."""

import itertools

import paddle
from paddle import nn
from paddle.nn import functional as F

from harness import workloads
from harness.workloads import RESNET_WIDTHS

weights = workloads.Weights()


def with_weight(layer, value):
    layer.weight.set_value(value)
    return layer


def linear(inputs, outputs):
    return with_weight(nn.Linear(inputs, outputs), weights.draw(outputs, inputs).T.copy())


def embedding(rows, width):
    return with_weight(nn.Embedding(rows, width), weights.draw(rows, width))


def convolution(inputs, outputs, size, stride):
    layer = nn.Conv2D(inputs, outputs, size, stride, size // 2, bias_attr=False)
    with_weight(layer, weights.draw(outputs, inputs, size, size))
    return nn.Sequential(layer, nn.BatchNorm2D(outputs))


class Block(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = linear(width, 3 * width), linear(width, width)
        self.up, self.down = linear(width, 4 * width), linear(4 * width, width)

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.qkv(self.ln_1(x)).reshape([batch, length, 3 * self.heads, -1])
        q, k, v = paddle.split(parts, 3, axis=2)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(mixed.reshape([batch, length, width]))
        return x + self.down(F.gelu(self.up(self.ln_2(x)), approximate=True))


class GPT2(nn.Layer):
    def __init__(self, layers, width, heads, vocab, context):
        super().__init__()
        self.wte, self.wpe = embedding(vocab, width), embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens):
        x = self.blocks(self.wte(tokens) + self.wpe(paddle.arange(tokens.shape[1])))
        return paddle.matmul(self.ln_f(x).flatten(0, 1), self.wte.weight, transpose_y=True)


class Residual(nn.Layer):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = convolution(inputs, outputs, 3, stride)
        self.second = convolution(outputs, outputs, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet18():
    stem = convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2D(3, 2, 1)
    blocks = [Residual(a, b, b // a) for a, b in itertools.pairwise(RESNET_WIDTHS)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2D(1), nn.Flatten(), linear(512, 1000))


def mlp():
    return nn.Sequential(linear(64, 64), nn.ReLU(), linear(64, 64), nn.ReLU(), linear(64, 10))


def main():
    args = workloads.make_parser(__doc__, ["eager", "onednn", "static"]).parse_args()
    paddle.set_device("cpu")
    if args.workload == "gpt2":
        model = GPT2(**workloads.gpt2_size(args))
    else:
        model = resnet18() if args.workload == "resnet18" else mlp()
    parameters = model.parameters()
    if args.workload == "resnet18":
        optimizer = paddle.optimizer.Momentum(workloads.SGD_LR, workloads.SGD_MOMENTUM, parameters)
    else:
        optimizer = paddle.optimizer.AdamW(workloads.ADAMW_LR, parameters=parameters)
    if args.mode == "onednn":
        paddle.set_flags({"FLAGS_use_onednn": True})
    if args.mode == "static":
        model = paddle.jit.to_static(model, full_graph=True)
    inputs, targets = map(paddle.to_tensor, workloads.make_batch(args))

    def step():
        optimizer.clear_grad(set_to_zero=False)
        loss = F.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    workloads.report(paddle, args, step)


if __name__ == "__main__":
    main()
