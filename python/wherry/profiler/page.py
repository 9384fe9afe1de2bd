"""A profile as one HTML page. The data is inert JSON, which the page's script shows as text."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import json
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path

from wherry.profiler.analysis import STEP, Times, grouped
from wherry.profiler.rows import TENSOR_ROLES, Row
from wherry.profiler.sections import Sections

_ASSETS = Path(__file__).parent / "assets"
MAX_TABLE_ROWS = 5000


def _plotly() -> str:
    # Found and not imported: only the script that the package carries is needed.
    package = importlib.util.find_spec("plotly")
    if package is None or package.origin is None:
        raise ImportError("the report needs the plotly package: pip install plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _packed(values: array[float] | array[int]) -> str:
    return base64.b64encode(values).decode()


def _tensor(row: Row) -> list[object]:
    return [
        row.bytes,
        row.role,
        row.saved_for or row.held_by,
        row.op,
        row.type,
        row.module,
        row.source,
    ]


def _timings(groups: Mapping[tuple[str, str], Times]) -> dict[str, object]:
    ranked = sorted(groups.items(), key=lambda item: -item[1].total)
    return {
        "count": len(ranked),
        "rows": [
            {"name": name, "detail": detail, "mean": t.mean, "gflops": t.gflops, **asdict(t)}
            for (name, detail), t in ranked[:MAX_TABLE_ROWS]
        ],
    }


def _data(result: Sections) -> dict[str, object]:
    analysis, has_memory = result.analysis, result.header.profile_memory
    ops, memory = analysis.ops, analysis.memory
    spans = grouped(analysis.spans, lambda s: None if s.kind == STEP else (s.name, s.kind))
    return {
        "header": asdict(result.header),
        "warning": result.warning(),
        "steps": analysis.steps,
        "roles": TENSOR_ROLES,
        "peak": [_tensor(row) for row in result.peak_rows] if has_memory else [],
        "growth": [str(growth) for growth in result.growth_rows] if has_memory else [],
        "kinds": [[*_tensor(row), offset] for row, offset in memory.kinds],
        "times": _packed(memory.times),
        "changes": _packed(memory.changes),
        "reserved": _packed(memory.reserved),
        "ops": {
            "op": _timings(grouped(ops, lambda op: (op.name, ""))),
            "shape": _timings(grouped(ops, lambda op: (op.name, op.inputs))),
            "module": _timings(grouped(ops, lambda op: (op.module or "(none)", ""))),
            "phase": _timings(grouped(ops, lambda op: (op.phase, ""))),
        },
        "spans": _timings(spans),
    }


def page(result: Sections) -> Iterator[str]:
    names = ("tables.js", "timeline.js", "charts.js", "report.js")
    scripts = [_plotly(), "\n".join((_ASSETS / name).read_text("utf-8") for name in names)]
    hashes = [base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts]
    allowed = " ".join(f"'sha256-{digest}'" for digest in hashes)
    frame = (_ASSETS / "report.html").read_text("utf-8").replace("{{allowed}}", allowed)
    before, after = frame.split("{{scripts}}")
    yield before
    yield '<script id="data" type="application/json">'
    # With no "<", nothing in a name can end the element.
    yield json.dumps(_data(result), separators=(",", ":")).replace("<", "\\u003c")
    yield "</script>\n"
    for script in scripts:
        yield f"<script>{script}</script>\n"
    yield after
