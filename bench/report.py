"""Medians with their ranges, as tables and a chart."""

from math import isnan
from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

Table = dict[str, dict[str, list[float]]]
"""The samples of one workload, by figure and subject."""

CHARTED = [
    "CPU per message in tens, µs",
    "CPU per message singly, µs",
    "Messages a second in tens",
    "Wake-up, p50 µs",
    "Calls a second, 512 in flight",
    "Calls a second, 256 in flight",
]


def _number(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def _median_and_range(samples: list[float]) -> str:
    """A failed measurement is NaN, and is left out."""
    samples = [it for it in samples if not isnan(it)]
    if not samples:
        return "none"
    low, middle, high = map(_number, (min(samples), median(samples), max(samples)))
    return middle if low == high else f"{middle} ({low} to {high})"


def _cell(samples: list[float], firsts: list[float]) -> str:
    """Beside a first column, a cell's range is that of its ratios to it, each from one turn."""
    is_paired = samples is not firsts and len(samples) == len(firsts) > 0
    if not is_paired or not all(it > 0 for it in firsts):
        return _median_and_range(samples)
    ratios = [sample / first for sample, first in zip(samples, firsts, strict=True)]
    return f"{_median_and_range(samples).split()[0]}<br>x{_median_and_range(ratios)}"


def markdown(table: Table) -> str:
    subjects = list(dict.fromkeys(subject for row in table.values() for subject in row))
    rows = [["", *subjects], ["---", *["--:"] * len(subjects)]]
    for name, row in table.items():
        rows.append([name, *(_cell(row.get(it, []), row.get(subjects[0], [])) for it in subjects)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def draw(table: Table, path: Path) -> None:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for axes, name in zip(figure.subplots(3, 2).flat, CHARTED, strict=True):
        row = {k: v for k, v in table.get(name, {}).items() if not any(map(isnan, v))}
        middles = [median(samples) for samples in row.values()]
        spread = [
            [median(samples) - min(samples) for samples in row.values()],
            [max(samples) - median(samples) for samples in row.values()],
        ]
        colours = ["#1f5fd0" if subject.startswith("sqs-") else "#a9b2c0" for subject in row]
        bars = axes.barh(list(row), middles, xerr=spread, color=colours, ecolor="#444")
        axes.bar_label(bars, [_number(it) for it in middles], padding=4)
        better = "more" if "a second" in name else "less"
        axes.set_title(f"{name} ({better} is better)", loc="left", fontsize=11)
        axes.invert_yaxis()
        axes.margins(x=0.15)
        axes.set_xticks([])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
