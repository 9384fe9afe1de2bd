"""A GGUF file as the model."""

import hashlib
import itertools
import json
import random
import shutil
import time
from types import SimpleNamespace

import gguf
import pytest
from gguf import GGMLQuantizationType as Type
from support.gguf_files import in_blocks, rewritten, unpacked
from support.llama_cpp import llama_cpp_logits, needs_llama_cpp, run
from support.mock_hub import hub  # noqa: F401

import wherry
from wherry.export import export_gguf
from wherry.models import UnsupportedModelError, from_pretrained, resolve
from wherry.models.source import Source, _gguf_in
from wherry.testing import assert_close
from wherry.tokenizer import Tokenizer

TEXT = "The value's  12345 names,\n\n in Zürich 日本: a    target list is assigned to each."
CHAT = [{"role": "user", "content": "Which name?"}]


def logits(model):
    with wherry.no_grad():
        return from_pretrained(model, dtype="auto")(wherry.arange(3, 43).view(1, -1))


@pytest.fixture
def small(model_folder, tmp_path):
    return export_gguf(model_folder("llama3"), tmp_path / "small.gguf")[0]


@pytest.mark.parametrize("name", ["gpt2", "llama2", "tinyllama", "llama3", "qwen2", "qwen3"])
def test_an_export_reads_back_as_the_same_model(model_folder, tmp_path, name):
    folder = model_folder(name, "bfloat16")
    path, _ = export_gguf(folder, tmp_path / "m.gguf")
    assert_close(logits(path), logits(folder), rtol=1e-4, atol=1e-4)
    before, after = Tokenizer(folder), Tokenizer(resolve(path))
    assert after.encode(TEXT) == before.encode(TEXT)
    assert after.decode(after.encode(TEXT, start=False)) == TEXT
    assert after.stop_ids == before.stop_ids
    if before.template:
        assert after.render(CHAT).endswith(before.render(CHAT))


@needs_llama_cpp
@pytest.mark.parametrize(
    ("name", "splitter"),
    [
        ("tinyllama", None),
        *(("qwen2", s) for s in ("smollm", "qwen35", "gpt-4o", "tekken", "default")),
    ],
)
def test_the_tokens_are_those_of_llama_cpp(model_folder, tmp_path, name, splitter):
    path, _ = export_gguf(model_folder("llama3" if splitter else name), tmp_path / "first.gguf")
    path = rewritten(path, tmp_path / "m.gguf", {"tokenizer.ggml.pre": splitter})
    text = TEXT + " It'S inCamel/\ncafe\u0301 x=+1" + ("<|eot_id|>a" if splitter else "</s>a")
    (tmp_path / "text").write_text(text)
    theirs = run("llama-tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--log-disable")
    assert Tokenizer(resolve(path)).encode(text) == json.loads(theirs)


def test_every_type_gives_the_logits_of_its_unpacked_weights(model_folder, tmp_path):
    folder = model_folder("qwen3", hidden_size=256, num_attention_heads=8)
    names = "Q4_K Q8_0 Q4_0 Q5_K Q4_1 Q5_0 Q6_K Q5_1 F16 BF16 F32"
    kinds, used = itertools.cycle(Type[name] for name in names.split()), set()

    def mixed(name, data, kind):
        if data.ndim == 2 and data.shape[1] == 256:
            used.add(kind := next(kinds))
            return in_blocks(data, kind), kind
        return data, kind

    path = rewritten(export_gguf(folder, tmp_path / "a.gguf")[0], tmp_path / "b.gguf", None, mixed)
    assert len(used) == 11
    expected = logits(unpacked(path, tmp_path / "c.gguf"))
    assert_close(logits(path), expected, rtol=1e-3, atol=1e-3)


