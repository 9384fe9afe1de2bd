import json

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from support.encoders import labelled, make_bert
from support.folders import write_jsonl

from wherry.finetune import evaluate, predict
from wherry.finetune.data import DataError

TEXTS = [row["text"] for row in labelled(36)]
PAIRS = [{"anchor": a, "positive": b} for a, b in zip(TEXTS[:12], TEXTS[12:])]
TRIPLETS = [pair | {"negative": text} for pair, text in zip(PAIRS, TEXTS[23:])]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def embed(train, bert, tmp_path):
    def run(rows, **options):
        data = write_jsonl(tmp_path / "rows.jsonl", rows)
        usual = {"task": "embed", "precision": "fp32", "batch": 16, "dropout": 0.0}
        return train(model=bert, data=data, eval_data=data, **usual | options)

    return run


@pytest.mark.parametrize("rows", [PAIRS, TRIPLETS], ids=["pairs", "triplets in several rows"])
def test_loss_and_gradient_are_those_of_sentence_transformers(embed, bert, rows, monkeypatch):
    if rows is TRIPLETS:
        monkeypatch.setattr("wherry.finetune.tasks.embed._ROW_TOKENS", 1)
    step = embed(rows, steps=1).steps[0]
    model = SentenceTransformer(str(bert)).eval()
    columns = [model.preprocess([row[key] for row in rows]) for key in rows[0]]
    loss = MultipleNegativesRankingLoss(model)(columns, None)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    assert (step.loss, step.grad_norm) == pytest.approx((loss.item(), norm.item()), rel=1e-4)


def test_recall_rises_and_the_result_gives_our_vectors(embed, tmp_path, monkeypatch):
    monkeypatch.setattr("wherry.finetune.tasks.embed._BLOCK", 5)
    rows = TRIPLETS[:7] + PAIRS[7:]
    result = embed(rows, steps=8, lr=0.002).result
    model = SentenceTransformer(result.out)
    anchors = model.encode([row["anchor"] for row in rows])
    others = {row[k]: None for k in ("positive", "negative") for row in rows if k in row}
    similarities = model.similarity(anchors, model.encode([*others]))
    places = 1 + (similarities > similarities.diagonal()[:, None] + 1e-5).sum(1)
    scores = evaluate(result.out, tmp_path / "rows.jsonl", batch=5)
    assert scores.recall_at_1 == pytest.approx((places == 1).float().mean().item())
    assert scores.mrr == pytest.approx((1 / places).mean().item())
    assert scores.recall_at_1 == result.scores_after["recall_at_1"] > scores.base["recall_at_1"]
    predict(result.out, tmp_path / "rows.jsonl", tmp_path / "vectors.jsonl", batch=5)
    lines = (tmp_path / "vectors.jsonl").read_text().splitlines()
    ours = torch.tensor([json.loads(line)["embedding"] for line in lines])
    torch.testing.assert_close(ours, torch.tensor(anchors), atol=1e-4, rtol=1e-4)


def test_a_wrong_answer_is_the_text_that_came_first_and_a_twin_is_no_rival(bert, tmp_path):
    rows = [("Oar", "Oar"), ("Oar", "oar"), ("The moon", "Tide"), ("A star", "the moon")]
    data = write_jsonl(tmp_path / "rows.jsonl", [{"query": a, "answer": b} for a, b in rows])
    found = {w.place[-1]: (w.input, w.expected, w.answer) for w in evaluate(bert, data).wrong}
    assert found["3"] == ("The moon", "Tide", "the moon") and not found.keys() & {"1", "2"}


def test_one_vector_for_every_text_recalls_nothing(bert, tmp_path):
    model = SentenceTransformer(str(bert))
    for name, parameter in model.named_parameters():
        parameter.data.fill_(name.endswith("bias"))
    model.save(str(tmp_path / "flat"))
    assert evaluate(tmp_path / "flat", write_jsonl(tmp_path / "a.jsonl", PAIRS)).recall_at_1 == 0


def test_graded_pairs_and_a_batch_with_no_negatives_are_refused(embed):
    with pytest.raises(DataError, match="'label' suggests"):
        embed([{"sentence1": "oar", "sentence2": "moon", "label": 0}])
    with pytest.raises(ValueError, match="--batch must be at least 2"):
        embed(PAIRS, batch=1)
