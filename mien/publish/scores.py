"""Rendering the scores from `mien train` and `mien evaluate` for a model card.

Only known metrics and class names are copied, since score files also name local directories.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Scores = Mapping[str, Any]

_COUNT_TITLES = {
    "trained_on": "Trained on",
    "held_out": "Held out",
    "images": "Images",
    "samples": "Samples",
    "subjects": "Subjects",
    "crops": "Crops",
}
_METRIC_TITLES = {
    "before": "Accuracy before",
    "after": "Accuracy after",
    "accuracy": "Accuracy",
    "recall": "Recall",
    "mean_recall": "Mean recall",
    "calibration_error": "Calibration error",
    "uf1": "UF1",
    "uar": "UAR",
    "bleu_1": "BLEU-1",
    "bleu_4": "BLEU-4",
    "cider": "CIDEr",
    "p_value": "p (McNemar)",
}
_SUBSET_TITLES = {
    "random_sample": "Randomly drawn labels only",
    "without_copies_of_training_images": "Without copies of training images",
    "category": "Three categories",
    "emotion": "Six emotions",
}
# The detector, face and identity evaluations nest their metrics under these keys.
_BENCHMARK_KEYS = re.compile(r"media|flickr8k|lfw|london|pose|rotated|r_with_\w+")


def render_score_section(scores: Scores, shipped_digest: str = "") -> str:
    """Return the method and the tables as Markdown, or "" if `scores` holds no known metric."""
    subsets = {title: scores.get(key) for key, title in _SUBSET_TITLES.items()}
    overall_table = _render_metrics("", {"All": scores} | subsets) or _render_benchmarks(scores)
    if not overall_table:
        return ""
    classes = scores.get("classes")
    if isinstance(scores.get("expressions"), list):  # a personal model's report
        rows = scores["expressions"]
        classes = {row.get("expression"): row for row in rows if isinstance(row, dict)}
    class_table = _render_metrics("Class", classes) if isinstance(classes, dict) else ""
    return f"{_describe_method(scores, shipped_digest)}\n\n{overall_table}\n\n{class_table}".strip()


def escape_markdown(text: object) -> str:
    """Return `text` on one line, with all ASCII punctuation escaped."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(text).split()))


def _describe_method(scores: Scores, shipped_digest: str) -> str:
    base_model, split = scores.get("started_from"), scores.get("split")
    if isinstance(base_model, dict):
        origin = "Mien's shipped" if base_model.get("digest") == shipped_digest else "an earlier"
        return (
            f"Fine-tuned from {origin} model on the publisher's labels, and scored before and"
            " after on labels that were held out. Do not score it again on those that trained it."
        )
    if "general" in scores:
        return (
            "Fitted to one person. Scored before and after on the end of each of their captures,"
            " which was held out. It is not meant for other faces."
        )
    if scores.get("protocol") == "leave one subject out":
        folds = f"{_format_cell(scores.get('folds'))} of {_format_cell(scores.get('of_folds'))}"
        return (
            f"From `mien evaluate`, leaving out one subject at a time ({folds} subjects). These"
            " are the recipe's scores: each fold trained its own weights."
        )
    if scores.get("subjects_named_as_in_training"):
        return "From `mien evaluate`, on subjects from the training set, so the scores are biased."
    if split == "validation":
        return "From `mien train`, on the validation split, which also selected the epoch."
    if split in ("dev", "test", "private"):
        return f"From `mien evaluate`, on the {split} split of the publisher's data."
    return "From `mien evaluate`, on the publisher's data."


def _render_metrics(title: str, rows: Mapping[Any, Any]) -> str:
    rows = {name: row for name, row in rows.items() if isinstance(row, dict) and _has_metric(row)}
    titles = _COUNT_TITLES | _METRIC_TITLES
    keys = [key for key in titles if any(key in row for row in rows.values())]
    return _render_table(
        [title] + [titles[key] for key in keys],
        {name: [row.get(key) for key in keys] for name, row in rows.items()},
    )


def _render_benchmarks(scores: Scores) -> str:
    benchmarks = {key: value for key, value in scores.items() if _BENCHMARK_KEYS.fullmatch(key)}
    rows = {", ".join(keys): [value] for keys, value in _iter_numbers(benchmarks)}
    return _render_table(["Metric", "Value"], rows)


def _iter_numbers(value: object, keys: tuple[str, ...] = ()) -> Iterator[tuple[Any, float]]:
    """Yield each number in nested dictionaries, with its path of keys."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _iter_numbers(child, (*keys, key))
    elif isinstance(value, int | float):
        yield keys, value


def _render_table(header: list[str], rows: Mapping[Any, list[Any]]) -> str:
    lines = [header, ["---"] * len(header)]
    for name, values in rows.items():
        lines.append([escape_markdown(name)] + [_format_cell(value) for value in values])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _has_metric(row: Scores) -> bool:
    return any(isinstance(row.get(key), int | float) for key in _METRIC_TITLES)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else ""
