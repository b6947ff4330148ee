"""Accuracy gained by personalisation on one person, and lost on other people.

python -m benchmarks.personal CLIPS_DIRECTORY FER2013_DIRECTORY
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from emotion_core import Engine, Video
from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.media.frame import Frame, Pixels, encode_jpeg
from emotion_core.media.shots import mark_cuts
from emotion_core.pipeline.decode_pass import observe_frames
from emotion_core.storage.personal_store import Captures
from emotion_core.training.datasets.fer2013 import read_face_dataset
from emotion_core.training.recipes.expression.evaluation import compute_metrics
from emotion_core.training.recipes.personal.fit import fit_personal_model, split_capture
from emotion_core.training.recipes.personal.sources import match_sources, read_capture


def relight_frame(bgr: Pixels) -> Pixels:
    """Darken, raise the gamma and light from one side."""
    light = np.interp(np.linspace(0, 1, bgr.shape[1]), (0.35, 0.65), (0.35, 0.9))[:, None]
    return (255 * (bgr / 255) ** 1.4 * light).astype(np.uint8)


def degrade_frame(bgr: Pixels) -> Pixels:
    """Downscale to a quarter, and compress at JPEG quality 50."""
    small = Frame(bgr).bgr(0.25)
    return np.asarray(
        cv2.imdecode(np.frombuffer(encode_jpeg(small, 50), np.uint8), cv2.IMREAD_COLOR)
    )


def extract_distorted_test_crops(
    clip: Path, distort: Callable[[Pixels], Pixels], engine: Engine
) -> Pixels:
    """Distort whole frames, so that the face is detected and aligned again."""
    frames = list(Video(clip).frames())
    test_set = (frames[row] for row in split_capture(np.arange(len(frames)))[1])
    marked = mark_cuts(Frame(distort(frame.bgr()), frame.time) for frame in test_set)
    batches = observe_frames(engine, marked)
    return np.concatenate([observation.crops[:1] for batch in batches for observation in batch])


def fit_classifier(general: ExpressionClassifier, captures: Captures) -> ExpressionClassifier:
    """Return the fitted model, whether or not it is an improvement."""
    with tempfile.TemporaryDirectory() as directory:
        fit_personal_model(general, captures).save(Path(directory))
        return ExpressionClassifier(directory)


def format_accuracy(model: ExpressionClassifier, crops: Captures) -> str:
    is_correct = [
        model.predict_scores(values).argmax(1) == model.labels.index(name)
        for name, values in crops.items()
    ]
    return f"{np.mean([row.mean() for row in is_correct]):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", help="a directory with one person's clips, named by expression")
    parser.add_argument("fer2013", type=Path)
    options = parser.parse_args()
    engine = Engine()
    general = engine.classifier
    clips = match_sources([options.clips], general.labels)
    captures = {name: read_capture(clip, engine)[0] for name, clip in clips.items()}

    test_sets = [{name: split_capture(crops)[1] for name, crops in captures.items()}]
    for distort in (relight_frame, degrade_frame):
        test_sets.append(
            {
                name: extract_distorted_test_crops(clip, distort, engine)
                for name, clip in clips.items()
            }
        )
    public = read_face_dataset(options.fer2013).get_split("test").filter_scorable()
    crop_counts = [sum(map(len, test_set.values())) for test_set in test_sets]
    print(f"Unseen crops: {crop_counts}; FER+: {len(public)}")
    print("| Model | Unseen end | Relit | Rescaled | FER+ accuracy | FER+ mean recall |")
    models = {
        "General": general,
        "Every clip": fit_classifier(general, captures),
        "Neutral only": fit_classifier(general, {"neutral": captures["neutral"]}),
    }
    for title, model in models.items():
        metrics = compute_metrics(public, model.predict_scores(public.crops))[0]
        cells = " | ".join(format_accuracy(model, test_set) for test_set in test_sets)
        recalls = {name: round(row["recall"], 2) for name, row in metrics["classes"].items()}
        print(f"| {title} | {cells} | {metrics['accuracy']:.1%} | {metrics['mean_recall']:.1%} |")
        print(f"  FER+ recalls: {recalls}")

    print("| Whole clip | General | Fitted on the other clips | Neutral only |")
    for name, crops in captures.items():
        others = fit_classifier(
            general, {other: values for other, values in captures.items() if other != name}
        )
        row = (format_accuracy(m, {name: crops}) for m in (general, others, models["Neutral only"]))
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
