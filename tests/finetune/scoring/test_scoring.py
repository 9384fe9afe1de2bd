import csv
import json

import pytest
from support.folders import PAIRS, chats, load, make_llama, reference_loss, turn, write_jsonl

import wherry
from wherry.cli import main
from wherry.finetune import Job, evaluate, predict

SYSTEM = "Be brief."
ROWS = [{"q": question, "a": answer} for question, answer in PAIRS]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A model that has learned four of the six answers, under a system prompt."""
    folder = tmp_path_factory.mktemp("run")
    data, base = write_jsonl(folder / "rows.jsonl", ROWS[:4]), make_llama(folder / "base")
    columns = {"prompt_column": "q", "completion_column": "a", "system": SYSTEM}
    settings = {"steps": 60, "lr": 0.01, "precision": "fp32", "eval_data": data}
    return Job(model=base, data=data, out=folder / "out", **columns, **settings).run()


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_eval_gives_the_scores_of_the_run(run, tmp_path):
    result = evaluate(run.out, write_jsonl(tmp_path / "rows.jsonl", ROWS[:4]))
    assert result.scores == pytest.approx(run.scores_after, abs=1e-4)
    assert result.base == pytest.approx(run.scores_before, abs=1e-4)


def test_eval_counts_exact_answers_and_shows_the_others(run, tmp_path, capsys):
    data = write_jsonl(tmp_path / "chats.jsonl", chats())
    assert main(["eval", "--model", run.out, "--data", str(data), "--json"]) == 0
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (result["examples"], result["exact_match"]) == (6, pytest.approx(4 / 6))
    assert result["loss"] == pytest.approx(reference_loss(*load(run.out)), rel=1e-4)
    assert [(wrong["input"], wrong["expected"]) for wrong in result["wrong"]] == PAIRS[4:]
    assert result["wrong"][0]["place"] == f"{data}:5"
    assert result["base"]["exact_match"] == 0


def test_predict_answers_each_row_as_transformers_does(run, tmp_path):
    rows = [{"id": n, "q": row["q"]} for n, row in enumerate(ROWS)]
    rows.insert(2, {"id": "blank", "q": " "})
    data = write_jsonl(tmp_path / "rows.jsonl", rows)
    assert predict(run.out, data, tmp_path / "out.jsonl", max_tokens=24) == 7
    written = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    answers = [row.pop("prediction") for row in written]
    assert (written, answers.pop(2)) == (rows, None)
    assert answers[:4] == [row["a"] for row in ROWS[:4]]
    model, tokenizer = load(run.out)
    asked = [turn("user", ROWS[5]["q"])]
    ids = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
    theirs = model.generate(**ids, max_new_tokens=24, do_sample=False)[0, ids.input_ids.shape[1] :]
    assert answers[5] == tokenizer.decode(theirs, skip_special_tokens=True)


def test_predict_takes_chats_and_lines_of_text(run, tmp_path):
    (tmp_path / "lines.txt").write_text(f"{PAIRS[0][0]}\n\n{PAIRS[1][0]}\n")
    data = [tmp_path / "lines.txt", write_jsonl(tmp_path / "chats.jsonl", chats()[2:4])]
    predict(run.out, data, tmp_path / "out.csv")
    rows = table(tmp_path / "out.csv")
    assert [row["prediction"] for row in rows] == [answer for _, answer in PAIRS[:4]]
    assert json.loads(rows[3]["messages"]) == chats()[3]["messages"]


def test_predict_takes_a_prompt_column_alone(run, tmp_path):
    data = write_jsonl(tmp_path / "a.jsonl", [{"Frage": PAIRS[1][0]}])
    predict(run.out, data, tmp_path / "a.csv", prompt_column="Frage")
    assert table(tmp_path / "a.csv") == [{"Frage": PAIRS[1][0], "prediction": PAIRS[1][1]}]


def test_text_stays_text_in_a_spreadsheet(run, tmp_path):
    row = {"q": "=1+1", "@note": " +cmd|é", "number": "-1.5", "prediction": "old"}
    predict(run.out, write_jsonl(tmp_path / "a.jsonl", [row]), tmp_path / "a.csv", max_tokens=1)
    [written] = table(tmp_path / "a.csv")
    assert written.pop("new_prediction")
    assert written == {"q": "'=1+1", "'@note": "' +cmd|é", "number": "-1.5", "prediction": "old"}
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_bad_requests_are_refused_before_any_work(run, tmp_path):
    data = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    with pytest.raises(ValueError, match="would replace"):
        predict(run.out, data, data)
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        predict(run.out, data, tmp_path / "a.xlsx")
    with pytest.raises(TypeError, match="no option 'lora'"):
        evaluate(run.out, data, lora=4)
    with pytest.raises(wherry.BudgetError, match="--memory"):
        evaluate(run.out, data, memory="20MiB")


@pytest.mark.parametrize("command", ["eval", "predict"])
def test_the_least_budget_that_is_named_holds(run, tmp_path, run_python, command):
    code = """
        import re, sys, wherry
        from wherry.cli import main
        sys.stderr = sys.stdout
        print(main(sys.argv[1:]), wherry.memory.resident_peak() / 2**20)
    """
    data = write_jsonl(tmp_path / "rows.jsonl", ROWS)
    out = ["--out", tmp_path / "a.csv"] * (command == "predict")
    words = [command, "--model", run.out, "--data", data, *out, "--memory"]
    least = int(run_python(code, *words, "30MiB").partition("--memory ")[2].partition("MiB")[0])
    status, peak = run_python(code, *words, f"{least}MiB").split()[-2:]
    assert (status, float(peak) <= least) == ("0", True)
