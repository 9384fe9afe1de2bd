import csv

import pytest
import torch
import transformers
from support.encoders import TOPICS, labelled, make_bert
from support.folders import make_llama, write_jsonl

from wherry.finetune import evaluate, predict
from wherry.finetune.data import DataError

ROWS = labelled(30)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("classifier"), list(TOPICS))


@pytest.fixture
def classify(train, tmp_path):
    def run(model, rows=ROWS, **options):
        data = write_jsonl(tmp_path / "rows.jsonl", rows)
        usual = {"task": "classify", "precision": "fp32", "batch": 8, "eval_data": data}
        return train(model=model, data=data, **usual | options)

    return run


@pytest.mark.parametrize("kind", ["encoder", "lora", "decoder"])
def test_it_learns_and_the_pipeline_gives_its_predictions(classify, bert, tmp_path, kind):
    model = make_llama(tmp_path / "llama") if kind == "decoder" else bert
    lora = {"lora": 4} if kind == "lora" else {}
    result = classify(model, steps=40, lr=0.01 if lora else 0.003, dropout=0.0, **lora).result
    assert result.scores_before["accuracy"] < 0.7 < 0.9 < result.scores_after["accuracy"]
    predict(result.out, tmp_path / "rows.jsonl", tmp_path / "answers.csv")
    with open(tmp_path / "answers.csv") as file:
        ours = list(csv.DictReader(file))
    theirs = transformers.pipeline("text-classification", result.out)([row["text"] for row in ROWS])
    assert [row["prediction"].removeprefix("'") for row in ours] == [t["label"] for t in theirs]
    confidences = [float(row["confidence"]) for row in ours]
    assert confidences == pytest.approx([answer["score"] for answer in theirs], abs=1e-3)
    assert evaluate(result.out, tmp_path / "rows.jsonl").scores == pytest.approx(
        result.scores_after, rel=1e-4
    )


@pytest.mark.parametrize("length", [9, 10, 32])
def test_pairs_have_the_loss_and_gradient_of_transformers(classify, classifier, length):
    rows = [
        {"premise": a["text"], "hypothesis": b["text"], "label": a["label"]}
        for a, b in zip(ROWS[:8], ROWS[8:])
    ]
    step = classify(classifier, rows, steps=1, dropout=0.0, length=length).steps[0]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(classifier)
    texts = ([row[key] for row in rows] for key in ("premise", "hypothesis"))
    inputs = transformers.AutoTokenizer.from_pretrained(classifier)(
        *texts, padding=True, truncation=True, max_length=length, return_tensors="pt"
    )
    loss = model(**inputs, labels=torch.tensor([[*TOPICS].index(r["label"]) for r in rows])).loss
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    assert (step.loss, step.grad_norm) == pytest.approx((loss.item(), norm.item()), rel=1e-4)


def test_metrics_count_what_the_pipeline_answers(classifier, tmp_path):
    rows = [*ROWS, {"text": "The moon", "label": "fish"}]
    result = evaluate(classifier, write_jsonl(tmp_path / "rows.jsonl", rows))
    answers = transformers.pipeline("text-classification", str(classifier))
    pairs = [(row["label"], answers(row["text"])[0]["label"]) for row in rows]
    f1 = [
        2 * pairs.count((name, name)) / sum(pair.count(name) for pair in pairs)
        for name in [*TOPICS, "fish"]
    ]
    assert (result.examples, result.base) == (31, None)
    assert result.accuracy == pytest.approx(sum(a == b for a, b in pairs) / 31)
    assert result.macro_f1 == pytest.approx(sum(f1) / 4)
    assert len(result.wrong) == 5
    for wrong in result.wrong:
        at = int(wrong.place.removeprefix(f"{tmp_path}/rows.jsonl:")) - 1
        assert (wrong.input, wrong.expected, wrong.answer) == (rows[at]["text"], *pairs[at])
        assert wrong.expected != wrong.answer
    assert "taken for" in str(result)


def test_numbered_classes_keep_their_numbers(classify, bert, tmp_path):
    rows = [{"words": row["text"], "y": (10, 2.0, 1)[n % 3]} for n, row in enumerate(ROWS)]
    out = classify(bert, rows, steps=1, label_column="y").result.out
    assert transformers.AutoConfig.from_pretrained(out).id2label == {0: "1", 1: "2", 2: "10"}
    assert evaluate(out, tmp_path / "rows.jsonl").examples == 30


def test_spellings_of_a_label_are_one_class(classify, bert, tmp_path):
    labels = ["Big boat", "big_boat", "big_boat", "BIG BOAT.", "M", "m", "1E+01", "10"]
    rows = [row | {"label": label} for row, label in zip(ROWS, labels)]
    run = classify(bert, rows, steps=1)
    names = transformers.AutoConfig.from_pretrained(run.result.out).id2label
    assert [*names.values()] == ["10", "M", "big_boat", "m"]
    assert run.notes[0].startswith("2 pairs of spellings taken for one label: 'big_boat' in ")
    other = write_jsonl(tmp_path / "other.jsonl", [row | {"label": "Big-Boat"} for row in ROWS])
    assert evaluate(run.result.out, other).loss > 0


def test_training_the_tokens_that_occur_gives_the_weights_of_training_all(
    classify, bert, tmp_path, monkeypatch
):
    few = classify(bert, out="few", lr=0.01, save_every=6).result.out
    monkeypatch.setattr("wherry.finetune.tasks.base._FEW_TOKENS", 0)
    whole = classify(bert, out="whole", lr=0.01, save_every=6).result.out
    before, ours, expected = (
        transformers.AutoModel.from_pretrained(folder).get_input_embeddings().weight
        for folder in (bert, few, whole)
    )
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    assert (ours - before).abs().max() > 0.01
    sizes = [
        sum(f.stat().st_size for f in tmp_path.glob(f"{n}/checkpoint/**/*"))
        for n in ("few", "whole")
    ]
    assert sizes[0] < sizes[1] - 20 * 32 * 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"text": "oar", "label": "boat"}] * 2, "give two or more"),
        ([{"text": "oar", "label": ["boat", "water"]}], "several labels"),
        ([{"text": "oar", "label": f"id {n}"} for n in range(30)], "--label-column"),
        ([{"text": "oar", "kind": "boat"}], "--label-column"),
    ],
)
def test_labels_that_are_no_classes_are_refused(classify, bert, rows, message):
    with pytest.raises(DataError, match=message):
        classify(bert, rows)
