"""`mien train face` and `mien evaluate face`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mien.cli.console import print_message, show_training_progress

Data = Annotated[
    Path,
    Argument(
        help="A directory with the data sets acted_speech/, fer2013/, flickr8k/, grid/, lfw/, "
        "london/ and pose/."
    ),
]
WorkDirectory = Annotated[
    Path, Option("--work", help="Directory for the labelled patches, which later runs reuse.")
]
TeacherPython = Annotated[
    Path | None,
    Option(help="A Python that has the mediapipe package. Needed until the patches are prepared."),
]
TeacherWeights = Annotated[
    Path | None,
    Option("--teacher", help="MediaPipe's weights. [default: DATA/teachers/face_landmarker.task]"),
]


def train(
    data: Data,
    output_directory: Annotated[
        Path, Option("--out", help="Directory for the model. Run again to resume.")
    ],
    work_directory: WorkDirectory,
    teacher_python: TeacherPython = None,
    teacher_weights: TeacherWeights = None,
    initial_weights: Annotated[
        Path | None,
        Option(help="The weights to start from. [default: DATA/teachers/MobileFaceNet.onnx]"),
    ] = None,
    preset: Annotated[
        Literal["gpu", "cpu"],
        Option(
            help="cpu: the shipped model's recipe, in four forked processes (not on Windows). "
            "gpu: train far longer, then distil into a faster network."
        ),
    ] = "cpu",
    seed: Annotated[int, Option(min=0, help="Random seed.")] = 0,
) -> None:
    """Train the network for action units, head pose and face quality."""
    from emotion_core.training.datasets.face_preparation import prepare_patches
    from emotion_core.training.output import check_model_directory_unused
    from emotion_core.training.recipes.face.recipe import PARTS, PRESETS, train_face_network

    check_model_directory_unused(output_directory, output_directory / "checkpoint.safetensors")
    for path in prepare_patches(data, work_directory, PARTS, teacher_python, teacher_weights):
        print_message(f"Preparing {path}")
    recipe = replace(PRESETS[preset], seed=seed)
    weights = initial_weights or data / "teachers" / "MobileFaceNet.onnx"
    with show_training_progress("Training") as show_progress:
        scores = train_face_network(
            work_directory, weights, output_directory, recipe, show_progress
        )
    print(json.dumps(scores, indent=2))
    print_message(f"Saved to {output_directory}. These scores are on the validation people.")


def evaluate(
    data: Data,
    work_directory: WorkDirectory,
    teacher_python: TeacherPython = None,
    teacher_weights: TeacherWeights = None,
    model: Annotated[
        str | None, Option(help="A face model's directory or Hub repo id. [default: shipped]")
    ] = None,
    split: Annotated[
        Literal["report", "validation"], Option(help="Whom to score. Tune on validation only.")
    ] = "report",
) -> None:
    """Score action units, head pose and face quality on people who were not trained on."""
    from emotion_core.faces.attributes import FaceAttributeEstimator
    from emotion_core.training.datasets.face_preparation import prepare_patches
    from emotion_core.training.recipes.face.evaluation import SOURCES, FaceEvaluation

    estimator, parts = FaceAttributeEstimator(model), [(source, split) for source in SOURCES]
    for path in prepare_patches(data, work_directory, parts, teacher_python, teacher_weights):
        print_message(f"Preparing {path}")
    scores = FaceEvaluation(estimator, data, work_directory, split).compute_scores()
    print(json.dumps(scores, indent=2))
