"""`mien train micro` and `mien evaluate micro`."""

import inspect
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from emotion_core.errors import MienError
from mien.cli.console import print_message, show_training_progress
from mien.cli.expression import ModelDirectory, Wandb
from mien.cli.labels import Adopt, Seed, StartFrom, evaluate_if_export, retrain_if_export

if TYPE_CHECKING:
    from emotion_core.training.datasets.flow_set import FlowSet
    from emotion_core.training.recipes.micro.settings import Recipe

Data = Annotated[
    Path,
    Argument(
        help="Flow maps with a label table, <subject>/{train,test}/<label> directories, CASME II, "
        "or a label export."
    ),
]
Labels = Annotated[
    Path | None, Option(help="The label table or coding sheet. [default: found in DATA]")
]
Crop = Annotated[
    Literal["tight", "wide"] | None,
    Option(
        help="How stored maps were cropped: from the brows, or with the forehead. "
        "[default: wide if their directory's name ends so]"
    ),
]
Preset = Annotated[
    Literal["compact", "paper"], Option(help="paper: the published size, 140 M parameters.")
]
Regions = Annotated[
    bool | None,
    Option(
        "--regions/--whole-face",
        help="Four crops around the eyes and lip corners, or all. [default: the preset's]",
    ),
]
Linear = Annotated[bool, Option(help="Average the categories with a logistic regression's.")]
PretrainSteps = Annotated[
    int | None, Option(min=0, help="Steps on synthetic maps. [default: 4000]")
]
Epochs = Annotated[int | None, Option(min=1, help="Epochs on three classes. [default: 25]")]
EarlyStopping = Annotated[
    bool, Option("--early-stopping", help="Hold out a fifth of the training subjects to stop on.")
]
Search = Annotated[
    bool, Option("--search", help="Grid-search the transfer to six classes, with early stopping.")
]
Rates = Annotated[list[float] | None, Option(help="For the grid; repeat it. Implies --search.")]
Batches = Annotated[list[int] | None, Option(help="For the grid; repeat it. Implies --search.")]


@dataclass(frozen=True)
class _RecipeOptions:
    """Command-line options of both commands; see `_expand_recipe_options`."""

    preset: Preset = "compact"
    regions: Regions = None
    linear: Linear = True
    pretrain_steps: PretrainSteps = None
    epochs: Epochs = None
    early_stopping: EarlyStopping = False
    search: Search = False
    learning_rate: Rates = None
    batch_size: Batches = None
    dropout: Rates = None

    def list_overrides(self) -> dict[str, bool]:
        """The options that differ from their defaults, by their command-line names."""
        flags = {"linear": "no_linear", "regions": "regions" if self.regions else "whole_face"}
        names = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return {flags.get(name, name): True for name in names}

    def build_recipe(self, samples: "FlowSet", seed: int) -> "Recipe":
        from emotion_core.training.recipes.micro.settings import Recipe, build_search_grid

        defaults = Recipe.from_preset(self.preset, list(samples.views), self.regions)
        steps = defaults.pretrain_steps if self.pretrain_steps is None else self.pretrain_steps
        recipe = replace(
            defaults,
            pretrain_steps=steps,
            epochs=self.epochs or defaults.epochs,
            linear=self.linear,
            validate=self.early_stopping,
            seed=seed,
        )
        axes = self.learning_rate, self.batch_size, self.dropout
        return recipe.with_search(build_search_grid(*axes)) if self.search or any(axes) else recipe


