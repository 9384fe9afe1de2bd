"""Classifiers against transformers and PEFT, and embedders against sentence-transformers."""

import json

import numpy as np
import peft
import pytest
import torch
import transformers
from model_folders import ENCODERS, assert_same_gradients, nudge, tree_of, with_config, write_model
from safetensors.torch import load_file, save_file

import wherry
from wherry import models
from wherry.tokenizer import Tokenizer

LABELS = ("tide", "boat", "rope")
TEXTS = ["When does the tide turn?", "When is it?", "The ferry crosses the river every hour.", "No"]
EXAMPLES = [list(text.encode()) for text in TEXTS]


def outputs(model, examples=EXAMPLES):
    tree, places = tree_of(examples, model.shares_prefixes, model.causal)
    last = wherry.tensor([path[-1] for path in places])
    # A batch is padded by repeating an example.
    return model.head(model.pooled(tree, wherry.cat([last, last[:1]])))[:-1]


def their_logits(model):
    return torch.cat([model(input_ids=torch.tensor([example])).logits for example in EXAMPLES])


def classifier(folder, **settings):
    auto = transformers.AutoModelForSequenceClassification
    return auto.from_pretrained(folder, output_loading_info=True, **settings)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("kind", [*ENCODERS, "gpt2", "qwen2", "gemma3", "qwen3_5-vision"])
def test_new_classifier_is_the_one_that_transformers_loads(folder_of, tmp_path, kind):
    model = nudge(models.from_pretrained(folder_of(kind), labels=LABELS))
    models.save_pretrained(model, tmp_path)
    theirs, report = classifier(tmp_path)
    assert not any(report.values())
    assert tuple(theirs.config.id2label.values()) == LABELS
    ours, expected = outputs(model), their_logits(theirs)
    assert_close(ours, expected)
    assert_close(model(wherry.tensor(EXAMPLES[:1])), expected[:1])
    ours.square().mean().backward()
    expected.square().mean().backward()
    assert_same_gradients(model, theirs, 1e-4)
    assert_close(outputs(models.from_pretrained(tmp_path)), expected)


@pytest.mark.parametrize("kind", ["bert", "qwen2"])
def test_pipeline_gives_the_labels_names_in_padded_batches(folder_of, tmp_path, kind):
    model = nudge(models.from_pretrained(folder_of(kind), labels=LABELS))
    models.save_pretrained(model, tmp_path, Tokenizer(folder_of(kind)))
    found = transformers.pipeline("text-classification", str(tmp_path))(TEXTS, batch_size=4)
    best = outputs(model).softmax(1).max(1)
    assert [item["label"] for item in found] == [LABELS[i] for i in best.indices.tolist()]
    assert [item["score"] for item in found] == pytest.approx(best.values.tolist(), abs=1e-4)


def test_a_classifier_is_kept_for_its_own_labels_in_any_order(folder_of, tmp_path):
    model = nudge(models.from_pretrained(folder_of("roberta"), labels=LABELS))
    models.save_pretrained(model, tmp_path)
    turned = models.from_pretrained(tmp_path, labels=LABELS[::-1])
    assert_close(outputs(turned), outputs(model).flip(1))
    other = models.from_pretrained(tmp_path, labels=["a", "b", "c"])
    assert wherry.equal(other.classifier.dense.weight, model.classifier.dense.weight)
    assert not other.classifier.out_proj.bias.any()


def test_second_text_of_a_pair_has_its_own_token_type(tmp_path):
    folder = write_model(tmp_path, "bert", auto="SequenceClassification")
    model, (theirs, _) = models.from_pretrained(folder), classifier(folder)
    tree, _ = tree_of(EXAMPLES[:1], causal=False)
    types = (tree.positions >= 10).long()
    last = wherry.tensor([len(EXAMPLES[0]) - 1])
    expected = theirs(
        torch.tensor(EXAMPLES[:1]), token_type_ids=torch.tensor([types.tolist()[:-2]])
    )
    assert_close(model.head(model.pooled(tree._replace(segments=types), last)), expected.logits)


def test_old_names_of_the_norms_are_read(folder_of, tmp_path):
    path = with_config(folder_of("bert"), tmp_path / "old") / "model.safetensors"
    renamed = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in load_file(path).items()
    }
    save_file(renamed, path)
    old, new = (models.from_pretrained(folder) for folder in (path.parent, folder_of("bert")))
    assert_close(outputs(old), outputs(new))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "modernbert", "qwen2"])
def test_lora_trains_the_classifier_whole_and_peft_loads_both(tmp_path, kind):
    base = write_model(tmp_path / "base", kind, torch.bfloat16)
    model = nudge(models.add_lora(models.from_pretrained(base, dtype="auto", labels=LABELS), 2))
    assert model.get_submodule(model.label_layer).weight.requires_grad
    models.save_pretrained(model, tmp_path / "out")
    adapted = peft.PeftModel.from_pretrained(
        classifier(base, num_labels=3, dtype=torch.float32)[0], tmp_path / "out/adapter"
    )
    assert_close(outputs(model), their_logits(adapted))
    assert_close(outputs(model), their_logits(classifier(tmp_path / "out")[0]))
    again = models.from_pretrained(tmp_path / "out/adapter")
    assert again.config.head.labels == LABELS
    assert_close(outputs(again), outputs(model))


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "pooling"),
    [("bert", None), ("modernbert", "cls"), ("qwen3", None), ("qwen3", "mean")],
)
def test_embedder_gives_the_vectors_of_sentence_transformers(folder_of, tmp_path, kind, pooling):
    library = pytest.importorskip("sentence_transformers")

    def their_vectors(folder):
        return library.SentenceTransformer(str(folder)).encode(TEXTS, convert_to_tensor=True)

    base = with_config(folder_of(kind), tmp_path / "plain")
    (base / "chat_template.jinja").unlink()
    if pooling:
        parts = library.sentence_transformer.modules
        modules = [parts.Transformer(str(base)), parts.Pooling(32, pooling), parts.Normalize()]
        base = tmp_path / "base"
        library.SentenceTransformer(modules=modules).save(str(base), create_model_card=False)
    model = models.from_pretrained(base, head=None if pooling else "embed")
    assert_close(outputs(model), their_vectors(base))
    models.save_pretrained(
        nudge(models.add_lora(model, 2)), tmp_path / "merged", Tokenizer.of_bytes()
    )
    models.save_pretrained(model, tmp_path / "alone", merge=False)
    for folder in (tmp_path / "merged", tmp_path / "alone"):
        assert_close(outputs(model), their_vectors(folder))
        assert_close(outputs(model), outputs(models.from_pretrained(folder)))


def test_heads_that_cannot_be_had_are_refused(folder_of, tmp_path):
    with pytest.raises(models.UnsupportedModelError, match="is an encoder"):
        models.from_pretrained(folder_of("bert"), head="generate")
    with pytest.raises(models.UnsupportedModelError, match="no granite model that can classify"):
        models.from_pretrained(folder_of("granite"), labels=LABELS)
    with pytest.raises(ValueError, match="needs labels"):
        models.from_pretrained(folder_of("bert"), head="classify")
    folder = with_config(folder_of("bert"), tmp_path / "m")
    modules = [{"type": f"models.{kind}"} for kind in ("Transformer", "Pooling", "Dense")]
    (folder / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(models.UnsupportedModelError, match="Dense"):
        models.from_pretrained(folder)
    models.from_pretrained(folder, labels=LABELS)
