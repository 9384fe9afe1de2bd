import math

import pytest
from support.folders import PAIRS, make_llama, turn, write_jsonl

from wherry.finetune import evaluate

TEXTS = [
    {"prompt": question, "chosen": f" {answer}", "rejected": f" The {other.lower()}"}
    for (question, answer), (_, other) in zip(PAIRS, PAIRS[::-1])
]
CHATS = [
    {key: [turn("user" if key == "prompt" else "assistant", text)] for key, text in row.items()}
    for row in TEXTS
]


def implicit(rows):
    return [{key: row["prompt"] + row[key] for key in ("chosen", "rejected")} for row in rows]


FORMS = {"texts": TEXTS, "chats": CHATS, "whole texts": implicit(TEXTS)}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return make_llama(tmp_path_factory.mktemp("llama"), bos=True)


@pytest.fixture
def prefer(train, llama, tmp_path):
    def run(rows, **options):
        data = write_jsonl(tmp_path / "rows.jsonl", rows)
        usual = {"task": "dpo", "precision": "fp32", "length": 128, "batch": 6, "lr": 1e-3}
        return train(model=llama, data=data, eval_data=data, **usual | options)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_losses_are_those_of_trl(prefer, llama, tmp_path, form):
    import datasets
    import torch
    import trl

    run = prefer(FORMS[form], steps=3, warmup=0, beta=0.05)
    settings = trl.DPOConfig(
        tmp_path / "trl",
        per_device_train_batch_size=6,
        max_steps=3,
        learning_rate=1e-3,
        beta=0.05,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to=[],
    )
    rows = datasets.Dataset.from_list(FORMS[form])
    peer = trl.DPOTrainer(str(llama), args=settings, train_dataset=rows)
    optimizer = peer.create_optimizer()
    rates = [step.lr / 1e-3 for step in run.steps] + [0]
    peer.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rates.__getitem__)
    peer.train()
    expected = [entry["loss"] for entry in peer.state.log_history[:3]]
    assert run.losses == pytest.approx(expected, abs=1e-4)
    assert run.losses[0] == pytest.approx(math.log(2), abs=1e-5) and run.losses[2] < 0.6


def test_every_way_to_give_a_chat_is_the_same_and_the_prompt_is_computed_once(prefer):
    step = prefer(CHATS, steps=2).steps[1]
    repeated = [row | whole for row, whole in zip(TEXTS, implicit(CHATS))]
    history = [
        {"conversations": row["prompt"], **{k: row[k][0] for k in ("chosen", "rejected")}}
        for row in CHATS
    ]
    for rows in (implicit(CHATS), repeated, history):
        assert prefer(rows, steps=2).steps[1].loss == step.loss
    assert step.positions < 0.7 * step.batch_tokens


def test_eval_ranks_pairs_against_the_base(prefer, llama, tmp_path):
    result = prefer(CHATS, steps=4, lora=4, no_merge=True, lr=0.01).result
    assert (result.scores_before["accuracy"], result.scores_after["accuracy"]) == (0.5, 1.0)
    scores = evaluate(result.out, tmp_path / "rows.jsonl")
    assert scores.scores == pytest.approx(result.scores_after, abs=1e-4)
    assert scores.base == pytest.approx(result.scores_before, abs=1e-4)
    swapped = [row | {"chosen": row["rejected"], "rejected": row["chosen"]} for row in CHATS[:1]]
    [wrong] = evaluate(result.out, write_jsonl(tmp_path / "swapped.jsonl", swapped)).wrong
    assert [wrong.input, wrong.answer, wrong.expected] == [*TEXTS[0].values()]
    alone = evaluate(llama, tmp_path / "rows.jsonl", task="dpo")
    assert alone.accuracy == alone.chosen_is_likelier == scores.base["chosen_is_likelier"]


def test_pairs_that_say_nothing_are_skipped_with_a_note(prefer):
    blank = [
        CHATS[0] | {"chosen": [turn("assistant", " ")]},
        CHATS[0] | {"prompt": [turn("user", "")]},
    ]
    notes = prefer([*CHATS, *blank, CHATS[0] | {"chosen": CHATS[0]["rejected"]}], steps=0).notes
    assert [note.partition(":")[0] for note in notes] == [
        "2 examples that lack an answer skipped",
        "2 examples with no prompt skipped",
        "2 examples skipped because the answers are the same",
    ]


@pytest.mark.parametrize("first", [2, 3])
def test_a_resumed_run_has_the_reference_of_every_pair(prefer, first):
    """With no learning, the loss is ln 2 exactly where the reference is the base model's."""
    still = {"batch": 2, "lr": 0.0, "save_every": 1}
    prefer(CHATS, steps=first, **still)
    losses = prefer(CHATS, steps=6, resume=True, **still).losses
    assert losses == pytest.approx([math.log(2)] * (6 - first), abs=1e-4)
