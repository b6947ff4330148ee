"""Accuracy on a shifted domain as a function of the number of labels.

python -m benchmarks.label_loop FER2013_DIRECTORY OUTPUT_DIRECTORY [--shift shaken|soft] [--seeds 3]

FER+ majority labels simulate an annotator. They come from the training images that the shipped
model never trained on. Every round fine-tunes the last round's model on all labels so far, as
retraining and adopting in the app does. PublicTest is scored, shifted and clean.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate.sampling import rank_by_uncertainty
from emotion_core.training.datasets.face_set import FaceSet
from emotion_core.training.datasets.fer2013 import read_face_dataset
from emotion_core.training.recipes.expression.finetune import TunableExpression

LABEL_COUNTS = (100, 200, 400, 800)
COLOURS_BY_ORDER = {"most uncertain first": "#4f46e5", "random": "#d55e00"}
SHIFTS = {
    "shaken": lambda crop: 0.2 * cv2.blur(crop, (1, 7)),
    "soft": lambda crop: 0.25 * cv2.GaussianBlur(crop, (0, 0), 2.0),
}


def apply_shift(faces: FaceSet, shift: str) -> NDArray[np.uint8]:
    return np.rint([SHIFTS[shift](crop.astype("f4")) for crop in faces.crops]).astype(np.uint8)


def measure_accuracies(model: TunableExpression, test: FaceSet, shift: str) -> list[float]:
    """On the shifted images, and on the clean ones."""
    views = (apply_shift(test, shift), test.crops)
    return [float((model.predict_scores(crops).argmax(1) == test.truth).mean()) for crops in views]


def run_label_loop(
    pool: FaceSet, test: FaceSet, shift: str, order: str, seed: int
) -> list[list[float]]:
    model, crops, points = TunableExpression(), apply_shift(pool, shift), []
    unlabelled, labelled = np.random.default_rng(seed).permutation(len(pool)), np.zeros(0, np.int64)
    for count in LABEL_COUNTS:
        if order != "random":
            unlabelled = unlabelled[rank_by_uncertainty(model.predict_scores(crops[unlabelled]))]
        labelled, unlabelled = np.split(np.r_[labelled, unlabelled], [count])
        model.fine_tune(
            crops[labelled], [pool.labels[index] for index in pool.truth[labelled]], seed
        )
        points.append(measure_accuracies(model, test, shift))
    return points


def plot_results(results: dict[str, list], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for index, title in enumerate(("Darkened and blurred", "Clean")):
        for order, colour in COLOURS_BY_ORDER.items():
            runs = 100 * np.array(results[order])[..., index]
            panels[index].plot((0, *LABEL_COUNTS), runs.mean(0), "o-", color=colour, label=order)
            panels[index].fill_between(
                (0, *LABEL_COUNTS), runs.min(0), runs.max(0), color=colour, alpha=0.15, linewidth=0
            )
        panels[index].set(
            title=title, xlabel="Labels", ylabel="Held-out accuracy, %", ylim=(64, 90)
        )
        panels[index].grid(alpha=0.25)
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shift", choices=SHIFTS, default="shaken")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    data = read_face_dataset(args.data)
    pool = (
        data.get_split("train").split_stratified(0.08, seed=0)[1].filter_scorable()
    )  # the validation set
    test = data.get_split("test").filter_scorable()
    test = test.select_rows(~np.isin(test.hashes, data.get_split("train").hashes))
    print(f"{len(pool)} images to label, {len(test)} held out")

    baseline, results = measure_accuracies(TunableExpression(), test, args.shift), {}
    for order in COLOURS_BY_ORDER:
        results[order] = [
            [baseline, *run_label_loop(pool, test, args.shift, order, seed)]
            for seed in range(args.seeds)
        ]
        for count, runs in zip((0, *LABEL_COUNTS), np.swapaxes(results[order], 0, 1), strict=True):
            shifted, clean = 100 * runs.T
            print(
                f"{order}, {count} labels: shifted {shifted.mean():.1f}%"
                f" ({shifted.min():.1f} to {shifted.max():.1f}), clean {clean.mean():.1f}%",
                flush=True,
            )
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / f"label_loop_{args.shift}.json").write_text(json.dumps(results))
    plot_results(results, args.out / f"label_loop_{args.shift}.png")


if __name__ == "__main__":
    main()
