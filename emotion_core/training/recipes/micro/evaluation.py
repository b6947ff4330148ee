"""Leave-one-subject-out evaluation of a recipe, and evaluation of a saved model."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emotion_core.errors import MienError
from emotion_core.inference.device import resolve_device
from emotion_core.inference.model_store import find_model
from emotion_core.micro.classifier import MicroScores, load_micro_network
from emotion_core.micro.config import MODEL_KIND
from emotion_core.micro.network import HTNet
from emotion_core.micro.views import score_inputs
from emotion_core.training.datasets.flow_set import FlowSet, normalize_subject
from emotion_core.training.output import check_outputs, replace_outputs
from emotion_core.training.recipes.micro.recipe import load_or_pretrain, train_network
from emotion_core.training.recipes.micro.result_cache import ResultCache
from emotion_core.training.recipes.micro.scoring import (
    LABELS,
    SCORE_FILES,
    Target,
    compute_confusion,
    compute_pooled_scores,
    get_predicted_classes,
    summarize_confusion,
    write_scores,
)
from emotion_core.training.recipes.micro.settings import Recipe
from emotion_core.training.report import write_records
from emotion_core.training.tracking import log_metrics
from emotion_core.training.trainer import TrainingProgress

LEAKY_SCORE_KEY = "leaky_uf1_with_epoch_chosen_on_the_test_subject"
_OUTPUT_NAME = "evaluate-micro"


def leave_one_subject_out(
    samples: FlowSet,
    recipe: Recipe,
    output_directory: Path,
    subjects: Sequence[str] | None = None,
    on_pretraining: TrainingProgress | None = None,
    on_fold: TrainingProgress | None = None,
) -> dict[str, Any]:
    """Score each of `subjects` (default: all) with a network that was trained without them."""
    all_subjects = sorted(set(samples.subjects.tolist()))
    if len(all_subjects) < 2:
        raise MienError(
            f"leave-one-subject-out needs two or more subjects, got {len(all_subjects)}"
        )
    test_subjects = sorted({normalize_subject(name) for name in subjects or all_subjects})
    if unknown := [name for name in test_subjects if name not in all_subjects]:
        raise MienError(f"no subject '{unknown[0]}' in the data; it has {', '.join(all_subjects)}")
    check_outputs(output_directory, _OUTPUT_NAME, (*SCORE_FILES, "folds.csv"))

    cache = ResultCache(
        output_directory / "progress" / "folds.json", recipe.fingerprint + samples.fingerprint
    )
    pretrained = load_or_pretrain(output_directory, recipe, on_pretraining)
    folds = {}
    for subject in test_subjects:
        run_fold = partial(_run_fold, pretrained, samples, subject, recipe, cache)
        folds[subject] = cache.get_or_compute(f"fold {subject}", run_fold)
        if on_fold:
            on_fold(len(folds), len(test_subjects), {})

    test = samples.select_rows(
        np.concatenate([np.flatnonzero(samples.subjects == subject) for subject in test_subjects])
    )
    scores = _concatenate_scores(list(folds.values()))
    result = {
        "protocol": "leave one subject out",
        "folds": len(test_subjects),
        "of_folds": len(all_subjects),
        "settings_tried_in_each_fold": len(recipe.tunings),
        **compute_pooled_scores(test, scores),
        LEAKY_SCORE_KEY: _compute_leaky_scores(test, list(folds.values())),
    }
    with replace_outputs(output_directory, _OUTPUT_NAME) as staging:
        _write_folds(staging, test, folds)
        write_scores(staging, test, scores, {**result, "recipe": asdict(recipe)})
    log_metrics(
        {f"pooled/{target}_uf1": result[target]["uf1"] for target in LABELS if target in result}
    )
    return result


def evaluate_model(
    samples: FlowSet, model: str | Path | None, output_directory: Path | None
) -> dict[str, Any]:
    """Score a saved model. The result is unbiased only for subjects that it was not trained on."""
    network = load_micro_network(find_model(MODEL_KIND, model)).to(resolve_device())
    scores = score_inputs(network, samples.get_inputs(network.config.crop))
    training_subjects = set(samples.subjects.tolist()) & set(network.config.subjects)
    result = {
        "protocol": "saved model",
        "subjects_named_as_in_training": len(training_subjects),
        **compute_pooled_scores(samples, scores),
    }
    if output_directory:
        with replace_outputs(output_directory, _OUTPUT_NAME) as staging:
            write_scores(staging, samples, scores, result)
    return result


def _run_fold(
    pretrained: HTNet, samples: FlowSet, subject: str, recipe: Recipe, cache: ResultCache
) -> dict[str, Any]:
    is_test = samples.subjects == subject
    inputs = samples.select_rows(is_test).get_inputs(recipe.network.crop)
    by_epoch: dict[Target, list[list[int]]] = {target: [] for target in LABELS}

    def record_epoch(target: Target, network: HTNet) -> None:
        by_epoch[target].append(
            get_predicted_classes(score_inputs(network, inputs), target).tolist()
        )

    trained = train_network(
        pretrained, samples.select_rows(~is_test), recipe, cache, subject, record_epoch
    )
    for target in LABELS:
        record_epoch(target, trained.network)
    scores = score_inputs(trained.network, inputs)
    return {
        "scores": {name: values.tolist() for name, values in asdict(scores).items()},
        "choices": trained.choices,
        "trials": trained.trials,
        # Digit strings keep the cache file small.
        "by_epoch": {
            target: ["".join(map(str, predictions)) for predictions in epochs]
            for target, epochs in by_epoch.items()
        },
    }


def _concatenate_scores(folds: list[dict[str, Any]]) -> MicroScores:
    return MicroScores(
        **{
            name: np.array([row for fold in folds for row in fold["scores"][name]], np.float32)
            for name in folds[0]["scores"]
        }
    )


def _compute_leaky_scores(test: FlowSet, folds: list[dict[str, Any]]) -> dict[str, float]:
    """UF1 with each fold's epoch selected on its test subject, as some papers report it."""
    ends = np.cumsum([len(fold["scores"]["category_scores"]) for fold in folds])
    leaky = {}
    for target in LABELS:
        truth, best = getattr(test, target), []
        for fold, subject_rows in zip(folds, np.split(truth, ends[:-1]), strict=True):
            epochs = np.array([list(map(int, digits)) for digits in fold["by_epoch"][target]])
            best.append(epochs[(epochs == subject_rows).sum(1).argmax()])
        confusion = compute_confusion(truth, np.concatenate(best), target)
        if confusion.counts.any():
            leaky[str(target)] = round(confusion.mean_f1, 4)
    return leaky


def _write_folds(output_directory: Path, test: FlowSet, folds: dict[str, dict[str, Any]]) -> None:
    rows, trials = [], []
    for subject, fold in folds.items():
        subject_rows = test.select_rows(test.subjects == subject)
        scores = _concatenate_scores([fold])
        row: dict[str, Any] = {"subject": subject, **fold["choices"]}
        for target in LABELS:
            confusion = compute_confusion(
                getattr(subject_rows, target), get_predicted_classes(scores, target), target
            )
            if confusion.counts.any():
                row |= {
                    f"{target}_{name}": value
                    for name, value in summarize_confusion(confusion).items()
                }
        rows.append(row)
        trials += [{"subject": subject, **trial} for trial in fold["trials"]]
    write_records(output_directory / "folds.csv", rows)
    write_records(output_directory / "grid.csv", trials)
