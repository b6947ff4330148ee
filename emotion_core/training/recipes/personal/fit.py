"""Fitting the network's last layer to one person, regularised to preserve other faces."""

import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from emotion_core.errors import MienError
from emotion_core.expression import augmentation
from emotion_core.expression.anchors import load_average_faces
from emotion_core.expression.classifier import KIND, ExpressionClassifier, load_expression_network
from emotion_core.expression.network import ExpressionNet
from emotion_core.inference.device import enable_autocast, limit_torch_threads
from emotion_core.inference.model_store import save_network
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Pixels
from emotion_core.pipeline.capture import MIN_CROP_COUNT
from emotion_core.storage.personal_store import Captures

_NEUTRAL = "neutral"
_VIEW_COUNT = 128  # per expression, regardless of its crop count
_TRAIN_END, _TEST_START = 0.64, 0.7  # the gap keeps adjacent frames out of the test set
_ANCHOR_WEIGHT, _UNCAPTURED_WEIGHT, _L2_PENALTY = 5.0, 0.3, 1.2e-4
_SIMILAR_DISTANCE, _SIMILAR_CONFUSION = 0.6, 0.35
_MAX_REGRESSION = 0.25  # a larger accuracy loss on any one expression rejects the fit
_DISTORTIONS = (
    (augmentation.apply_jitter, 0.7),
    (augmentation.apply_relighting, 0.7),
    (augmentation.apply_blur, 0.2),
    (augmentation.apply_low_light, 0.15),
    (augmentation.apply_compression, 0.15),
)

TensorsByClass = dict[int, Tensor]  # keyed by class index


@dataclass(frozen=True)
class ExpressionAccuracy:
    expression: str
    crops: int  # in the test set
    before: float
    after: float


@dataclass(frozen=True)
class FitReport:
    better: bool
    before: float  # mean accuracy of the model that the fit would replace
    after: float
    expressions: list[ExpressionAccuracy]
    warnings: list[str]
    general: str  # digest of the general model at the time of the fit
    baseline: Literal["general", "personal"]  # the model that `before` measures


@dataclass(frozen=True)
class FitResult:
    network: ExpressionNet
    report: FitReport

    def save(self, directory: Path) -> None:
        save_network(directory, KIND, self.network.config, self.network)


