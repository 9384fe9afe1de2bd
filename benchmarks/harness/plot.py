"""Step time against memory: wherry's budgets as a line, and every other run as a point."""

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

STYLES = {
    "wherry": ("#0b6e99", "o"),
    "PyTorch": ("#d9531e", "s"),
    "Paddle": ("#6b4fa0", "D"),
    "JAX": ("#2e8540", "^"),
}


def draw(rows, path):
    """`rows` maps labels such as "PyTorch eager" to results."""
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    places = {name: (row["peak_mib"], row["step_s"]) for name, row in rows.items()}
    planned = [n for n in rows if n.startswith("wherry") and "eager" not in n and "8bit" not in n]
    line = sorted(places[name] for name in planned)
    axes.plot([x for x, _ in line], [y for _, y in line], color=STYLES["wherry"][0], linewidth=1.2)

    for framework, (color, marker) in STYLES.items():
        names = sorted((name for name in rows if name.startswith(framework)), key=places.get)
        if names:
            axes.plot(*zip(*map(places.get, names)), marker, color=color, label=framework)
        # Labels go above and below in turn, so that neighbours keep apart.
        for index, name in enumerate(names):
            axes.annotate(
                name.partition(" ")[2],
                places[name],
                xytext=(0, -13 if index % 2 else 7),
                textcoords="offset points",
                horizontalalignment="center",
                color=color,
                fontsize=8,
            )

    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(x=0.1)
    axes.set_ylim(0, 1.15 * max(y for _, y in places.values()))
    axes.set(xlabel="peak memory of the process (MiB)", ylabel="seconds a step")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "wherry"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
