"""The generator: what it derives from a declaration, and how it refuses a wrong one."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import wherry
from opgen.model import DeclarationError
from opgen.read import read_families

TOOLS = Path(__file__).resolve().parents[2] / "tools"
GOOD = """\
- op: "twice(x: Tensor) -> Tensor"
  elementwise: true
- op: "scale(x: Tensor, y: Tensor) -> Tensor"
  elementwise: true
"""


def read(folder, lines):
    (folder / "ops").mkdir(exist_ok=True)
    (folder / "ops" / "toy.yaml").write_text(GOOD + textwrap.indent(lines, "  ") + "\n")
    return read_families(folder / "ops")["toy"][-1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("reuses: {out: [x]}", "'reuses' is not one of its keys"),
        ("reuse: {out: [z]}", "'z' is not one of its tensor arguments"),
        ("reuse: {result: [x]}", "'result' is not one of its outputs"),
        ("inplace: [x, y]", "a different tensor for each output"),
        ("grad: {z: grad}", "'z' is not one of its tensor arguments"),
        ("grad: {x: grad, 'x, y': f(grad)}", "given twice"),
        ("elementwise: true", "given twice"),
        ("scratch: maybe", "true or false"),
        ("split: 'n, n -> n'", "an elementwise op and a collective take no 'split'"),
        ("view: x", "a view has one tensor argument"),
        ("no_need_buffer: [y]\ngrad: {x: grad * y}", "lists y, but the gradient of x reads"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, line, cause):
    with pytest.raises(DeclarationError) as caught:
        read(tmp_path, line)
    assert str(caught.value).startswith("ops/toy.yaml:5: scale: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ("'n, n -> n'", "the axes of 'x -> out'"),
        ("'n? -> n'", "cannot read the axes"),
        ("{axes: 'n -> n', starts: {m: first}}", "'starts' maps an axis"),
        ("{axes: 'n -> n', start: first}", "not one of its split's keys"),
    ],
)
def test_a_mistake_in_a_split_is_named(tmp_path, split, cause):
    op = '- op: "part(x: Tensor, first: int) -> Tensor"\n  shape: x.shape\n'
    (tmp_path / "toy.yaml").write_text(f"{op}  split: {split}\n")
    with pytest.raises(DeclarationError, match=r"toy.yaml:3: part: ") as caught:
        read_families(tmp_path)
    assert cause in str(caught.value)


def test_a_mistake_fails_the_generator(tmp_path):
    (tmp_path / "toy.yaml").write_text(GOOD + GOOD)
    arguments = ["--ops", tmp_path, "--src", tmp_path, "--out", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-m", "opgen", *arguments], cwd=TOOLS, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "toy.yaml:5: twice: declared already" in done.stderr
    assert not (tmp_path / "out").exists()


def test_only_mentions_of_data_are_saved(tmp_path):
    op = read(
        tmp_path, "no_need_buffer: [x]\ngrad: {x: 'f(grad * y, x.shape)', y: out / y.numel()}"
    )
    assert [gradient.data for gradient in op.gradients] == [{"y"}, {"out"}]


def test_python_reads_the_declarations():
    mul = wherry.ops.schema("mul")
    assert (mul.reuse, mul.inplace, mul.view) == ({"out": ["a", "b"]}, ["a"], None)
    assert (mul.saves(["a"]), mul.no_need_buffer(["a"])) == (["b"], ["a"])
    assert (mul.saves(["a", "b"]), mul.no_need_buffer(["a", "b"])) == (["a", "b"], [])
    assert wherry.ops.schema("squeeze").view == "x"
    assert wherry.ops.schema("add_n").reuse == {"out": ["terms"]}
    assert len(wherry.ops.schema("adam_update").reuse) == 3
    assert {"mul", "linear", "detach"} <= set(wherry.ops.names())
    with pytest.raises(ValueError, match="no op named 'nothing'"):
        wherry.ops.schema("nothing")
