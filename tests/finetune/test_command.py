"""The command line, and the budget of a whole process."""

import io
import json
import os
import re

import pytest
from model_folders import assert_same_logits, reference

from wherry import models
from wherry.cli import main
from wherry.finetune import Job

MIB = 1 << 20


def finish(process):
    """Standard output as JSON rows, standard error, and the exit status."""
    output, errors = process.communicate()
    return [json.loads(line) for line in output.splitlines()], errors, process.returncode


def test_help_imports_nothing_heavy(run_python):
    code = """
import contextlib, sys
from wherry.cli import COMMANDS, main
for words in ([], *([name] for name in COMMANDS)):
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
print(sorted({"numpy", "wherry._C", "tokenizers", "huggingface_hub"} & set(sys.modules)))
"""
    output = run_python(code)
    assert "--save-every" in output
    assert output.splitlines()[-1] == "[]"


def test_default_text_is_learned_and_shown(tmp_path, capsys):
    assert main(["finetune", "--model", "tiny", "--steps", "5", "--out", str(tmp_path)]) == 0
    output, errors = capsys.readouterr()
    before, after = re.search(r"held-out loss (\S+) before, (\S+) after", output).groups()
    assert float(after) < float(before) - 0.3
    assert re.search("actual peak .* predicted", output)
    assert "sample\n" in output
    assert "5/5" in errors


def test_errors_are_one_line(tmp_path, capsys):
    for arguments, message in [
        (["--memory", "2"], "2GiB"),
        (["--model", "./absent"], "no model folder './absent'"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--profile", "absent/trace.json"], "--profile"),
    ]:
        assert main(["finetune", "--model", "tiny", "--out", str(tmp_path), *arguments]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("wherry: error: ") and message in line


def test_plan_shows_an_example_and_writes_nothing(chats, tmp_path, capsys):
    assert (
        main(["plan", "--model", "tiny", "--data", str(chats), "--out", str(tmp_path / "o")]) == 0
    )
    output = capsys.readouterr().out
    assert re.search(r"assistant\n *\[\[ab<\|im_end\|>\]\]", output)
    for word in ("predicted peak", "disk ", "time ", "optimizer state"):
        assert word in output
    assert not os.listdir(tmp_path)


def test_plan_prints_any_example_in_an_ascii_terminal(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Zoë rows", "utf-8")
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["plan", "--model", "tiny", "--data", str(tmp_path / "a.txt")]) == 0
    assert b"o? rows" in out.buffer.getvalue()


def test_smallest_budget_holds_in_memory_and_on_disk(start, large_model, text, disk_path):
    def finetune(out, *options):
        job = ("--model", large_model, "--data", text, "--steps", 2, "--batch", 2, "--length", 64)
        return finish(start("finetune", *job, "--json", "--out", disk_path / out, *options))

    runs = []
    for out, options in (("a", ()), ("b", ("--offload", disk_path / "scratch", "--save-every", 1))):
        _, errors, status = finetune(out, "--memory", "20MiB", *options)
        assert status == 1 and not (disk_path / out).exists()
        minimum = int(re.search(r"--memory (\d+)MiB", errors)[1])
        rows, errors, status = finetune(out, "--memory", f"{minimum}MiB", *options)
        assert status == 0, errors
        assert rows[-1]["peak_bytes"] <= rows[-1]["predicted_peak_bytes"] <= minimum * MIB
        runs.append((minimum, [row["loss"] for row in rows[:-1]] + [rows[-1]["eval_loss_after"]]))
    (in_memory, expected), (on_disk, losses) = runs
    assert on_disk < in_memory - 30
    assert losses == pytest.approx(expected, abs=1e-4)
    assert not os.listdir(disk_path / "scratch")


def test_profile_holds_the_steps_after_the_first(train, tmp_path):
    train(steps=5, profile=tmp_path / "trace.json")
    names = [
        event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ]
    assert sum(name.startswith("ProfilerStep#") for name in names) == 3
    assert "linear" in names


def test_paths_may_start_with_a_tilde(text, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_bytes(text.read_bytes())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert (
        main(["finetune", "--model=tiny", "--data=~/a.txt", "--out=~/o", "--steps=0", "--json"])
        == 0
    )
    assert (tmp_path / "o/config.json").exists()


def test_profile_replaces_only_a_trace(train, tmp_path):
    for _ in range(2):
        train(steps=1, profile=tmp_path / "trace.json.gz")
    (tmp_path / "a.json").write_text("[]")
    with pytest.raises(FileExistsError, match="not a trace"):
        train(profile=tmp_path / "a.json")


def test_tensorboard_stays_within_the_predicted_peak(start, text, tmp_path):
    job = ("--model", "tiny", "--data", text, "--steps", 1, "--length", 32, "--out", tmp_path)
    rows, errors, status = finish(start("finetune", *job, "--json", "--tensorboard"))
    assert status == 0, errors
    assert rows[-1]["peak_bytes"] <= rows[-1]["predicted_peak_bytes"] < 200 * MIB


def test_output_inside_the_data_folder_is_not_read_as_data(train, text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.read_bytes())
    first = train(data=tmp_path, steps=1, save_every=1)
    (tmp_path / "out/log.jsonl").write_text('{"step": 1, "loss": "edited"}\n')
    assert train(data=tmp_path, steps=2, resume=True).result.tokens == first.result.tokens


@pytest.mark.network
def test_distilgpt2_learns_the_default_text_and_loads_in_transformers(start, tmp_path):
    try:
        models.resolve(Job.model)
    except OSError as error:
        pytest.skip(str(error))
    short = ("--steps", 4, "--batch", 2, "--length", 64, "--held-out", 0.002)
    rows, errors, status = finish(start("finetune", *short, "--json", "--out", tmp_path))
    assert status == 0, errors
    assert rows[-1]["eval_loss_after"] < rows[-1]["eval_loss_before"]
    assert rows[-1]["peak_bytes"] <= rows[-1]["predicted_peak_bytes"]
    assert_same_logits(models.from_pretrained(tmp_path), reference(tmp_path), 1e-3)


def test_control_characters_in_names_stay_off_the_terminal(tmp_path, capsys):
    data, out = tmp_path / "set\x1b[2J.jsonl", str(tmp_path / "out\x1b[2J")
    data.write_text('{"text": "oar", "note\\u001b[2J": 1}\n' * 4)
    for command, given in (("plan", data), ("finetune", data), ("finetune", f"{data}.gone")):
        main([command, "--model", "tiny", "--steps", "1", "--data", str(given), "--out", out])
        shown = "".join(capsys.readouterr())
        assert "\\x1b[2J" in shown and "\x1b[2J" not in shown


def test_plan_says_what_each_flag_would_save(start, large_model, text):
    job = ("--model", large_model, "--data", text, "--length", 64, "--steps", 10**6)
    _, errors = start("plan", *job, "--memory", "100MiB").communicate()
    least = int(re.search(r"--memory (\d+)MiB", errors)[1])
    saved, needed = re.search(r"--lora 16, .*: saves ([\d.]+) MiB, needs ([\d.]+)", errors).groups()
    assert float(saved) + float(needed) == pytest.approx(least, abs=1) and float(saved) > 40
    output, _ = start("plan", *job).communicate()
    assert re.search(r"--epochs 1, .*: saves about \d", output)
    assert not re.search("arena|working set", output)
