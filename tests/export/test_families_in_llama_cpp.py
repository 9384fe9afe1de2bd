"""Each family's export, in llama.cpp and read back."""

import gguf
import jinja2
import numpy as np
import pytest
import torch
from model_folders import KINDS, nudge, reference, write_model
from support.gguf_files import rewritten
from support.llama_cpp import llama_cpp_logits, llama_cpp_text, needs_llama_cpp

import wherry
from wherry.export import export, export_gguf
from wherry.generation import generate
from wherry.models import add_lora, from_pretrained, resolve, save_adapter
from wherry.tokenizer import Tokenizer

TEXT = "Twenty or more bytes, 12."
# Settings of the tests' models that llama.cpp has no way to compute.
CHANGES = {
    "mistral": {"sliding_window": 64},
    "smollm3": {"num_hidden_layers": 4, "no_rope_layer_interval": 4, "use_sliding_window": False},
    "phi3": {"sliding_window": None},
    "gemma3": {"attention_bias": False},
    "gemma3-vision": {},
    "gemma4": {
        "layer_types": [*["sliding_attention", "full_attention"] * 2, "full_attention"],
        "num_kv_shared_layers": 3,
    },
    "gemma4-vision": {},
    "granite": {},
    "granite4": {},
    "qwen3_5": {"linear_value_head_dim": 8},
    "lfm2": {"conv_bias": False},
}


def export_family(kind, folder):
    family, settings = KINDS[kind]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(KINDS, kind, (family, settings | CHANGES[kind]))
        write_model(folder / "model", kind)
    return folder / "model", export_gguf(folder / "model", folder / "m.gguf")[0]


@pytest.fixture(scope="module", params=CHANGES)
def exported(request, tmp_path_factory):
    return export_family(request.param, tmp_path_factory.mktemp("family"))


def last_logits(model, tokens):
    with wherry.no_grad():
        return model(wherry.tensor([tokens]))[0, -1].numpy()


@needs_llama_cpp
def test_llama_cpp_gives_the_logits_of_transformers_and_our_text(exported):
    folder, path = exported
    tokens, theirs = llama_cpp_logits(path, TEXT)
    tokenizer = Tokenizer(folder)
    assert tokens == tokenizer.encode(TEXT)
    with torch.no_grad():
        expected = reference(folder)(torch.tensor([tokens])).logits[0, -1]
    # llama.cpp computes GELU from a float16 table.
    np.testing.assert_allclose(theirs, expected, atol=0.02)
    ours = generate(from_pretrained(folder), tokenizer, TEXT, max_tokens=6, raw=True)
    assert llama_cpp_text(path, TEXT, 6).startswith("".join(ours))


def test_it_reads_back_and_can_be_saved_for_transformers(exported, tmp_path):
    folder, path = exported
    tokens, model = Tokenizer(resolve(path)).encode(TEXT), from_pretrained(path)
    expected = last_logits(from_pretrained(folder), tokens)
    np.testing.assert_allclose(last_logits(model, tokens), expected, atol=1e-4)
    wherry.models.save_pretrained(model, tmp_path)
    with torch.no_grad():
        again = reference(tmp_path)(torch.tensor([tokens])).logits[0, -1]
    np.testing.assert_allclose(again, expected, atol=1e-4)


@needs_llama_cpp
def test_an_adapter_trained_on_the_file_runs_on_it(exported, tmp_path):
    _, path = exported
    model = nudge(add_lora(from_pretrained(path), 4, alpha=48))
    save_adapter(model, tmp_path / "adapter")
    result = export(tmp_path / "adapter", tmp_path / "a.gguf", adapter=True)
    assert result.base == path
    tokens, theirs = llama_cpp_logits(path, TEXT, "--lora", result.file)
    expected = last_logits(model, tokens)
    assert abs(expected - last_logits(from_pretrained(path), tokens)).max() > 0.1
    np.testing.assert_allclose(theirs, expected, atol=0.02)


@needs_llama_cpp
def test_an_adapter_on_a_joined_mlp_is_taken_apart(tmp_path):
    folder, _ = export_family("granite4", tmp_path)
    model = nudge(add_lora(from_pretrained(folder), 4, alpha=48))
    save_adapter(model, tmp_path / "adapter")
    result = export(tmp_path / "adapter", tmp_path / "a.gguf", adapter=True)
    tokens, theirs = llama_cpp_logits(result.base, TEXT, "--lora", result.file)
    np.testing.assert_allclose(theirs, last_logits(model, tokens), atol=1e-3)