def _expand_recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expose the first parameter of `command` as one option per `_RecipeOptions` field.

    Typer has no option groups, and reads a command's options from its signature.
    """
    options = inspect.signature(_RecipeOptions).parameters
    _, *parameters = inspect.signature(command).parameters.values()
    parameters += options.values()

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        command(_RecipeOptions(**{name: arguments.pop(name) for name in options}), **arguments)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


@_expand_recipe_options
def train(
    recipe_options: _RecipeOptions,
    data: Data,
    output_directory: ModelDirectory,
    labels: Labels = None,
    crop: Crop = None,
    seed: Seed = 0,
    wandb: Wandb = None,
    model: StartFrom = None,
    adopt: Adopt = False,
) -> None:
    """Train HTNet on every subject (three categories, then six emotions), or on a label export."""
    unsupported_options = {
        "labels": labels,
        "crop": crop,
        "wandb": wandb,
        **recipe_options.list_overrides(),
    }
    if retrain_if_export(
        "micro", data, output_directory, model, adopt, seed, **unsupported_options
    ):
        return
    from emotion_core.training.recipes.micro.recipe import train_micro
    from emotion_core.training.tracking import track_with_wandb

    samples = _read_samples(data, labels, crop)
    recipe = recipe_options.build_recipe(samples, seed)
    with track_with_wandb(wandb, asdict(recipe)), show_training_progress("Pretraining") as on_step:
        summary = train_micro(samples, recipe, output_directory, on_step)
    print(json.dumps(summary, indent=2))
    print_message(
        f"Saved to {output_directory}. `mien evaluate micro` with the same options"
        " scores the recipe."
    )


@_expand_recipe_options
def evaluate(
    recipe_options: _RecipeOptions,
    data: Data,
    output_directory: Annotated[
        Path | None, Option("--out", help="Directory for the reports. Run again to resume.")
    ] = None,
    labels: Labels = None,
    crop: Crop = None,
    model: Annotated[
        str | None,
        Option(
            help="Score this model (a directory, a Hub repo id or 'shipped') and train nothing."
        ),
    ] = None,
    subject: Annotated[
        list[str] | None, Option(help="Run only this subject's fold; repeat it. [default: all]")
    ] = None,
    seed: Seed = 0,
    wandb: Wandb = None,
) -> None:
    """Score the recipe by leaving out each subject in turn, as JSON on stdout."""
    training_options = {
        "subject": subject,
        "seed": seed,
        "wandb": wandb,
        **recipe_options.list_overrides(),
    }
    if evaluate_if_export(
        "micro", data, model, output_directory, labels=labels, crop=crop, **training_options
    ):
        return
    from tempfile import TemporaryDirectory

    from emotion_core.training.recipes.micro.evaluation import evaluate_model, leave_one_subject_out
    from emotion_core.training.tracking import track_with_wandb

    set_options = [name for name, value in training_options.items() if value]
    if model and set_options:
        option = set_options[0].replace("_", "-")
        raise MienError(f"--{option} is for training folds, and --model trains none; give one")
    samples = _read_samples(data, labels, crop)
    if model:
        result = evaluate_model(samples, model, output_directory)
        if subject_count := result["subjects_named_as_in_training"]:
            print_message(
                f"The model was trained on {subject_count} subjects with these names. If they are "
                "the same people, the scores are biased: omit "
                "--model for leave-one-subject-out scores."
            )
    else:
        recipe = recipe_options.build_recipe(samples, seed)
        with (
            TemporaryDirectory() as temporary_directory,
            track_with_wandb(wandb, asdict(recipe)),
            show_training_progress("Pretraining") as on_step,
            show_training_progress("Folds") as on_fold,
        ):
            directory = output_directory or Path(temporary_directory)
            result = leave_one_subject_out(samples, recipe, directory, subject, on_step, on_fold)
    print(json.dumps(result, indent=2))


def _read_samples(data: Path, labels: Path | None, crop: str | None) -> "FlowSet":
    from emotion_core.training.datasets.flow_maps import read_flow_set

    samples = read_flow_set(data, labels, crop)
    for note in samples.notes:
        print_message(note)
    crops = " and ".join(samples.views)
    print_message(f"{len(samples)} samples of {len(set(samples.subjects))} subjects; crop: {crops}")
    return samples
