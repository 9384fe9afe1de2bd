"""The hazards that check_views finds, and the programs in which it finds none."""

import inspect

import pytest

import wherry
from wherry.jit import ViewHazardError, ViewHazardWarning, check_views


def marked(function, mark):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (i for i, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}"))
    return f"{__file__}:{first + offset}"


def detach_between_view_and_write(x):
    y = x.squeeze(1)  # view
    z = y.detach()
    z.add_(1)  # write
    return x * 2  # read


def view_is_read(x):
    y = x.squeeze(1)  # view
    z = y.detach()
    z.add_(1)  # write
    return y.sum()  # read


def base_is_detached(x):
    z = x.squeeze(-1)  # view
    y = x.detach()
    y.add_(1)  # write
    return z + 1  # read


def long_chain(x):
    row = x[1]  # view
    x.t().unsqueeze(0).detach().view(-1)[1:3].mul_(2)  # write
    return row.item()  # read


def item_assignment(x):
    flat = x.view(-1)  # view
    x[2] = 5  # write
    return flat + 1  # read


def returned(x):
    flat = x.view(-1)  # view
    x.zero_()  # write
    return flat  # read


@pytest.mark.parametrize(
    "function",
    [
        detach_between_view_and_write,
        view_is_read,
        base_is_detached,
        long_chain,
        item_assignment,
        returned,
    ],
)
def test_a_hazard_is_reported_with_three_lines(function):
    x = wherry.ones(4, 1)
    (hazard,) = check_views(function, x)
    places = [marked(function, mark) for mark in ("view", "write", "read")]
    assert [hazard.view, hazard.write, hazard.read] == places
    assert x.tolist() == [[1]] * 4


def detach_alone(x):
    y = x.unsqueeze(1)
    z = y.detach()
    return x + y + z


def never_read(x):
    y = x.view(-1)
    y.add_(1)
    return y * 2


def disjoint_columns(x):
    left, right = x[:, 0], x[:, 1]
    left.add_(1)
    return right * 2


def read_before_write(x):
    y = x.t()
    total = y.sum()
    x.add_(1)
    return total


def assignment_to_the_tensor_itself(x):
    x[0] = 1
    x[1] += 2
    x.fill_diagonal_(3)
    return x * 2


def view_taken_after_write(x):
    x.add_(1)
    return x.t() * 2


def training_step(x):
    model = wherry.nn.Sequential(wherry.nn.Linear(2, 2), wherry.nn.ReLU(inplace=True))
    optimizer = wherry.optim.AdamW(model.parameters())
    model(x.view(2, 2, 2)).sum().backward()
    optimizer.step()
    return model(x)


@pytest.mark.parametrize(
    "function",
    [
        detach_alone,
        never_read,
        disjoint_columns,
        read_before_write,
        assignment_to_the_tensor_itself,
        view_taken_after_write,
        training_step,
    ],
)
def test_no_hazard(function):
    assert check_views(function, wherry.ones(4, 2)) == []


def test_to_static_can_warn_and_still_runs():
    x = wherry.ones(4, 1)
    with pytest.warns(ViewHazardWarning, match=marked(base_is_detached, "write")):
        result = wherry.to_static(base_is_detached, check_views="warn")(x)
    assert result.tolist() == [3] * 4


def test_to_static_can_refuse_and_changes_nothing():
    x = wherry.ones(4, 1)
    with pytest.raises(ViewHazardError, match=marked(base_is_detached, "read")):
        wherry.to_static(base_is_detached, check_views="error")(x)
    assert x.tolist() == [[1]] * 4


@pytest.mark.parametrize("made", ["x * 2", "wherry.zeros(4, 1)"])
def test_a_program_on_one_line_is_checked_too(made):
    function = eval(f"lambda x: (y := {made}, y.squeeze(1).detach().add_(1), y.sum())[-1]")
    (hazard,) = check_views(function, wherry.ones(4, 1))
    assert hazard.view == hazard.write == hazard.read == "<string>:1"


def test_an_update_through_data_is_no_hazard():
    def step(weight):
        weight.data.add_(1)
        weight.data[0] = 2
        return weight * 2

    assert wherry.jit.check_views(step, wherry.ones(3, requires_grad=True)) == []
