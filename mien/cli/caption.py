"""`mien train caption` and `mien evaluate caption`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from mien.cli.console import print_message, show_training_progress
from mien.cli.expression import ModelDirectory, Wandb

Data = Annotated[
    Path,
    Argument(help="The directory with Flickr8k's images and captions.txt or Flickr8k.token.txt."),
]
CaptionModel = Annotated[
    str | None, Option(help="A caption model's directory or Hub repo id. [default: shipped]")
]


def train(
    data: Data,
    output_directory: ModelDirectory,
    epochs: Annotated[int | None, Option(min=1, help="[default: the shipped model's]")] = None,
    self_critical: Annotated[
        int | None,
        Option(min=0, help="Further epochs that reward the scores. [default: the shipped model's]"),
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    wandb: Wandb = None,
) -> None:
    """Train the captioner. Only the training split is used."""
    from emotion_core.training.datasets.flickr8k import read_split
    from emotion_core.training.recipes.caption.recipe import train_caption
    from emotion_core.training.tracking import track_with_wandb

    images = read_split(data, "train")
    tracking = track_with_wandb(
        wandb, {"epochs": epochs, "self_critical": self_critical, "seed": seed}
    )
    with (
        tracking,
        show_training_progress("Image features") as on_features,
        show_training_progress("Training") as on_step,
    ):
        scores = train_caption(
            images,
            output_directory,
            epochs,
            self_critical,
            seed,
            lambda done, total: on_features(done, total, {}),
            on_step,
        )
    print(json.dumps(scores, indent=2))
    print_message(
        f"Saved to {output_directory}. Scores are on the validation set, which chose the epoch."
    )


def evaluate(
    data: Data,
    model: CaptionModel = None,
    split: Annotated[Literal["dev", "test"], Option(help="The images to score on.")] = "dev",
    output_directory: Annotated[
        Path | None, Option("--out", help="Directory for every caption and the scores.")
    ] = None,
) -> None:
    """Score a caption model by BLEU and CIDEr, as JSON on stdout."""
    from emotion_core.training.datasets.flickr8k import read_split
    from emotion_core.training.recipes.caption.recipe import evaluate_caption

    images = read_split(data, split)
    with show_training_progress("Image features") as on_features:
        scores = evaluate_caption(
            images, model, output_directory, lambda done, total: on_features(done, total, {})
        )
    print(json.dumps({"split": split, **scores}, indent=2))
