"""Who holds memory: the rows of a profile's peak and of a plan's, and what grows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from wherry.memory import format_size
from wherry.profiler.text import printable, table

TENSOR_ROLES = (
    "parameter",
    "buffer",
    "optimizer state",
    "input",
    "gradient",
    "saved",
    "activation",
    "scratch",
)
OTHER_ROLES = ("arena gaps", "cached", "not tensors")
_GROUPS = {"module": "module", "role": "role", "op": "op", "source": "source", "line": "source"}


@dataclass(frozen=True, slots=True)
class Row:
    """A tensor, a group of them, or memory that is no tensor's. What is unknown is empty."""

    bytes: int
    role: str
    op: str = ""
    module: str = ""
    source: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = ""
    saved_for: str = ""  # The op whose backward keeps the tensor.
    count: int = 1
    held_by: str = ""  # The view in the program that keeps an activation, and its line.

    @property
    def is_tensor(self) -> bool:
        return self.role not in OTHER_ROLES

    @property
    def type(self) -> str:
        return f"{self.dtype}{list(self.shape)}" if self.dtype else ""


def _order(row: Row) -> tuple[object, ...]:
    return (not row.is_tensor, -row.bytes, row.module, row.source, row.op, row.role, row.shape)


class Rows(list[Row]):
    """Tensors, the largest first, and then the rest of the process. Prints as a table."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        super().__init__(sorted((row for row in rows if row.bytes or row.is_tensor), key=_order))

    @property
    def total(self) -> int:
        return sum(row.bytes for row in self)

    def tensors(self) -> Rows:
        return Rows(row for row in self if row.is_tensor)

    def group(self, by: str) -> Rows:
        """Adds up the tensors by "module", "role", "op" or "line" (also called "source")."""
        if by not in _GROUPS:
            raise ValueError(f"cannot group by {by!r}; choose from {', '.join(_GROUPS)}")
        field = _GROUPS[by]
        groups: dict[str, list[Row]] = {}
        for row in self.tensors():
            groups.setdefault(getattr(row, field), []).append(row)
        merged = [
            replace(
                Row(sum(row.bytes for row in rows), "", count=sum(row.count for row in rows)),
                **{field: getattr(rows[0], field)},
            )
            for rows in groups.values()
        ]
        return Rows(merged + [row for row in self if not row.is_tensor])

    def table(self, limit: int | None = 30) -> str:
        """At most `limit` tensor rows, a row for the others, and the rest of the process."""
        tensors = self.tensors()
        shown = tensors[:limit]
        if left := tensors[len(shown) :]:
            shown.append(Row(sum(row.bytes for row in left), f"({len(left):,} more rows)"))
        shown += [row for row in self if not row.is_tensor]
        return table(
            (">size", ">tensors", "role", "saved for or held by", "op", "type", "module", "source"),
            [
                (
                    format_size(row.bytes),
                    row.count if row.count > 1 else "",
                    *(
                        row.role,
                        row.saved_for or row.held_by,
                        row.op,
                        row.type,
                        row.module,
                        row.source,
                    ),
                )
                for row in [*shown, Row(self.total, "total")]
            ],
        )

    def __str__(self) -> str:
        return self.table()


@dataclass(frozen=True, slots=True)
class Growth:
    """Tensors from one place that gained `bytes` and `count` over `steps` steps."""

    bytes: int
    count: int
    steps: int
    role: str
    op: str
    module: str
    source: str
    saved_for: str = ""
    held_by: str = ""

    @property
    def bytes_per_step(self) -> int:
        return self.bytes // self.steps

    def __str__(self) -> str:
        what = f"saved for the backward of {self.saved_for}" if self.saved_for else self.role
        if self.held_by:
            what = f"kept whole by the view from {self.held_by}"
        made = [f"{word} {name}" for word, name in (("by", self.op), ("in", self.module)) if name]
        return printable(
            f"{format_size(self.bytes_per_step)} a step ({self.count:,} more tensors in "
            f"{self.steps:,} steps): {' '.join([what + ', made', *made])} "
            f"at {self.source or 'an unknown line'}"
        )
