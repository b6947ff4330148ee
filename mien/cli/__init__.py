"""The `mien` command. Each command imports the engine only when it runs, so help is instant."""

import atexit
import gc
import sys

import typer

from emotion_core.errors import MienError
from mien.cli import (
    caption,
    detector,
    expression,
    face,
    identity,
    image,
    labels,
    micro,
    personalize,
    publish,
    serve,
    video,
)
from mien.cli.console import print_error

app = typer.Typer(
    help="How facial expressions look in videos and photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
train = typer.Typer(help="Train a model.", no_args_is_help=True)
evaluate = typer.Typer(help="Score a model.", no_args_is_help=True)

app.command()(serve.serve)
app.command()(video.video)
app.command()(image.image)
app.command()(personalize.personalize)
app.add_typer(labels.app, name="labels")
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
app.add_typer(publish.app, name="publish")
train.command("detector")(detector.train)
evaluate.command("detector")(detector.evaluate)
train.command("expression")(expression.train)
evaluate.command("expression")(expression.evaluate)
train.command("face")(face.train)
evaluate.command("face")(face.evaluate)
train.command("identity")(identity.train)
evaluate.command("identity")(identity.evaluate)
train.command("micro")(micro.train)
evaluate.command("micro")(micro.evaluate)
train.command("caption")(caption.train)
evaluate.command("caption")(caption.evaluate)


def _skip_final_garbage_collection() -> None:
    if "triton" not in sys.modules:  # it would report its uncollected objects as leaks on stderr
        gc.freeze()


def main() -> None:
    # Garbage collection over PyTorch's objects slows both its import and the interpreter's exit.
    gc.set_threshold(10_000)
    atexit.register(_skip_final_garbage_collection)
    try:
        app(prog_name="mien")
    except (MienError, OSError) as error:
        print_error(error)
        sys.exit(1)
