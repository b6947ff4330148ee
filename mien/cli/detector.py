"""`mien train detector` and `mien evaluate detector`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from emotion_core.errors import MienError
from mien.cli.console import print_message, show_training_progress

Teacher = Annotated[
    Path,
    Option(exists=True, dir_okay=False, help="YuNet's face_detection_yunet_2023mar.onnx."),
]


def _require_onnx() -> None:
    from emotion_core.inference.runtime import is_onnx_available

    if not is_onnx_available():
        raise MienError("--teacher is an ONNX file, which needs the onnx and onnxruntime packages")


def train(
    teacher: Teacher,
    out: Annotated[Path, Option(help="Directory for the model. Run again to resume.")],
    directories: Annotated[
        list[Path] | None,
        Argument(help="Directories of images and videos that each show a face near the centre."),
    ] = None,
    flickr8k: Annotated[
        Path | None, Option(help="Flickr8k's directory, for scenes and mined negatives.")
    ] = None,
    prepared: Annotated[
        Path | None,
        Option(
            help="The prepared data's file. It is written if --flickr8k is given, and read "
            "otherwise. [default: tiles.npz in --out]"
        ),
    ] = None,
    prepare_only: Annotated[
        bool, Option("--prepare-only", help="Stop after preparing, to train on another machine.")
    ] = False,
    epochs: Annotated[int, Option(min=1)] = 12,
    steps_per_epoch: Annotated[int, Option(min=1)] = 250,
    batch_size: Annotated[int, Option(min=1, help="In mosaics of 384 x 384 pixels.")] = 2,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Train the face detector, with YuNet as its teacher."""
    _require_onnx()
    from emotion_core.training.datasets.detector_tiles import TileSet
    from emotion_core.training.output import check_model_directory_unused
    from emotion_core.training.recipes.detector.recipe import CHECKPOINT_FILE, train_detector

    check_model_directory_unused(out, out / CHECKPOINT_FILE)
    prepared = prepared or out / "tiles.npz"
    if flickr8k:
        from emotion_core.training.datasets.detector_preparation import prepare_tiles

        with show_training_progress("Preparing") as show:
            prepare_tiles(teacher, flickr8k, directories or [], show).save(prepared)
        print_message(f"Saved the prepared data to {prepared}.")
    elif directories or prepare_only or not prepared.exists():
        raise MienError("--flickr8k is required to prepare data; or pass only a --prepared file")
    if prepare_only:
        return
    with show_training_progress("Training") as show:
        history = train_detector(
            TileSet.load(prepared), teacher, out, epochs, steps_per_epoch, batch_size, seed, show
        )
    print(json.dumps(asdict(history), indent=2))
    print_message(f"Saved to {out}. Score it with `mien evaluate detector --model {out}`.")


def evaluate(
    teacher: Teacher,
    directories: Annotated[
        list[Path] | None,
        Argument(help="Directories of images and videos, for agreement with the teacher."),
    ] = None,
    flickr8k: Annotated[
        Path | None, Option(help="Flickr8k's directory, for agreement and dog photos (dev split).")
    ] = None,
    london: Annotated[
        Path | None,
        Option(help="The London set's directory, for low light, tilt and face-filling crops."),
    ] = None,
    model: Annotated[
        str | None, Option(help="A detector's directory or Hub repo id. [default: shipped]")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Directory for contact sheets of missed and extra detections.")
    ] = None,
) -> None:
    """Score a face detector beside its teacher, as JSON on stdout."""
    if not (directories or flickr8k or london):
        raise MienError("nothing to score: pass a directory, --flickr8k or --london")
    _require_onnx()
    import cv2

    from emotion_core.faces.detector import FaceDetector
    from emotion_core.training.recipes.detector.evaluation import DetectorEvaluation
    from emotion_core.training.yunet import YuNet

    cv2.setNumThreads(0)  # idle threads spin, which would count as CPU time
    evaluation = DetectorEvaluation(FaceDetector(model, "cpu"), YuNet(teacher), out)
    scores = {}
    if directories:
        scores["media"] = evaluation.score_media(directories)
    if flickr8k:
        scores["flickr8k"] = evaluation.score_flickr8k(flickr8k)
    if london:
        from emotion_core.training.datasets.face_sources import read_london

        groups = {image.path: list(image.groups.values()) for image in read_london(london)}
        scores["london"] = evaluation.score_portraits(groups)
    print(json.dumps(scores, indent=2))
