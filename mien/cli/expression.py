"""`mien train expression` and `mien evaluate expression`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from emotion_core.errors import MienError
from mien.cli.console import print_message, show_training_progress
from mien.cli.labels import Adopt, Seed, StartFrom, evaluate_if_export, retrain_if_export

if TYPE_CHECKING:
    from emotion_core.training.datasets import fer2013 as reader

Data = Annotated[
    Path,
    Argument(
        help="FER2013's CSV or its directory, directories of images by class, or a label export."
    ),
]
Labels = Annotated[
    Literal["original", "votes"] | None,
    Option(
        help="FER2013's own seven labels, or the eight classes of the FER+ votes. "
        "[default: votes if DATA is a directory that holds them, except with --preset fer2013]"
    ),
]
Votes = Annotated[
    Path | None, Option(help="The FER+ votes, if they are not fer2013new.csv beside the images.")
]
Classes = Annotated[
    str | None, Option(metavar="A,B,...", help="Use only these classes. [default: all]")
]
Model = Annotated[
    str | None,
    Option(help="An expression model's directory or Hub repo id. [default: adopted, else shipped]"),
]
Wandb = Annotated[str | None, Option(metavar="PROJECT", help="Log to Weights & Biases.")]
ModelDirectory = Annotated[
    Path, Option("--out", help="Directory for the model. Run again to resume.")
]


def train(
    data: Data,
    output_directory: ModelDirectory,
    preset: Annotated[
        Literal["resnet", "fer2013", "classic"],
        Option(
            help="resnet: the shipped model's recipe. fer2013: that network, for FER2013's own "
            "labels. classic: a three-block CNN, which is quick and needs no download."
        ),
    ] = "resnet",
    labels: Labels = None,
    votes: Votes = None,
    classes: Classes = None,
    epochs: Annotated[int | None, Option(min=1, help="[default: the preset's]")] = None,
    seed: Seed = 0,
    model: StartFrom = None,
    adopt: Adopt = False,
    wandb: Wandb = None,
) -> None:
    """Train the expression network on the training split, or fine-tune it on a label export."""
    unsupported_options = {
        "preset": preset != "resnet",
        "labels": labels,
        "votes": votes,
        "classes": classes,
    }
    if retrain_if_export(
        "expression",
        data,
        output_directory,
        model,
        adopt,
        seed,
        epochs=epochs,
        wandb=wandb,
        **unsupported_options,
    ):
        return
    from emotion_core.training.recipes.expression.recipe import train_expression
    from emotion_core.training.tracking import track_with_wandb

    if preset == "fer2013" and not votes:
        labels = labels or "original"
    dataset = _read_dataset(data, labels, votes, classes)
    settings = {"preset": preset, "epochs": epochs, "seed": seed, "classes": dataset.faces.labels}
    with track_with_wandb(wandb, settings), show_training_progress("Training") as on_step:
        scores = train_expression(dataset, output_directory, preset, epochs, seed, on_step)
    print(json.dumps(scores, indent=2))
    selected = "the epoch" if scores["split"] == "validation" else "nothing"
    print_message(
        f"Saved to {output_directory}. These scores are on the {scores['split']} set,"
        f" which selected {selected}."
    )


def evaluate(
    data: Data,
    model: Annotated[
        list[str] | None,
        Option(help="A directory, a Hub repo id or 'shipped'. Repeat it for a table of several."),
    ] = None,
    labels: Labels = None,
    votes: Votes = None,
    classes: Classes = None,
    split: Annotated[
        Literal["test", "private"],
        Option(help="test: PublicTest, or the test directory. private: PrivateTest."),
    ] = "test",
    output_directory: Annotated[
        Path | None, Option("--out", help="Directory for the confusion matrix and report.")
    ] = None,
    distorted: Annotated[
        bool,
        Option("--distorted", help="Also score under blur, low light, compression and jitter."),
    ] = False,
) -> None:
    """Score an expression model as JSON, or compare several in a table, on stdout."""
    from annotate.bundle import is_export

    first, others = (model[0], model[1:]) if model else (None, [])
    unsupported_options = {
        "labels": labels,
        "votes": votes,
        "classes": classes,
        "distorted": distorted,
    }
    if others and is_export(data):
        raise MienError(f"a label export takes one --model, got {len(others) + 1}")
    if evaluate_if_export(
        "expression", data, first, output_directory, split=split != "test", **unsupported_options
    ):
        return
    from emotion_core.expression.classifier import ExpressionClassifier
    from emotion_core.training.output import replace_outputs
    from emotion_core.training.recipes.expression.comparison import compare_models
    from emotion_core.training.recipes.expression.evaluation import OUTPUT_NAME, evaluate_expression

    models = [ExpressionClassifier(name) for name in (first, *others)]
    dataset = _read_dataset(data, labels, votes, classes)
    if others:
        print(compare_models(dataset, split, models, output_directory, distorted))
        return
    evaluation = evaluate_expression(dataset, split, models[0], distorted)
    if output_directory:
        with replace_outputs(output_directory, OUTPUT_NAME) as staging:
            evaluation.write_files(staging)
    print(json.dumps(evaluation.scores, indent=2))


def _read_dataset(
    data: Path, labels: "reader.LabelSource | None", votes: Path | None, classes: str | None
) -> "reader.Dataset":
    from emotion_core.training.datasets.fer2013 import read_face_dataset

    dataset = read_face_dataset(data, votes, labels)
    if classes is not None:
        dataset = dataset.select_classes([name for name in classes.split(",") if name.strip()])
    names = ", ".join(dataset.faces.labels)
    print_message(
        f"{dataset.name}: {len(dataset.faces):,} images with {dataset.labelled_by} ({names})"
    )
    return dataset
