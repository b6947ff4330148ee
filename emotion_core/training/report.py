"""Training and evaluation reports: scores, learning curves and a confusion matrix."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from plotly.graph_objects import Figure, Heatmap, Scatter

from emotion_core.storage.files import write_atomically, write_json
from emotion_core.storage.sheets import encode_csv, escape_formula
from emotion_core.training.metrics import Confusion
from emotion_core.training.trainer import History

REPORT_FILES = ("scores.json", "confusion.csv", "report.html")
CURVES_FILE = "curves.csv"
_PLOTLY_CONFIG = {"displaylogo": False, "showSendToCloud": False}


def write_report(
    directory: Path,
    scores: Mapping[str, Any],
    confusion: Confusion,
    labels: Sequence[str],
    history: History | None = None,
) -> None:
    """Write `REPORT_FILES`, and `CURVES_FILE` if `history` is given."""
    write_json(directory / "scores.json", scores)
    rows = [[label, *row] for label, row in zip(labels, confusion.counts.tolist(), strict=True)]
    write_csv(directory / "confusion.csv", ["true label", *labels], rows)
    figures = [_plot_confusion(confusion, labels)]
    if history:
        write_curves(directory, history.epochs)
        figures.append(_plot_curves(history))
    parts = [
        figure.update_layout(template="plotly_white", height=560).to_html(
            config=_PLOTLY_CONFIG, full_html=False, include_plotlyjs=index == 0
        )
        for index, figure in enumerate(figures)
    ]
    with write_atomically(directory / "report.html") as temporary_path:
        temporary_path.write_text('<!doctype html><meta charset="utf-8">' + "".join(parts), "utf-8")


def write_curves(directory: Path, epochs: Sequence[Mapping[str, float]]) -> None:
    records = [{"epoch": number, **metrics} for number, metrics in enumerate(epochs, 1)]
    write_records(directory / CURVES_FILE, records)


def write_records(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write a CSV with one column per key. Without `records`, no file is written."""
    if records:
        header = list(dict.fromkeys(key for record in records for key in record))
        write_csv(path, header, ([record.get(key, "") for key in header] for record in records))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text cells are escaped, so that a spreadsheet never evaluates them."""
    escaped_rows = [
        [escape_formula(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (header, *rows)
    ]
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(encode_csv(escaped_rows))


def _plot_confusion(confusion: Confusion, labels: Sequence[str]) -> Figure:
    names = [label.replace("<", "&lt;") for label in labels]
    row_fractions = confusion.counts / np.maximum(confusion.support, 1)[:, None]
    heatmap = Heatmap(
        z=row_fractions,
        x=names,
        y=names,
        text=confusion.counts,
        texttemplate="%{text}",
        colorscale="Blues",
    )
    return Figure(heatmap).update_layout(
        title="Confusion matrix: counts, shaded by share of the row",
        xaxis={"title": "Predicted", "type": "category"},
        yaxis={"title": "True", "type": "category", "autorange": "reversed"},
    )


def _plot_curves(history: History) -> Figure:
    epoch_numbers = list(range(1, len(history.epochs) + 1))
    lines = [
        Scatter(x=epoch_numbers, y=[epoch[metric] for epoch in history.epochs], name=metric)
        for metric in history.epochs[0]
    ]
    figure = Figure(lines).add_vline(
        history.best_epoch, line_dash="dot", annotation_text="best epoch"
    )
    return figure.update_layout(title="Training loss and validation scores", xaxis_title="Epoch")
