"""`mien labels`, and training and evaluation on a label export."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from emotion_core.errors import MienError
from emotion_core.storage.workspace import Workspace
from mien.cli.console import print_message, show_progress, show_training_progress

if TYPE_CHECKING:
    from annotate.models import Kind

app = Typer(help="Export, import, split and compare labels.", no_args_is_help=True)

Test = Annotated[float, Option(help="The test part's share.")]
Validation = Annotated[float, Option(help="The share of a validation part.")]
Seed = Annotated[int, Option(min=0)]
StartFrom = Annotated[
    str | None,
    Option(
        "--model",
        help="With an export: the directory, Hub repo id or 'shipped' to fine-tune. "
        "[default: the workspace's]",
    ),
]
Adopt = Annotated[
    bool, Option("--adopt", help="With an export: use the new model in the workspace from now on.")
]


@app.command()
def export(
    out: Annotated[Path, Option(help="A directory, or a file that ends in .zip.")],
    group_by: Annotated[
        Literal["time", "person", "video"],
        Option(help="What stays on one side. time: a shot, or 10 s of a longer one."),
    ] = "time",
    test: Test = 0.2,
    validation: Validation = 0.0,
    seed: Seed = 0,
) -> None:
    """Write the workspace's labels: train.csv, test.csv, pictures, ELAN and the coding sheet."""
    from annotate.export import export_labels
    from annotate.splits import SplitScheme
    from annotate.stratification import SplitRatios

    scheme = SplitScheme(group_by, SplitRatios(test, validation, seed))
    with show_progress("Pictures") as on_progress:
        balance = export_labels(Workspace.default(), out, scheme, on_progress)
    _print_balance(balance, out)


@app.command("import")
def import_file(
    file: Annotated[
        Path, Argument(help="An export's zip or directory, or its labels.csv or xlsx.")
    ],
) -> None:
    """Import an export's labels, names and segments. If a row is invalid, nothing is imported."""
    from annotate.importing import import_labels

    print(json.dumps(import_labels(Workspace.default(), file), indent=2))


@app.command()
def split(
    file: Annotated[Path, Argument(help="Any sheet of labels, CSV or xlsx.")],
    label: Annotated[str, Option(metavar="COL", help="The column to stratify by.")],
    out: Annotated[Path, Option(help="Directory for the parts. A rerun keeps rows on their side.")],
    group: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Rows that agree in this column stay together. Repeatable."),
    ] = None,
    test: Test = 0.2,
    validation: Validation = 0.0,
    seed: Seed = 0,
) -> None:
    """Split a sheet into train.csv and test.csv, keeping its columns and values."""
    from annotate.sheet_split import split_sheet
    from annotate.stratification import SplitRatios

    balance = split_sheet(file, label, group or [], out, SplitRatios(test, validation, seed))
    _print_balance(balance, out)


@app.command()
def agreement(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="[EXPORT]...", help="Compare these. [default: the workspace's labels]"),
    ] = None,
) -> None:
    """Print Cohen's kappa for each pair of annotators, and Krippendorff's alpha, as JSON."""
    from tempfile import TemporaryDirectory

    from annotate.agreement import measure_agreement
    from annotate.importing import import_labels

    with TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory)) if files else Workspace.default()
        for file in files or ():
            import_labels(workspace, file)
        scores = measure_agreement(workspace)
    print(json.dumps(scores, indent=2))
    if not any(task["all"]["pairs"] for task in scores.values()):
        print_message("No item has been labelled by two annotators yet.")


def retrain_if_export(
    kind: "Kind",
    data: Path,
    output_directory: Path,
    model: str | None,
    adopt: bool,
    seed: int,
    **dataset_options: object,
) -> bool:
    """Fine-tune on `data` if it is a label export. Returns whether it is one."""
    if not _check_is_export(data, dataset_options):
        if model or adopt:
            raise MienError(f"{data}: --model and --adopt go with a label export, and this is none")
        return False

    from annotate.examples import load_exported_examples
    from annotate.models import activate_model, store_model
    from annotate.retraining import retrain_model

    examples, base_model = load_exported_examples(data, kind), _resolve_model(kind, model)
    with show_training_progress("Fine-tuning") as on_progress:
        report = retrain_model(kind, examples, base_model, output_directory, seed, on_progress)
    print(json.dumps(report, indent=2))
    print_message(
        f"Saved to {output_directory}. Accuracy on {report['held_out']} held-out labels:"
        f" {report['before']:.1%} before, {report['after']:.1%} after."
    )
    if adopt:
        workspace = Workspace.default()
        name = store_model(workspace, kind, output_directory)
        activate_model(workspace, kind, name)
        print_message(f"The workspace now uses it, as {name}.")
    return True


def evaluate_if_export(
    kind: "Kind",
    data: Path,
    model: str | None,
    output_directory: Path | None,
    **dataset_options: object,
) -> bool:
    """Evaluate `model` on `data` if it is a label export. Returns whether it is one."""
    if not _check_is_export(data, dataset_options):
        return False

    from annotate.examples import load_exported_examples
    from annotate.retraining import evaluate_model
    from emotion_core.storage.files import write_json
    from emotion_core.training.output import replace_outputs

    scores = evaluate_model(kind, load_exported_examples(data, kind), _resolve_model(kind, model))
    if output_directory:
        with replace_outputs(output_directory, f"evaluate-{kind}") as staging_directory:
            write_json(staging_directory / "scores.json", scores)
    print(json.dumps(scores, indent=2))
    return True


def _check_is_export(data: Path, dataset_options: dict[str, object]) -> bool:
    """Raises if `data` is an export and one of `dataset_options`, which it cannot take, is set."""
    from annotate.bundle import is_export

    if not is_export(data):
        return False
    if name := next((name for name, value in dataset_options.items() if value), None):
        raise MienError(f"--{name.replace('_', '-')} does not go with a label export")
    return True


def _resolve_model(kind: "Kind", name: str | None) -> str | Path | None:
    from emotion_core.storage.active_models import get_active_model

    return name or get_active_model(Workspace.default(), kind)


def _print_balance(balance: dict[str, Any], output_path: Path) -> None:
    rows = [*balance["classes"].items(), ("all", balance["totals"])]
    width = max(len(name) for name, _ in rows)
    print_message(" " * width + "".join(f"{split:>12}" for split in balance["totals"]))
    for name, counts in rows:
        print_message(name.ljust(width) + "".join(f"{count:>12}" for count in counts.values()))
    for note in balance["notes"]:
        print_message(note)
    print_message(f"Written to {output_path}.")
