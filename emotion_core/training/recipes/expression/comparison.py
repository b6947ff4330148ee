"""A comparison table of several expression models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from emotion_core.expression.classifier import ExpressionClassifier, load_expression_network
from emotion_core.storage.files import read_versioned_json, write_json
from emotion_core.training.datasets.fer2013 import Dataset
from emotion_core.training.output import replace_outputs
from emotion_core.training.recipes.expression.evaluation import OUTPUT_NAME, evaluate_expression
from emotion_core.training.report import write_records

FORMAT_VERSION = 1
TRAINING_FILE = "training.json"
_UNKNOWN = "–"


def write_training_record(
    directory: Path, preset: str, labelled_by: str, cpu_seconds: float
) -> None:
    """Store the training details that the comparison table shows."""
    record = {"preset": preset, "labels": labelled_by, "cpu_seconds": round(cpu_seconds, 1)}
    write_json(directory / TRAINING_FILE, {"format_version": FORMAT_VERSION, **record})


def compare_models(
    data: Dataset,
    split: str,
    models: Sequence[ExpressionClassifier],
    output_directory: Path | None,
    distorted: bool = False,
) -> str:
    """Return a Markdown table of scores. `output_directory` also gets a report per model."""
    evaluations = [evaluate_expression(data, split, model, distorted) for model in models]
    pairs = list(zip(models, evaluations, strict=True))
    rows = [_describe_model(model) | _format_scores(result.scores) for model, result in pairs]
    if output_directory:
        with replace_outputs(output_directory, OUTPUT_NAME) as staging:
            write_records(staging / "comparison.csv", rows)
            for number, (model, result) in enumerate(pairs, 1):
                result.write_files(staging / f"{number}-{Path(model.source.name).name}")
    return _format_markdown_table([list(rows[0]), *(list(row.values()) for row in rows)])


def _describe_model(model: ExpressionClassifier) -> dict[str, str]:
    path = model.source.directory / TRAINING_FILE
    record = read_versioned_json(path, FORMAT_VERSION) if path.exists() else {}
    parameters = sum(p.numel() for p in load_expression_network(model.source).parameters())
    seconds = record.get("cpu_seconds")
    return {
        "Model": model.source.name,
        "Preset": record.get("preset", _UNKNOWN),
        "Trained on": record.get("labels", _UNKNOWN),
        "Parameters": f"{parameters / 1e6:.2f} M",
        "CPU time": f"{seconds / 60:.1f} min" if seconds else _UNKNOWN,
    }


def _format_scores(scores: dict[str, Any]) -> dict[str, str]:
    cells = {"Accuracy": f"{scores['accuracy']:.1%}", "Mean recall": f"{scores['mean_recall']:.3f}"}
    if unseen := scores.get("without_copies_of_training_images"):
        cells["Without copies"] = f"{unseen['accuracy']:.1%}, {unseen['mean_recall']:.3f}"
    for key, accuracy in scores.items():
        if key.startswith("accuracy_with_"):
            cells[key.removeprefix("accuracy_").replace("_", " ").capitalize()] = f"{accuracy:.1%}"
    return cells


def _format_markdown_table(table: list[list[str]]) -> str:
    header, *rows = [[cell.replace("|", "\\|") for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = (header, ["-" * width for width in widths], *rows)
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