@needs_llama_cpp
def test_a_file_that_llama_cpp_quantized_and_split(small, tmp_path):
    run("llama-quantize", small, tmp_path / "q.gguf", "Q8_0", 1)
    run("llama-gguf-split", "--split-max-tensors", 12, tmp_path / "q.gguf", tmp_path / "part")
    first, second = sorted(tmp_path.glob("part-*"))
    tokens, theirs = llama_cpp_logits(unpacked(tmp_path / "q.gguf", tmp_path / "f.gguf"), TEXT)
    with wherry.no_grad():
        ours = from_pretrained(first)(wherry.tensor([tokens]))[0, -1]
    assert_close(ours, wherry.tensor(theirs), rtol=0, atol=2e-3)
    with pytest.raises(ValueError, match="one part of a split model"):
        Source(shutil.copy(first, tmp_path / "renamed.gguf"))
    second.unlink()
    with pytest.raises(FileNotFoundError, match=second.name):
        Source(first)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"general.architecture": "mamba"}, "unknown architecture 'mamba'.*llama"),
        ({"llama.expert_count": 8}, "mixture of experts"),
        ({"general.type": "adapter"}, "is an adapter"),
        ({"llama.block_count": 3}, "lacks blk.2"),
        ({"llama.block_count": 1}, "has no 'blk.1"),
        ({"llama.block_count": None}, "block_count must be"),
        ({"llama.feed_forward_length": 64}, r"ffn_gate.weight is \[96, 64\]"),
        ({"llama.rope.dimension_count": 8}, "rope.dimension_count"),
        ({"tokenizer.ggml.pre": "chameleon"}, "tokenizer.ggml.pre = 'chameleon'"),
        ({"tokenizer.ggml.model": "rwkv"}, "tokenizer.ggml.model = 'rwkv'"),
        ({"tokenizer.ggml.token_type": [1, 1]}, "token_type must be"),
    ],
)
def test_what_wherry_would_misread_is_refused(small, tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        Source(rewritten(small, tmp_path / "odd.gguf", keys))


def test_another_type_is_named_in_the_refusal(model_folder, tmp_path):
    path, _ = export_gguf(
        model_folder("qwen3", hidden_size=256, num_attention_heads=8), tmp_path / "a.gguf"
    )

    def narrow(name, data, kind):
        return (in_blocks(data, Type.Q2_K), Type.Q2_K) if "attn_v" in name else (data, kind)

    with pytest.raises(UnsupportedModelError, match="type Q2_K, such as 'blk.1.attn_v"):
        Source(rewritten(path, tmp_path / "b.gguf", None, narrow))


def test_a_cut_or_damaged_file_gets_a_quick_error(small, tmp_path):
    data, path = small.read_bytes(), tmp_path / "bad.gguf"
    header = min(stored.offset for _, stored in Source(small).gguf.tensors.values())
    for size in (0, 3, 20, 100, header // 2, header - 40, header + 9, len(data) - 40):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match="bad.gguf is truncated"):
            Source(path)
    for start, message in (
        (b"version https://git-lfs", "Git LFS"),
        (b"GGUF\0\0\0\3", "big-endian"),
    ):
        path.write_bytes(start + data[8:])
        with pytest.raises(ValueError, match=message):
            Source(path)
    generator, refused = random.Random(0), 0
    for trial in range(60):
        place = generator.choice([generator.randrange(1200), header - generator.randrange(2000)])
        bad = tmp_path / f"bad{trial}.gguf"
        bad.write_bytes(data[:place] + generator.randbytes(4) + data[place + 4 :])
        try:
            Source(bad)
        except ValueError as error:
            assert bad.name in str(error)
            refused += 1
    assert refused > 30


def test_tokens_past_the_embedding_are_left_out(small, tmp_path):
    fields = gguf.GGUFReader(small).fields
    more = {"tokenizer.ggml.tokens": "<image>", "tokenizer.ggml.token_type": 1}
    keys = {key: [*fields[key].contents(), item] for key, item in more.items()}
    longer = rewritten(small, tmp_path / "longer.gguf", keys)
    assert Tokenizer(resolve(longer)).vocab_size == Source(longer).config.vocab_size


def test_a_file_that_changes_is_noticed(small):
    source = Source(small)
    time.sleep(0.01)
    small.write_bytes(small.read_bytes())
    with pytest.raises(OSError, match="changed after"):
        source.open()


def test_a_quantization_on_the_hub(hub, small, tmp_path, monkeypatch):  # noqa: F811
    hub.models["m-GGUF"] = folder = tmp_path / "repository"
    folder.mkdir()
    shutil.copy(small, folder / "m-1.5b.f16.gguf")
    for name in ("m-1.5b-BF16.gguf", "mmproj-F16.gguf", "m-1.5b-Q4_K_S.gguf"):
        (folder / name).write_text("another file")
    source = Source("someone/m-GGUF:F16")
    assert (hub.downloaded, source.download_bytes) == ([], small.stat().st_size)
    assert source.config == Source(small).config
    source.download()
    assert hub.downloaded == ["m-1.5b.f16.gguf"]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_close(logits("someone/m-GGUF:f16"), logits(small))
    with pytest.raises(FileNotFoundError, match="no Q4_K_M file. It has BF16, F16, Q4_K_S"):
        Source("someone/m-GGUF")


@pytest.mark.parametrize(
    ("wanted", "file"),
    [
        ("latest", "m.q4_k_m.gguf"),
        ("UD-Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("m-BF16.gguf", "m-BF16.gguf"),
        ("F16", "large/m-F16-00001-of-00002.gguf"),
    ],
)
def test_a_file_on_the_hub_is_found_as_people_name_it(wanted, file):
    files = ["m-BF16.gguf", "m-IQ4_K_M.gguf", "mmproj-F16.gguf", file]
    assert _gguf_in(SimpleNamespace(name="m", files=files), wanted) == file


def test_a_model_in_the_store_of_ollama(small, tmp_path, monkeypatch):
    store = tmp_path / "store"
    monkeypatch.setenv("OLLAMA_MODELS", str(store))

    def add(name, **layers):
        listed = []
        for kind, data in layers.items():
            digest = hashlib.sha256(data).hexdigest()
            (store / "blobs").mkdir(parents=True, exist_ok=True)
            (store / "blobs" / f"sha256-{digest}").write_bytes(data)
            media = f"application/vnd.ollama.image.{kind}"
            listed.append({"mediaType": media, "digest": f"sha256:{digest}"})
        manifest = store / "manifests" / "local.ollama.ai" / name
        manifest.parent.mkdir(parents=True, exist_ok=True)
        manifest.write_text(json.dumps({"layers": listed}))

    add("library/plain/latest", model=small.read_bytes())
    add("me/brief/1b", model=small.read_bytes(), system=b"Be brief.", params=b'{"temperature": 2}')
    add("library/tuned/latest", model=small.read_bytes(), adapter=b"GGUF")
    bare = rewritten(small, tmp_path / "bare.gguf", {"tokenizer.chat_template": None}).read_bytes()
    add("library/base/latest", model=bare, template=b"{{ .Prompt }}")
    add("library/chat/latest", model=bare, template=b"<|start_header_id|>user{{ .Prompt }}")
    assert Tokenizer(resolve("ollama:base")).template is None
    own, made = (Tokenizer(resolve(name)) for name in (small, "ollama:chat"))
    assert made.render(CHAT, prompt=True) == own.render(CHAT, prompt=True)
    assert_close(logits("ollama:plain"), logits(small))
    brief = Tokenizer(resolve("ollama:me/brief:1b"))
    assert "Be brief." in brief.render(CHAT)
    assert brief.settings.generation["temperature"] == 2
    with pytest.raises(UnsupportedModelError, match="has a GGUF adapter"):
        Source("ollama:tuned")
    with pytest.raises(
        FileNotFoundError, match="has base, chat, plain, tuned, me/brief:1b. Run `ollama pull x`"
    ):
        Source("ollama:x")