def test_joined_tensors_are_read_and_get_one_adapter(tmp_path):
    _, path = export_family("qwen3_5", tmp_path)
    joined = {
        "0.attn_qkv_gate": ("0.attn_qkv", "0.attn_gate"),
        "0.ssm_beta_alpha": ("0.ssm_beta", "0.ssm_alpha"),
        "1.attn_qkv": ("1.attn_q", "1.attn_k", "1.attn_v"),
    }
    names = {f"blk.{old}.weight": f"blk.{new}.weight" for new in joined for old in joined[new]}
    logits, updates = [], []
    for base in (path, rewritten(path, tmp_path / "joined.gguf", names=names)):
        targets = ["in_proj_z", "in_proj_qkv", "in_proj_a", "in_proj_b", "q_proj", "k_proj"]
        wherry.manual_seed(0)
        model = nudge(add_lora(from_pretrained(base), 4, targets=targets))
        logits.append(last_logits(model, [*range(9)]))
        save_adapter(model, out := tmp_path / base.stem)
        reader = gguf.GGUFReader(export(out, out / "a.gguf", adapter=True).file)
        f = {tensor.name: tensor.data for tensor in reader.tensors}
        updates.append({n[:-7]: f[n] @ (a := f[n[:-1] + "a"]) / len(a) for n in f if n[-1] == "b"})
    np.testing.assert_array_equal(*logits)
    apart, together = updates
    apart["blk.1.attn_v.weight"] = np.zeros_like(apart["blk.1.attn_k.weight"])
    assert not names.keys() & together.keys()
    for new in {*names.values()}:
        expected = np.concatenate([apart[old] for old in names if names[old] == new])
        np.testing.assert_allclose(together[new], expected, atol=1e-7)


def test_lfm2_as_ollama_published_it(tmp_path):
    _, path = export_family("lfm2", tmp_path)
    keys = {"lfm2.feed_forward_length": 12288, "tokenizer.ggml.pre": "default"}
    names = {"token_embd_norm.weight": "output_norm.weight"}
    other = rewritten(path, tmp_path / "other.gguf", keys, names=names)
    np.testing.assert_array_equal(*(last_logits(from_pretrained(p), [1, 2]) for p in (path, other)))
    split = Tokenizer(resolve(other)).backend.pre_tokenizer.pre_tokenize_str("(a")
    assert [word for word, _ in split] == ["(a"]


@pytest.mark.parametrize(("ending", "size"), [("", "small"), ("<channel|>", "large")])
def test_gemma4_is_kept_from_thinking_as_it_was_in_training(tmp_path, ending, size):
    folder, _ = export_family("gemma4", tmp_path)
    (folder / "chat_template.jinja").write_text(
        "{{ '<|think|>' if enable_thinking else '' }}"
        "{% for m in messages %}<|turn>{{ m.content }}{% endfor %}" + ending
    )
    path, modelfile = export_gguf(folder, tmp_path / "m.gguf")
    assert f"RENDERER gemma4-{size}\nPARSER passthrough\n" in modelfile.read_text()
    template = jinja2.Template(Tokenizer(resolve(path)).template, trim_blocks=True)
    text = template.render(messages=[{"content": "Hi"}], enable_thinking=True)
    assert text == "<|turn>Hi" + ending


@pytest.mark.parametrize(
    ("kind", "what"),
    [
        ("smollm3", "layers without rotation"),
        ("gemma3", "its biases"),
        ("gemma4", "layers to share keys from"),
        ("qwen3_5", "linear_value_head_dim"),
        ("lfm2", "conv_bias"),
    ],
)
def test_what_llama_cpp_lacks_is_refused(tmp_path, kind, what):
    with pytest.raises(ValueError, match=what):
        export_gguf(write_model(tmp_path / "model", kind), tmp_path / "m.gguf")


@pytest.mark.parametrize(("kind", "context"), [("mistral", 7), ("phi3", 24)])
def test_the_context_ends_where_llama_cpp_would_differ(tmp_path, kind, context):
    result = export(write_model(tmp_path / "model", kind), tmp_path / "m.gguf")
    assert result.context == context
    assert f"PARAMETER num_ctx {context}\n" in result.modelfile.read_text()
