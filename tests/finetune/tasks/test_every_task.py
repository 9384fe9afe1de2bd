"""Budgets, offload and resuming are the loop's, and serve every task."""

import pytest
from support.encoders import TASK_ROWS
from support.folders import write_jsonl
from support.processes import metered, named_minimum

from wherry.finetune.training.trainer import Trainer


@pytest.fixture(params=TASK_ROWS)
def job(request, tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", TASK_ROWS[request.param])
    return {"task": request.param, "data": data, "batch": 5, "steps": 4, "length": 64, "lr": 0.001}


@pytest.mark.parametrize("lora", [None, 2])
def test_a_resumed_run_goes_on_as_it_would_have(train, job, lora):
    def stop(step):
        if step == 2:
            raise KeyboardInterrupt

    whole = train("whole", **job, lora=lora, accumulate=2)
    with pytest.raises(KeyboardInterrupt):
        train(**job, lora=lora, accumulate=2, save_every=1, after_step=stop)
    resumed = train(**job, lora=lora, accumulate=2, resume=True)
    assert resumed.losses == whole.losses[2:]
    assert resumed.result.scores_after == whole.result.scores_after


@pytest.mark.slow
def test_the_least_budget_with_offload_holds(job, large_model, tmp_path):
    words = [word for name, value in job.items() for word in (f"--{name}", value)]
    words += ["--model", large_model, "--offload", tmp_path / "disk"]
    least = named_minimum(*words)
    status, peak, said = metered(*words, "--memory", f"{least}MiB")
    assert (status, peak <= least, "weights on disk" in said) == (0, True, True)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_shape_is_recorded_once_and_gives_the_same_steps(train, job, accumulate, monkeypatch):
    job |= {"steps": 12, "accumulate": accumulate, "dropout": 0.1}
    recorded, record = [], Trainer._update
    monkeypatch.setattr(Trainer, "_update", lambda self: recorded.append(None) or record(self))
    replayed = train("replayed", **job)
    fewer = len(recorded)
    monkeypatch.setattr(Trainer, "keep_recordings", lambda *_: None)
    assert train(**job).losses == replayed.losses
    assert fewer < len(recorded) - fewer
