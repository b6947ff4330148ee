"""`mien personalize`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mien.cli.console import print_message

_SOURCES_HELP = (
    "A clip or a directory of photos for each expression: named after it (happy.mp4), given as"
    " happy=PATH, or all inside one directory."
)


def personalize(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help=_SOURCES_HELP)],
    output_directory: Annotated[
        Path | None, Option("--out", help="Directory for the model. [default: the app's workspace]")
    ] = None,
    cropped: Annotated[bool, Option("--cropped", help="Take each photo as one face crop.")] = False,
    model: Annotated[
        str | None, Option(help="The model to start from. [default: the one that the app uses]")
    ] = None,
) -> None:
    """Fit the expression model to one person, and print its accuracy before and after as JSON."""
    from emotion_core import Engine, Workspace
    from emotion_core.storage.active_models import get_active_model
    from emotion_core.storage.personal_store import PersonalStore
    from emotion_core.training.output import check_model_directory_unused, replace_outputs
    from emotion_core.training.recipes.personal.fit import fit_personal_model
    from emotion_core.training.recipes.personal.sources import match_sources, read_capture
    from emotion_core.training.recipes.personal.update import update_personal_model

    if output_directory:
        check_model_directory_unused(output_directory)
    workspace = Workspace.default()
    engine = Engine(model or get_active_model(workspace, "expression"))
    captures = {}
    for label, path in match_sources(sources, engine.classifier.labels).items():
        captures[label], note = read_capture(path, engine, cropped)
        print_message(f"{label}: {len(captures[label])} crops from {path}. {note}".strip())

    if output_directory:
        result = fit_personal_model(engine.classifier, captures)
        report, directory = result.report, output_directory
        if report.better:
            with replace_outputs(directory, "personalize") as staging:
                result.save(staging)
    else:
        store = PersonalStore(workspace)
        report = update_personal_model(store, engine.classifier, captures)
        directory = store.model_directory

    for warning in report.warnings:
        print_message(warning)
    saved_path = str(directory) if report.better else None
    print(json.dumps({"model": saved_path, **asdict(report)}, indent=2))
    if saved_path:
        print_message(f"Saved to {saved_path}.")
    else:
        print_message(f"Not saved: the fit is no clear improvement on the {report.baseline} model.")
