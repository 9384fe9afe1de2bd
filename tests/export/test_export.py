import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from support.folders import ollama_prompt
from support.llama_cpp import llama_cpp_logits, llama_cpp_text, needs_llama_cpp
from transformers import AutoModelForCausalLM, AutoTokenizer

from wherry.cli import main
from wherry.export import export, export_gguf
from wherry.generation import generate
from wherry.models import from_pretrained
from wherry.tokenizer import Tokenizer

TEXT = "The value's  12345 names,\n\n in Zürich 日本: a target list is assigned to each of them."


def logits(folder, ids, **options):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0, -1].numpy()


@needs_llama_cpp
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *(
            (name, "float32")
            for name in ("gpt2", "llama2", "tinyllama", "llama3", "qwen2", "qwen3")
        ),
        ("gpt2", "float16"),
        ("llama3", "bfloat16"),
    ],
)
def test_llama_cpp_gives_the_tokens_and_logits_of_transformers(model_folder, tmp_path, name, dtype):
    folder = model_folder(name, dtype)
    path, _ = export_gguf(folder, tmp_path / "m.gguf")
    tokens, theirs = llama_cpp_logits(path, TEXT)
    ids = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    assert tokens == ids
    # llama.cpp computes GELU from a float16 table, and rounds activations to the weights' dtype.
    tolerance = 0.15 if dtype == "bfloat16" else 0.02 if name == "gpt2" else 1e-3
    np.testing.assert_allclose(theirs, logits(folder, ids), atol=tolerance)


@pytest.mark.parametrize(
    ("name", "splitter", "source", "target"),
    [
        ("gpt2", "gpt-2", "transformer.h.1.mlp.c_fc.weight", "blk.1.ffn_up.weight"),
        ("tinyllama", "default", "model.layers.1.self_attn.q_proj.bias", "blk.1.attn_q.bias"),
        ("llama3", "llama-bpe", "model.layers.0.self_attn.k_proj.weight", "blk.0.attn_k.weight"),
        ("qwen2", "qwen2", "model.layers.0.self_attn.k_proj.weight", "blk.0.attn_k.weight"),
        ("qwen3", "qwen2", "model.layers.0.self_attn.k_norm.weight", "blk.0.attn_k_norm.weight"),
    ],
)
def test_the_file_has_the_splitter_and_layout_of_its_family(
    model_folder, tmp_path, name, splitter, source, target
):
    folder = model_folder(name, "bfloat16")
    reader = gguf.GGUFReader(export_gguf(folder, tmp_path / "m.gguf")[0])
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = model.state_dict()[source].numpy()
    if name == "gpt2":
        expected = expected.T
    elif "llama" in name:
        expected = expected[[r - r % 16 + r % 16 // 2 + r % 2 * 8 for r in range(len(expected))]]
    stored = tensors[target]
    np.testing.assert_array_equal(gguf.dequantize(stored.data, stored.tensor_type), expected)
    assert stored.tensor_type.name == ("BF16" if expected.ndim == 2 else "F32")
    assert reader.fields["tokenizer.ggml.pre"].contents() == splitter
    assert len(reader.fields["tokenizer.ggml.tokens"].data) == model.config.vocab_size
    assert ("output.weight" in tensors) != model.config.tie_word_embeddings
    if name == "llama3":
        scaled = 500.0 ** -(np.arange(8) / 8) / tensors["rope_freqs.weight"].data
        np.testing.assert_allclose(scaled, model.model.rotary_emb.inv_freq, rtol=1e-5)


def test_the_modelfile_has_the_template_and_stop_token(model_folder, tmp_path, capsys):
    target = tmp_path / "new" / "my model.gguf"
    assert main(["export", str(model_folder("llama3")), "--gguf", str(target)]) == 0
    assert "ollama create" in capsys.readouterr().out
    text = (target.parent / "Modelfile").read_text()
    assert 'FROM "./my model.gguf"\n' in text
    assert "{{ if eq $i 0 }}<|start_header_id|>user<|end_header_id|>\n\n{{ end }}" in text
    assert "{{ if $last }}<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n{{" in text
    assert 'PARAMETER stop "<|eot_id|>"\n' in text
    assert "<|begin_of_text|>" not in text


def test_only_files_that_an_export_writes_are_replaced(model_folder, tmp_path):
    for _ in range(2):
        paths = export_gguf(model_folder("gpt2"), tmp_path / "m.gguf")
    for path in reversed(paths):
        path.write_text("mine")
        with pytest.raises(FileExistsError, match=path.name):
            export_gguf(model_folder("gpt2"), paths[0])
        assert path.read_text() == "mine"


def test_what_llama_cpp_would_run_differently_is_refused(model_folder, tmp_path):
    with pytest.raises(ValueError, match="its activation, relu"):
        export_gguf(model_folder("gpt2", activation_function="relu"), tmp_path / "out" / "m.gguf")
    folder = shutil.copytree(model_folder("llama3"), tmp_path / "model")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": "x+"}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(ValueError, match=r"cannot split text by \['x\+'\]"):
        export_gguf(folder, tmp_path / "out" / "m.gguf")
    assert not (tmp_path / "out").exists()


@needs_llama_cpp
def test_llama_cpp_continues_a_text_as_wherry_does(model_folder, tmp_path):
    folder = model_folder("qwen3")
    path, _ = export_gguf(folder, tmp_path / "m.gguf")
    ours = generate(from_pretrained(folder), Tokenizer(folder), TEXT, max_tokens=12, raw=True)
    assert llama_cpp_text(path, TEXT, 12) == "".join(ours)


def test_the_stop_token_of_the_template_is_written_and_a_spare_token_is_not(model_folder, tmp_path):
    rows = Tokenizer(model_folder("qwen2")).vocab_size
    folder = shutil.copytree(model_folder("qwen2", vocab_size=rows), tmp_path / "model")
    tokenizer = AutoTokenizer.from_pretrained(folder, eos_token="<|endoftext|>")
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, 2, 3]}))
    path, modelfile = export_gguf(folder, tmp_path / "m.gguf")
    fields = gguf.GGUFReader(path).fields
    ids = {name[15:-9]: f.contents() for name, f in fields.items() if name.endswith("_token_id")}
    assert len(fields["tokenizer.ggml.tokens"].data) == rows == tokenizer.pad_token_id
    assert "padding" not in ids
    assert tokenizer.decode([ids["eos"], ids["eot"]]) == "<|endoftext|><|im_end|>"
    assert 'PARAMETER stop "<|im_end|>"\n' in modelfile.read_text()


