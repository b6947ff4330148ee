"""Training one HTNet on a set of subjects, for a fold or for a saved model."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError
from emotion_core.inference.model_store import MODEL_FILES, save_network
from emotion_core.micro.config import MODEL_KIND
from emotion_core.micro.network import HTNet
from emotion_core.storage.files import write_json
from emotion_core.training.datasets.flow_set import FlowSet
from emotion_core.training.output import (
    check_model_directory_unused,
    check_outputs,
    replace_outputs,
)
from emotion_core.training.recipes.micro.phases import (
    SubjectSplit,
    fit_categories,
    fit_emotions,
    pretrain_network,
)
from emotion_core.training.recipes.micro.result_cache import FORMAT_VERSION, ResultCache
from emotion_core.training.recipes.micro.settings import Recipe, TransferSettings
from emotion_core.training.recipes.micro.task import EpochObserver
from emotion_core.training.report import write_records
from emotion_core.training.tracking import prefix_metrics
from emotion_core.training.trainer import TrainingProgress


@dataclass(frozen=True)
class TrainingResult:
    network: HTNet
    choices: dict[str, Any]  # the selected epochs and transfer settings
    trials: list[dict[str, Any]]  # validation scores of each grid point; empty without a search


def train_micro(
    samples: FlowSet,
    recipe: Recipe,
    output_directory: Path,
    on_progress: TrainingProgress | None = None,
) -> dict[str, Any]:
    """Train on every subject, save the model, and return the summary in training.json."""
    cache = ResultCache(
        output_directory / "progress" / "training.json", recipe.fingerprint + samples.fingerprint
    )
    check_model_directory_unused(output_directory, cache.path)
    check_outputs(output_directory, "train-micro", (*MODEL_FILES, "training.json"))
    result = train_network(
        load_or_pretrain(output_directory, recipe, on_progress), samples, recipe, cache, "all"
    )
    subjects = tuple(sorted(set(samples.subjects.tolist())))
    summary = {"samples": len(samples), "subjects": len(subjects), **result.choices}
    cache.get_or_compute("model", lambda: summary)  # records this run's identity
    record = {"format_version": FORMAT_VERSION, **summary, "recipe": asdict(recipe)}
    with replace_outputs(output_directory, "train-micro") as staging:
        config = replace(recipe.network, subjects=subjects)
        save_network(staging, MODEL_KIND, config, result.network)
        write_json(staging / "training.json", record)
        write_records(staging / "grid.csv", result.trials)
    return summary


def load_or_pretrain(
    output_directory: Path, recipe: Recipe, on_progress: TrainingProgress | None
) -> HTNet:
    """Pretrain, resuming from the checkpoint in `output_directory`."""
    return pretrain_network(
        recipe, output_directory / "progress" / "pretraining.safetensors", on_progress
    )


def train_network(
    pretrained: HTNet,
    samples: FlowSet,
    recipe: Recipe,
    cache: ResultCache,
    cache_key: str,
    observer: EpochObserver | None = None,
) -> TrainingResult:
    """Run both real-data phases, and any grid search, on `samples`."""
    split = SubjectSplit.from_samples(samples, recipe)
    six_class = split.filter_emotion_labelled()
    is_search = len(recipe.tunings) > 1
    if is_search and not (six_class.train and six_class.validation):
        raise MienError("the grid search needs six-class labels for two or more training subjects")
    network, history = fit_categories(pretrained, split, recipe, observer)
    choices: dict[str, Any] = {"category_epoch": history.best_epoch}
    if not six_class.train:  # the emotion branch keeps its pretrained weights
        return TrainingResult(network, choices, [])

    best, trials = recipe.tunings[0], []
    if is_search:
        trials = [
            cache.get_or_compute(
                f"{cache_key} {settings}", partial(_run_trial, network, split, recipe, settings)
            )
            for settings in recipe.tunings
        ]
        ranks = [(trial["validation_uf1"], trial["validation_uar"]) for trial in trials]
        best = recipe.tunings[ranks.index(max(ranks))]
    # Trials store no weights; the same seed reproduces them.
    network, history = fit_emotions(network, split, recipe, best, observer)
    return TrainingResult(
        network, {**choices, "emotion_epoch": history.best_epoch, **asdict(best)}, trials
    )


def _run_trial(
    category_network: HTNet, split: SubjectSplit, recipe: Recipe, settings: TransferSettings
) -> dict[str, Any]:
    with prefix_metrics("trial"):
        _, history = fit_emotions(category_network, split, recipe, settings)
    best_metrics = history.epochs[history.best_epoch - 1]
    return {
        **asdict(settings),
        "epoch": history.best_epoch,
        "validation_uf1": best_metrics["uf1"],
        "validation_uar": best_metrics["uar"],
    }
