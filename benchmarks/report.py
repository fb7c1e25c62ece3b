"""The table and the chart of a race."""

import re
import statistics

HEADER = """| Job | Shape | fastlin | Reads of X | Fastest peer | Its time | Ratio |
|---|---|--:|--:|---|--:|--:|"""


def fastest_peer(row):
    """Its name and seconds. If none reached the target, the time limit stands in."""
    finishers = {name: seconds for name, seconds in row["peers"].items() if seconds}
    name = min(finishers, key=finishers.get, default=None)
    return name, finishers.get(name, row["limit"])


def ratios(rows):
    return {
        name: fastest_peer(row)[1] / row["seconds"]
        for name, row in rows.items()
        if fastest_peer(row)[0] and row["reached"]
    }


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def table_row(name, row):
    peer, seconds = fastest_peer(row)
    ratio = f"{seconds / row['seconds']:.1f}×" if row["reached"] else "missed the target"
    versus = [peer, duration(seconds), ratio] if peer else ["none reached the target", "", ""]
    shape = " × ".join(f"{size:,}" for size in row["shape"])
    own = duration(row["seconds"]), f"{row['seconds'] / row['floor']:,.0f}"
    return f"| {' | '.join([name, shape, *own, *versus])} |"


def summary(rows):
    values = ratios(rows).values()
    if not values:
        return "No peer was raced."
    return (
        f"Over {len(values)} jobs, the geometric mean of the ratios is "
        f"{statistics.geometric_mean(values):.1f}× and the lowest is {min(values):.1f}×."
    )


def write(rows, docs):
    """Replace the marked table in benchmarks.md, and draw race.svg."""
    import matplotlib.pyplot as plt

    page = docs / "benchmarks.md"
    lines = [HEADER, *(table_row(name, row) for name, row in rows.items()), "", summary(rows)]
    marked = re.compile(r"(?<=<!-- race -->\n).*(?=<!-- /race -->)", re.DOTALL)
    page.write_text(marked.sub(lambda _: "\n".join(lines) + "\n", page.read_text()))

    values = ratios(rows)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastlin"})
    figure, axes = plt.subplots(figsize=(8, 1 + 0.24 * len(values)), layout="constrained")
    bars = axes.barh(list(values), [value - 1 for value in values.values()], left=1)
    axes.bar_label(bars, [f"{value:.1f}×" for value in values.values()], padding=3)
    axes.axvline(2, color="black", linestyle=":")
    axes.set(xscale="log", xlabel="Time of the fastest peer over fastlin's (dotted: 2×)")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.margins(x=0.1, y=0.01)
    axes.invert_yaxis()
    figure.savefig(docs / "race.svg", metadata={"Date": None})
