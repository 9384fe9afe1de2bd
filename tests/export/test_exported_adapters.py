"""Adapters written alone or merged, and smaller files."""

import re
import shutil

import gguf
import numpy as np
import pytest
from model_folders import nudge
from support.llama_cpp import llama_cpp_logits, needs_llama_cpp

import wherry
from wherry.cli import main
from wherry.export import export, export_gguf
from wherry.export.file import decode, encode
from wherry.export.rounding import Survival, dithered
from wherry.models import add_lora, from_pretrained, save_adapter, save_pretrained
from wherry.tokenizer import Tokenizer

TEXT = "A target list is assigned to each of them."


def last_logits(model, tokens):
    with wherry.no_grad():
        return model(wherry.tensor([tokens]))[0, -1].numpy()


def adapted(base, folder, **options):
    model = nudge(add_lora(from_pretrained(base, dtype="auto"), 4, **options))
    save_adapter(model, folder)
    return model


def tensors_of(path):
    tensors = gguf.GGUFReader(path).tensors
    return {t.name: (t.tensor_type.name, gguf.dequantize(t.data, t.tensor_type)) for t in tensors}


@needs_llama_cpp
@pytest.mark.parametrize(
    ("name", "options", "alone"),
    [
        ("gpt2", {}, True),
        ("tinyllama", {"rows": [2, 70], "alpha": 12}, True),
        ("qwen2", {"targets": ["embed_tokens", "lm_head", "k_proj"]}, True),
        ("llama3", {"rows": [2, 70]}, False),
        ("llama3", {"targets": ["embed_tokens", "q_proj"]}, False),
        ("qwen3", {"targets": ["lm_head"]}, False),
    ],
)
def test_llama_cpp_runs_an_adapter_alone_or_merged(model_folder, tmp_path, name, options, alone):
    model = adapted(model_folder(name), tmp_path / "out", **options)
    tokens, merged = llama_cpp_logits(export_gguf(tmp_path / "out", tmp_path / "m.gguf")[0], TEXT)
    expected = last_logits(model, tokens)
    assert abs(expected - last_logits(from_pretrained(model_folder(name)), tokens)).max() > 0.05
    np.testing.assert_allclose(merged, expected, atol=0.01)
    if not alone:
        with pytest.raises(ValueError, match="tied embedding.*leave out --adapter"):
            export(tmp_path / "out", tmp_path / "a.gguf", adapter=True)
        return
    result = export(tmp_path / "out", tmp_path / "a.gguf", adapter=True)
    assert "FROM ./a-base.gguf\nADAPTER ./a.gguf\n" in result.modelfile.read_text()
    _, theirs = llama_cpp_logits(result.base, TEXT, "--lora", result.file)
    np.testing.assert_allclose(theirs, expected, atol=0.01)


def test_an_adapter_goes_on_the_file_that_it_was_trained_on(model_folder, tmp_path, capsys):
    base, _ = export_gguf(model_folder("qwen2"), tmp_path / "my base.gguf", quantize="q4_0")
    adapted(base, out := tmp_path / "out")
    tokenizer = Tokenizer(wherry.models.resolve(base))
    tokenizer.adopt_default_system("Be brief.")
    tokenizer.save(out)
    assert main(["export", str(out), "--gguf", str(out / "a.gguf"), "--adapter"]) == 0
    printed = capsys.readouterr().out
    assert f"-m '{base}' --lora {out / 'a.gguf'} --chat-template-file {out / 'a.jinja'}" in printed
    text = (out / "Modelfile").read_text()
    assert f'FROM "{base}"\nADAPTER ./a.gguf\n' in text
    assert 'SYSTEM """Be brief."""' in text
    with pytest.raises(FileExistsError, match="the model's own file"):
        export(out, base)
    with pytest.raises(ValueError, match="holds no adapter"):
        export(base, tmp_path / "b.gguf", adapter=True)


@pytest.mark.parametrize("quantize", ["q8_0", "q4_0"])
def test_a_smaller_file_has_the_blocks_of_the_gguf_package(model_folder, tmp_path, quantize):
    folder, kind = model_folder("llama2"), gguf.GGMLQuantizationType[quantize.upper()]
    whole = tensors_of(export_gguf(folder, tmp_path / "whole.gguf")[0])
    small = tensors_of(export_gguf(folder, tmp_path / "small.gguf", quantize=quantize)[0])
    for name, (_, values) in whole.items():
        if name.startswith("blk.") and values.ndim == 2:
            assert small[name][0] == kind.name
            expected = gguf.dequantize(gguf.quantize(values, kind), kind)
            np.testing.assert_array_equal(small[name][1], expected)
    assert (small["output.weight"][0], small["output_norm.weight"][0]) == ("Q8_0", "F32")


@pytest.mark.parametrize("own", ["Q4_0", "Q5_0", "Q8_0"])
@pytest.mark.parametrize("wanted", ["Q4_0", "Q8_0"])
def test_rounding_neither_erases_nor_magnifies_a_small_update(own, wanted):
    own, wanted = gguf.GGMLQuantizationType[own], gguf.GGMLQuantizationType[wanted]
    wherry.manual_seed(0)
    values = wherry.randn(1024, 1024).numpy()
    base = wherry.from_numpy(gguf.dequantize(gguf.quantize(values, own), own))
    tuned, survival = base + 0.004 * wherry.randn(base.shape), Survival()
    ready = dithered(tuned, own, wanted, wherry.Generator().manual_seed(0))
    survival.add(base, tuned, decode(encode(ready, wanted), wanted))
    # Values at the ends of a block's range cannot move outwards.
    assert survival.kept == pytest.approx(1, abs=0.2)


def test_it_says_how_much_of_an_update_survives(model_folder, tmp_path, capsys):
    base, _ = export_gguf(model_folder("qwen2"), tmp_path / "base.gguf", quantize="q4_0")
    adapted(base, tmp_path / "out")
    before = tensors_of(base)
    exact = tensors_of(export_gguf(tmp_path / "out", tmp_path / "exact.gguf")[0])
    for quantize, noisy in (("q4_0", True), ("q8_0", False)):
        path = tmp_path / f"{quantize}.gguf"
        assert (
            main(["export", str(tmp_path / "out"), "--gguf", str(path), "--quantize", quantize])
            == 0
        )
        printed, notes = capsys.readouterr()
        update, stored = (
            np.concatenate([(values - before[name][1]).ravel() for name, (_, values) in t.items()])
            for t in (exact, tensors_of(path))
        )
        said = int(re.search(r"keeps (\d+)% of the update", printed)[1]) / 100
        assert said == pytest.approx(update @ stored / (update @ update), abs=0.02)
        assert said > 0.8
        assert ("if it is worse" in notes) == noisy


def test_a_merged_folder_is_measured_against_its_base(model_folder, tmp_path, capsys):
    base = shutil.copytree(model_folder("qwen2"), tmp_path / "base")
    save_pretrained(nudge(add_lora(from_pretrained(base), 4)), out := tmp_path / "out")
    command = ["export", str(out), "--gguf", str(out / "m.gguf"), "--quantize", "q4_0"]
    assert main(command) == 0
    assert "is larger than what was trained" in capsys.readouterr().err
    assert export(out, out / "a.gguf", adapter=True).base == out / "a-base.gguf"
    shutil.rmtree(base)
    assert main(command) == 0
    assert "not measured" in capsys.readouterr().err
