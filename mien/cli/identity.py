"""`mien train identity` and `mien evaluate identity`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mien.cli.console import print_message, show_training_progress

LfwDirectory = Annotated[
    Path, Argument(help="Labeled Faces in the Wild, with pairsDevTest.txt or pairs.csv.")
]


def train(
    lfw: LfwDirectory,
    pose: Annotated[Path, Option(help="The Pointing'04 directory.")],
    teacher: Annotated[Path, Option(help="MobileFaceNet.onnx.")],
    out: Annotated[Path, Option(help="Directory for the model. Run again to resume.")],
    cache: Annotated[
        Path | None, Option(help="Directory for the aligned crops. [default: OUT/cache]")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="[default: the shipped model's]")] = None,
    seed: Annotated[int, Option(min=0, help="Seed of the sampling and augmentation.")] = 0,
) -> None:
    """Train the identity network to give the teacher's embeddings for degraded and turned faces."""
    from emotion_core.faces.detector import FaceDetector
    from emotion_core.training.recipes.identity.data import load_teacher, prepare_identity_data
    from emotion_core.training.recipes.identity.recipe import (
        IdentityRecipe,
        load_teacher_network,
        train_identity,
    )

    teacher_network = load_teacher_network(teacher)
    cache = cache or out / "cache"
    prepare_identity_data(lfw, pose, cache, FaceDetector(), load_teacher(teacher))
    recipe = IdentityRecipe(epochs=epochs or IdentityRecipe.epochs, seed=seed)
    with show_training_progress("Training") as on_progress:
        print(
            json.dumps(train_identity(cache, teacher_network, out, recipe, on_progress), indent=2)
        )
    print_message(f"Saved to {out}. These scores are on the validation people.")


def evaluate(
    lfw: LfwDirectory,
    model: Annotated[
        str | None, Option(help="An identity model's directory or Hub repo id. [default: shipped]")
    ] = None,
    teacher: Annotated[Path | None, Option(help="Also score MobileFaceNet.onnx.")] = None,
    pose: Annotated[Path | None, Option(help="Also score profiles from Pointing'04.")] = None,
    london: Annotated[
        Path | None, Option(help="Also score the London Set, by gender and ethnicity.")
    ] = None,
) -> None:
    """Score an identity model on clean and degraded pairs of faces, as JSON on stdout."""
    from emotion_core.faces.detector import FaceDetector
    from emotion_core.faces.identity import IdentityEmbedder
    from emotion_core.training.datasets.face_sources import read_london, read_pointing04
    from emotion_core.training.datasets.lfw import read_lfw
    from emotion_core.training.recipes.identity import evaluation
    from emotion_core.training.recipes.identity.data import EmbedFunction, load_teacher

    # Read everything first, so that an invalid path fails before the slow part.
    dataset = read_lfw(lfw)
    pose_images = read_pointing04(pose) if pose else None
    london_images = read_london(london) if london else None
    embedder = IdentityEmbedder(model)
    models: dict[str, EmbedFunction] = {"model": lambda crops: embedder.embed_crops(crops)[0]}
    if teacher:
        models["teacher"] = load_teacher(teacher)

    evaluator = evaluation.IdentityEvaluator(models, FaceDetector())
    scores = {"lfw": evaluator.evaluate_lfw(dataset)}
    thresholds = {
        name: {condition: result["threshold"] for condition, result in results.items()}
        for name, results in scores["lfw"].items()
    }
    if pose_images:
        clean_thresholds = {name: values["clean"] for name, values in thresholds.items()}
        scores["pose"] = evaluator.evaluate_pose(pose_images, clean_thresholds)
    if london_images:
        scores["london"] = evaluator.evaluate_london(london_images, thresholds)
    print(json.dumps(scores, indent=2))