def split_capture(crops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start of a capture for training, and its end for testing."""
    return crops[: int(len(crops) * _TRAIN_END)], crops[int(len(crops) * _TEST_START) :]


def fit_personal_model(
    general: ExpressionClassifier,
    captures: Captures,
    on_progress: ProgressCallback | None = None,
    current: ExpressionNet | None = None,
) -> FitResult:
    """Fit `general` to `captures`, and compare with the personal model `current`, if given.

    The returned network is the one that was tested; it is not refitted on the test crops.
    """
    _validate_captures(captures, general.labels)
    network = load_expression_network(general.source)
    baseline = current or copy.deepcopy(network)
    untested = [
        label for label in _list_personal_labels(baseline, network) if label not in captures
    ]
    captured_labels = tuple(label for label in general.labels if label in captures)
    network.config = replace(network.config, personal_labels=captured_labels)
    # With a camera stream running, one PyTorch thread is much faster than several.
    with ThreadPoolExecutor(1, initializer=limit_torch_threads) as worker:
        arguments = network, baseline, captures, torch.device(general.device), on_progress
        rows, warnings = worker.submit(_fit_and_test, *arguments).result()
    before, after = np.mean([(row.before, row.after) for row in rows], 0).round(4).tolist()
    regressions = [row.expression for row in rows if row.before - row.after > _MAX_REGRESSION]
    if regressions:
        warnings.insert(0, f"The fit reads {', '.join(regressions)} much worse than before.")
    if untested:
        warnings.append(
            f"Your personal model may read {', '.join(untested)} better, which these captures"
            " cannot test. To replace it, capture those too, or reset it first."
        )
    is_better = after > before and not regressions and not untested
    baseline_name: Literal["general", "personal"] = "personal" if current else "general"
    report = FitReport(is_better, before, after, rows, warnings, general.digest, baseline_name)
    return FitResult(network, report)


def _list_personal_labels(model: ExpressionNet, general: ExpressionNet) -> list[str]:
    """The labels of `general` that `model` may have been fitted on: all, unless it records them."""
    if torch.equal(model.head.weight, general.head.weight):
        return []
    labels = model.config.personal_labels or model.config.labels
    return [label for label in general.config.labels if label in labels]


@torch.no_grad()
def _extract_features(network: ExpressionNet, crops: Pixels, device: torch.device) -> Tensor:
    with enable_autocast(device):
        batches = torch.tensor(crops, device=device).split(32)
        return torch.cat([network.extract_features(batch) for batch in batches]).float().cpu()


def _fit_and_test(
    network: ExpressionNet,
    baseline: ExpressionNet,
    captures: Captures,
    device: torch.device,
    on_progress: ProgressCallback | None,
) -> tuple[list[ExpressionAccuracy], list[str]]:
    """Fit the head of `network` in place. Return the test accuracies and any warnings."""
    labels, rng = network.config.labels, np.random.default_rng(0)
    splits = {i: split_capture(captures[name]) for i, name in enumerate(labels) if name in captures}
    averages = sorted(load_average_faces().items())
    step_count = 3 * len(splits) + len(averages) + 1
    steps = iter(range(step_count))

    def extract_features(model: ExpressionNet, crops: Pixels) -> Tensor:
        if on_progress:
            on_progress(next(steps), step_count)
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return _extract_features(model, crops, device)

    captured, test_features, baseline_features = {}, {}, {}
    for index, (train_crops, test_crops) in splits.items():
        captured[index] = extract_features(network, _generate_views(train_crops, rng))
        test_features[index] = extract_features(network, test_crops)
        baseline_features[index] = extract_features(baseline, test_crops)
    anchors = {
        name: extract_features(network, np.r_[crops, augmentation.augment_crops(crops, rng)])
        for name, crops in averages
    }

    head, baseline_head = network.cpu().head.requires_grad_(False), baseline.cpu().head
    _fit_head(head, captured, anchors, labels)
    predictions = {index: head(features).argmax(1) for index, features in test_features.items()}
    rows = []
    for index, predicted in predictions.items():
        # Compared by name, since an uploaded model may have other labels.
        names = np.array(baseline.config.labels)[
            baseline_head(baseline_features[index]).argmax(1).tolist()
        ]
        before = round(float((names == labels[index]).mean()), 4)
        after = _compute_fraction(predicted, index)
        rows.append(ExpressionAccuracy(labels[index], len(predicted), before, after))
    if on_progress:
        on_progress(step_count, step_count)
    return rows, _list_warnings(captured, predictions, labels)


def _validate_captures(captures: Captures, labels: Sequence[str]) -> None:
    if not captures:
        raise MienError("capture at least one expression first")
    for name, crops in captures.items():
        if name not in labels:
            raise MienError(f"{name}: the model's expressions are {', '.join(labels)}")
        if len(crops) < MIN_CROP_COUNT:
            raise MienError(f"{name}: at least {MIN_CROP_COUNT} crops are needed, got {len(crops)}")


def _generate_views(crops: Pixels, rng: np.random.Generator) -> Pixels:
    """Resample `crops` to `_VIEW_COUNT` and augment them. Every fourth is left unchanged."""
    views = crops[np.arange(_VIEW_COUNT) * len(crops) // _VIEW_COUNT]
    for row in np.flatnonzero(np.arange(_VIEW_COUNT) % 4):
        views[row] = augmentation.distort_crop(views[row], rng, _DISTORTIONS)
        if rng.random() < 0.5:
            views[row] = views[row, :, ::-1]
    return views


def _fit_head(
    head: nn.Linear, captured: TensorsByClass, anchors: dict[str, Tensor], labels: Sequence[str]
) -> None:
    """Add the smallest update that fits `captured` and preserves the scores on `anchors`."""
    anchor_features = torch.cat(list(anchors.values()))
    centre, scale = anchor_features.mean(0), _compute_spread(anchor_features).clamp(min=1e-6)

    def make_loss_term(
        weight: float, features: Tensor, targets: Tensor
    ) -> Callable[[Tensor], Tensor]:
        logits, scaled = head(features), (features - centre) / scale
        return lambda delta: weight * cross_entropy(logits + scaled @ delta.T, targets)

    features, class_indices = _stack_classes(captured)
    if _NEUTRAL in labels and (neutral_index := labels.index(_NEUTRAL)) not in captured:
        # Without a neutral capture, views that are predicted neutral keep that label.
        class_indices[head(features).argmax(1) == neutral_index] = neutral_index
    terms = [
        make_loss_term(1.0, features, class_indices),
        make_loss_term(_ANCHOR_WEIGHT, anchor_features, head(anchor_features).softmax(1)),
    ]
    known = {
        labels.index(name): class_features
        for name, class_features in anchors.items()
        if name in labels
    }
    if extrapolated := _extrapolate_uncaptured(head, captured, known):
        terms.append(make_loss_term(_UNCAPTURED_WEIGHT, *_stack_classes(extrapolated)))

    def compute_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        delta = torch.tensor(flat, dtype=torch.float32).view(head.weight.shape).requires_grad_()
        total = sum((term(delta) for term in terms), _L2_PENALTY * delta.square().sum())
        return total.item(), torch.autograd.grad(total, delta)[0].flatten().double().numpy()

    # PyTorch's optimisers take longer to import than this runs; L-BFGS starts BLAS threads.
    start = np.zeros(head.weight.numel())
    solution = minimize(compute_loss, start, jac=True, method="CG", options={"maxiter": 200}).x
    delta = torch.tensor(solution, dtype=torch.float32).view(head.weight.shape) / scale
    head.weight.add_(delta)
    head.bias.sub_(delta @ centre)


def _extrapolate_uncaptured(
    head: nn.Linear, captured: TensorsByClass, anchors: TensorsByClass
) -> TensorsByClass:
    """Estimate features of uncaptured expressions by adding the anchors' class offsets."""
    # Neutral, if captured.
    base = next((class_index for class_index in captured if class_index in anchors), None)
    if base is None:
        return {}
    extrapolated = {}
    for class_index, faces in anchors.items():
        typical = faces[head(faces).argmax(1) == class_index]
        if class_index not in captured and len(typical):
            person = captured[base][torch.arange(len(typical)) * _VIEW_COUNT // len(typical)]
            extrapolated[class_index] = person + typical - anchors[base].mean(0)
    return extrapolated


def _list_warnings(
    captured: TensorsByClass, predictions: TensorsByClass, labels: Sequence[str]
) -> list[str]:
    warnings = []
    pairs = [
        (labels[a], labels[b])
        for a, b in combinations(captured, 2)
        if _are_similar(a, b, captured, predictions)
    ]
    if pairs:
        pair_names = "; ".join(f"{a} and {b}" for a, b in pairs)
        warnings.append(
            f"These captures look alike: {pair_names}. Redo one more strongly, or drop it."
        )
    if _NEUTRAL in labels and labels.index(_NEUTRAL) not in captured:
        warnings.append("Capture neutral too. Until then, whatever looks neutral stays neutral.")
    return warnings


def _are_similar(a: int, b: int, captured: TensorsByClass, predictions: TensorsByClass) -> bool:
    """Whether two classes are close relative to their spread, or are confused in the test."""
    distance = (
        (captured[a].mean(0) - captured[b].mean(0)).norm()
        * 2
        / (_compute_spread(captured[a]) + _compute_spread(captured[b]))
    )
    confusion = (_compute_fraction(predictions[a], b) + _compute_fraction(predictions[b], a)) / 2
    return bool(distance < _SIMILAR_DISTANCE) or confusion > _SIMILAR_CONFUSION


def _stack_classes(features: TensorsByClass) -> tuple[Tensor, Tensor]:
    class_indices = [
        class_index for class_index, rows in features.items() for _ in range(len(rows))
    ]
    return torch.cat(list(features.values())), torch.tensor(class_indices)


def _compute_spread(features: Tensor) -> Tensor:
    return features.var(0).sum().sqrt()


def _compute_fraction(predictions: Tensor, class_index: int) -> float:
    return round((predictions == class_index).float().mean().item(), 4)
