#!/usr/bin/env python3
"""Draw the first table of docs/performance.md as docs/images/speed.svg. It needs Matplotlib."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
TICKS = (0.5, 1, 2, 4, 8, 16)
WIN, LOSS = "#2b7a78", "#c0392b"


@dataclass(frozen=True)
class Row:
    setting: str
    label: str
    ratio: float


def read_rows(page: str) -> list[Row]:
    """A row whose first cell is empty has the setting of the one above."""
    lines = itertools.dropwhile(lambda line: not line.startswith("|"), page.splitlines())
    table = [
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in itertools.takewhile(lambda line: line.startswith("|"), lines)
    ]
    rows: list[Row] = []
    for cells in table[2:]:
        named = dict(zip(table[0], cells, strict=True))
        setting = named["On"].partition("](")[0].lstrip("[") or rows[-1].setting
        label = f"{named['Model']}: {named['Test'].rpartition(',')[0]}"
        rows.append(Row(setting, label, float(named["Times as fast"].strip("*"))))
    return rows


def draw(rows: list[Row]) -> Figure:
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row.setting)]
    figure = Figure(figsize=(8, 0.17 * len(rows) + 0.33 * len(groups) + 0.5), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, height_ratios=[len(g) for g in groups])
    for panel, group in zip(panels, groups, strict=True):
        bars = panel.barh(
            range(len(group)),
            [row.ratio - 1 for row in group],
            left=1,
            color=[WIN if row.ratio >= 1 else LOSS for row in group],
            tick_label=[row.label for row in group],
        )
        panel.bar_label(bars, [f"{row.ratio:g}" for row in group], padding=3)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(group[0].setting, loc="left", fontweight="bold", pad=3)
        panel.set(xscale="log", xlim=(TICKS[0], 1.5 * TICKS[-1]), ylim=(len(group) - 0.5, -0.5))
        panel.tick_params(which="both", length=0)
        panel.grid(axis="x", alpha=0.3)
        panel.spines[:].set_visible(False)
    panels[-1].set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
    panels[-1].set_xticks([], minor=True)
    panels[-1].set_xlabel("Times as fast as the peer")
    return figure


def main() -> None:
    # Text stays text, and the same table gives the same file.
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "hearth"})
    figure = draw(read_rows((DOCS / "performance.md").read_text()))
    figure.savefig(DOCS / "images/speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