def test_a_start_token_that_the_template_lacks_is_reported(model_folder, tmp_path):
    (note,) = export(model_folder("tinyllama"), tmp_path / "m.gguf").notes
    assert "begin a chat with '<s>'" in note
    assert not export(model_folder("llama3"), tmp_path / "m.gguf").notes


SYSTEM = 'Route it\'s "text" {{ to }} {% one %}\n\\n of: café, 日本.'
HISTORY = [
    {"role": role, "content": text}
    for role, text in (("user", "Hello."), ("assistant", "Welcome."), ("user", "Where?"))
]


@pytest.mark.parametrize("name", ["qwen2", "tinyllama"])
def test_a_default_system_prompt_reaches_transformers_and_the_modelfile(
    model_folder, tmp_path, name
):
    folder = shutil.copytree(model_folder(name), tmp_path / "model")
    before, tokenizer = Tokenizer(folder), Tokenizer(folder)
    for text in ("An earlier one.", SYSTEM):
        tokenizer.adopt_default_system(text)
    tokenizer.save(folder)
    theirs = AutoTokenizer.from_pretrained(folder)
    _, modelfile = export_gguf(folder, tmp_path / "m.gguf")
    assert f'SYSTEM """{SYSTEM}"""' in modelfile.read_text()
    default, other = ({"role": "system", "content": text} for text in (SYSTEM, "Another."))
    for chat in (HISTORY, HISTORY[1:]):
        for given, meant in ((chat, [default, *chat]), ([other, *chat], [other, *chat])):
            expected = before.render(meant, prompt=True)
            assert Tokenizer(folder).render(given, prompt=True) == expected
            options = {"add_generation_prompt": True, "tokenize": False}
            assert theirs.apply_chat_template(given, **options) == expected
            assert ollama_prompt(modelfile, given) == expected
