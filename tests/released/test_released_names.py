"""Every import path, name, argument and flag of a release is still there."""

import functools
import importlib
from pathlib import Path

import pytest

import record_api

LISTS = sorted(Path(__file__).parent.glob("api-*.txt"))


def by_position(arguments):
    return [word.rstrip("=") for word in arguments if word[0] not in ".*"]


def break_between(old, new):
    """Why a call that the old arguments took could fail on the new ones, or None."""
    if by_position(new)[: len(by_position(old))] != by_position(old):
        return "the order or names of the arguments changed"
    names = {word.strip(".=") for word in new}
    for word in old:
        if word.startswith("*") and not any(w.count("*") == word.count("*") for w in new):
            # Named arguments may take the place of **options; other tests pass those.
            if not word.startswith("**"):
                return f"{word} is gone"
        elif word[0] == "." and word.strip(".=") not in names and "**" not in "".join(new):
            return f"{word[1:]} is gone"
    required = {w.strip(".") for w in new if w[0] != "*" and w[-1] != "="}
    newly = required - {word.strip(".") for word in old}
    return f"{sorted(newly)} must now be given" if newly else None


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("a b=", "a b= c= .d=", False),
        ("a .b=", "a b=", False),
        ("a b=", "b= a=", True),
        ("a b=", "a .b=", True),
        ("a b=", "a b", True),
        ("a .b=", "a", True),
        ("a *rest", "a", True),
        ("a", "a .b", True),
    ],
)
def test_a_changed_signature_is_noticed(old, new, breaks):
    assert (break_between(old.split(), new.split()) is not None) == breaks


def faults(lines):
    module = None
    for line in lines:
        if line.startswith("$"):
            _, command, *flags = line.split()
            for flag in set(flags) - set(record_api.flags(command)):
                yield f"wherry {command} {flag} is gone"
        elif line.endswith(":"):
            try:
                module = importlib.import_module(line[:-1])
            except ImportError:
                module = None
                yield f"{line[:-1]} does not import"
        elif module is not None:
            name, has_arguments, old = line.strip().rstrip(")").partition("(")
            try:
                value = functools.reduce(getattr, name.split("."), module)
            except AttributeError:
                yield f"{module.__name__}.{name} is gone"
                continue
            new = record_api.arguments(value) if has_arguments else None
            if new is not None and (why := break_between(old.split(), new)):
                yield f"{module.__name__}.{name}: {why}"


@pytest.mark.parametrize("path", LISTS, ids=lambda path: path.stem)
def test_nothing_of_a_release_is_gone(path):
    assert "\n".join(faults(path.read_text().splitlines())) == ""


def test_the_first_release_is_listed():
    assert LISTS[0].name == "api-0.1.txt"
