"""Fine-tuning a model on annotators' labels, and evaluating it before and after."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from annotate.examples import Example, ExampleSet, load_workspace_examples
from annotate.models import FORMAT_VERSION, KIND_BY_TASK, REPORT_FILE, Kind, store_model
from annotate.splits import SplitScheme
from annotate.stratification import format_count_notes
from emotion_core.errors import MienError
from emotion_core.results.labels import Task
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.files import read_versioned_json, write_json
from emotion_core.storage.workspace import Workspace
from emotion_core.training.finetune import TunableModel
from emotion_core.training.recipes.expression.finetune import TunableExpression
from emotion_core.training.recipes.micro.finetune import TunableMicro
from emotion_core.training.trainer import TrainingProgress

_TRAINED_IMAGES_FILE = "trained_on.json"
_MIN_TRAINING_EXAMPLES = 5

Mask = NDArray[np.bool_]


def retrain_workspace(
    workspace: Workspace,
    task: Task,
    scheme: SplitScheme,
    on_progress: TrainingProgress | None = None,
) -> str:
    """Fine-tune the active model. Returns the name of the new model, which is not activated."""
    kind, examples = KIND_BY_TASK[task], load_workspace_examples(workspace, task, scheme)
    base_model = get_active_model(workspace, kind)
    with tempfile.TemporaryDirectory() as directory:
        retrain_model(kind, examples, base_model, Path(directory), scheme.ratios.seed, on_progress)
        return store_model(workspace, kind, Path(directory))


def retrain_model(
    kind: Kind,
    examples: ExampleSet,
    base_model: str | Path | None,
    output_directory: Path,
    seed: int = 0,
    on_progress: TrainingProgress | None = None,
) -> dict[str, Any]:
    """Fine-tune `base_model`, save it in `output_directory`, and return its report."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise MienError(f"{output_directory}: holds other files; choose an empty directory")
    train_labels = [example.label for example in examples.train]
    train_counts = Counter(train_labels)
    if len(train_labels) < _MIN_TRAINING_EXAMPLES or len(train_counts) < 2:
        raise MienError(
            f"retraining needs {_MIN_TRAINING_EXAMPLES} or more labels of two or more classes in"
            f" the training part, which has {len(train_labels)} of {len(train_counts)} so far"
            + _format_missing_images(examples)
        )
    model = _load_model(kind, base_model)
    trained_digests = _load_trained_digests(model) | {example.digest for example in examples.train}
    test, notes = _select_held_out(examples, trained_digests)
    before, base_labels, base_source = _check_predictions(model, test), model.labels, model.source
    images = np.stack([example.image for example in examples.train])
    model.fine_tune(images, train_labels, seed, on_progress)
    after = _check_predictions(model, test)

    def compare_accuracy(mask: Mask) -> dict[str, Any]:
        return {
            "held_out": int(mask.sum()),
            "before": _compute_accuracy(before[mask]),
            "after": _compute_accuracy(after[mask]),
        }

    test_labels = np.array([example.label for example in test])
    fixed_count, broken_count = int((after & ~before).sum()), int((before & ~after).sum())
    changed_count = fixed_count + broken_count
    p_value = binomtest(fixed_count, changed_count).pvalue if changed_count else 1.0  # McNemar's
    report = {
        "kind": kind,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "started_from": {"name": base_source.name, "digest": base_source.digest},
        "new_labels": list(model.labels[len(base_labels) :]),
        "trained_on": len(train_labels),
        **compare_accuracy(np.ones(len(test), bool)),
        "fixed": fixed_count,
        "broken": broken_count,
        "p_value": round(p_value, 4),
        "random_sample": compare_accuracy(np.array([example.is_random for example in test])),
        "classes": {
            name: {"trained_on": train_counts[name]} | compare_accuracy(test_labels == name)
            for name in sorted({*train_counts, *test_labels.tolist()})
        },
        "notes": notes,
    }
    model.save(output_directory)
    header = {"format_version": FORMAT_VERSION}
    write_json(
        output_directory / _TRAINED_IMAGES_FILE, {**header, "pictures": sorted(trained_digests)}
    )
    write_json(output_directory / REPORT_FILE, {**header, **report})
    return report


def evaluate_model(kind: Kind, examples: ExampleSet, name: str | Path | None) -> dict[str, Any]:
    """The scores of the model `name` on the test examples that it was not trained on."""
    model = _load_model(kind, name)
    test, notes = _select_held_out(examples, _load_trained_digests(model))
    is_correct = _check_predictions(model, test)
    test_labels = np.array([example.label for example in test])
    return {
        "model": model.source.digest,
        "held_out": len(test),
        "accuracy": _compute_accuracy(is_correct),
        "classes": {
            label: {
                "held_out": count,
                "recall": _compute_accuracy(is_correct[test_labels == label]),
            }
            for label, count in sorted(Counter(test_labels.tolist()).items())
        },
        "notes": notes,
    }


def _load_model(kind: Kind, name: str | Path | None) -> TunableModel:
    return TunableExpression(name) if kind == "expression" else TunableMicro(name)


def _load_trained_digests(model: TunableModel) -> set[str]:
    """Digests of the images that `model` or its base models were retrained on."""
    path = model.source.directory / _TRAINED_IMAGES_FILE
    return set(read_versioned_json(path, FORMAT_VERSION)["pictures"]) if path.exists() else set()


def _select_held_out(
    examples: ExampleSet, trained_digests: set[str]
) -> tuple[list[Example], list[str]]:
    test = [example for example in examples.test if example.digest not in trained_digests]
    if not test:
        raise MienError(
            "nothing is held out to measure on; label faces from another shot, photo or part of"
            " the video (copies of training images do not count), or split with another seed"
            + _format_missing_images(examples)
        )
    counts = {
        "Test items that were trained on, and are not scored": len(examples.test) - len(test),
        "Left out for lack of a picture": examples.missing_image_count,
    }
    return test, format_count_notes(counts)


def _format_missing_images(examples: ExampleSet) -> str:
    count = examples.missing_image_count
    return f" (labels without an image: {count})" if count else ""


def _check_predictions(model: TunableModel, test: Sequence[Example]) -> Mask:
    """True for each example that `model` classifies correctly."""
    scores = model.predict_scores(np.stack([example.image for example in test]))
    return np.array(model.labels)[scores.argmax(1)] == [example.label for example in test]


def _compute_accuracy(is_correct: Mask) -> float | None:
    return round(float(is_correct.mean()), 4) if len(is_correct) else None
