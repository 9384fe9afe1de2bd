import pytest
from support.mock_hub import hub  # noqa: F401

from wherry.finetune.data import DataError, DataOptions, prepare
from wherry.tokenizer import Tokenizer


def folder(path, *names):
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(name)
    return path


def read(data, **options):
    options = options if "eval_data" in options else {"held_out": 0}
    with prepare(DataOptions(data, **options), Tokenizer.of_bytes(), 64) as dataset:
        splits = (dataset.train, dataset.held_out)
        return *([bytes(ids[:-1].tolist()).decode() for ids, _ in s] for s in splits), dataset.notes


@pytest.mark.parametrize(
    ("kept", "skipped"),
    [
        (["train.txt"], ["README.md", "LICENSE", "valid.txt", "test.txt"]),
        (["boats.txt", "contest.txt", "device.txt"], ["boats_dev2.txt", "Eval/a.txt"]),
        (["data/train-00000-of-00001.txt"], ["data/validation-00000-of-00001.txt"]),
        (["train/test_1.txt"], ["test/train_1.txt"]),
    ],
)
def test_a_folder_trains_on_its_training_split_alone(tmp_path, kept, skipped):
    trained, _, notes = read(folder(tmp_path, *kept, *skipped))
    assert trained == kept
    assert all(name in " ".join(notes) for name in skipped)


def test_a_folder_of_test_files_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"no train split: test\.txt"):
        read(folder(tmp_path, "test.txt"))


def test_eval_data_inside_the_folder_is_not_trained_on(tmp_path):
    data = folder(tmp_path, "lessons.txt", "exam.txt", "quiz/a.txt")
    held = [data / "quiz/../exam.txt", data / "quiz"]
    assert read(data, eval_data=held)[:2] == (["lessons.txt"], ["exam.txt", "quiz/a.txt"])


def test_a_folder_as_eval_data_gives_its_validation_split(tmp_path):
    data = folder(tmp_path, "train.txt", "dev.txt", "test.txt")
    assert read(data, eval_data=data)[:2] == (["train.txt"], ["dev.txt"])


def test_control_characters_in_names_are_spelled_out(tmp_path):
    (tmp_path / "a\x1b[2J.jsonl").write_text('{"text": "a", "b\\u001b": 1}')
    assert read(tmp_path)[2][0].endswith("a\\x1b[2J.jsonl:1")
    (tmp_path / "b\x9b.jsonl").write_text("{")
    with pytest.raises(DataError, match=r"b\\x9b\.jsonl:1"):
        read(tmp_path)


def test_a_data_set_on_the_hub_gives_one_split_of_one_subset(hub, tmp_path):  # noqa: F811
    names = ("main/train-0.txt", "main/test-0.txt", "other/train-0.txt", "README.md")
    hub.models["boats"] = folder(tmp_path / "boats", *names)
    assert read("some/boats:main")[0] == hub.downloaded == ["main/train-0.txt"]
    with pytest.raises(DataError, match="subsets main, other"):
        read("some/boats")
    with pytest.raises(DataError, match=r"no such file or folder$"):
        read("some/boats.jsonl")


def test_a_data_set_on_the_hub_is_read_once_and_without_its_other_splits(hub, tmp_path):  # noqa: F811
    hub.models["ferries"] = files = folder(tmp_path / "ferries", "train.txt", "labels.txt")
    for name in ("train.jsonl", "unsupervised.jsonl"):
        (files / name).write_text(f'{{"text": "{name}"}}')
    trained, _, notes = read("some/ferries")
    assert trained == hub.downloaded == ["train.jsonl"]
    assert all(name in " ".join(notes) for name in ("train.txt", "labels.txt", "unsupervised"))
