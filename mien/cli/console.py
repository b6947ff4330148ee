"""Messages and progress bars. They go to stderr, so that stdout holds only results."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from typer import Exit

from emotion_core.errors import MienError


def print_message(message: str) -> None:
    print(_escape_control_characters(message), file=sys.stderr)


def _escape_control_characters(text: str) -> str:
    """Control characters in a file's name must not reach the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_error(error: Exception, path: Path | None = None) -> None:
    """One line with the cause. `path` is the batch's file, which is then named in full."""
    cause = str(error)
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}"
    if path:
        cause = f"{path}: {cause.removeprefix(f'{path}: ').removeprefix(f'{path.name}: ')}"
    print_message(f"mien: {cause}")


@contextmanager
def show_progress(title: str, quiet: bool = False) -> Iterator[Callable[[float, float], None]]:
    """A progress callback in seconds of video. It shows on a terminal only."""
    if quiet or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% {bar} {remaining} left"
    with tqdm(
        desc=_escape_control_characters(title), bar_format=layout, leave=False, delay=0.1
    ) as bar:

        def update_bar(done: float, total: float) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield update_bar


@contextmanager
def show_training_progress(title: str) -> Iterator[Callable[[int, int, dict[str, float]], None]]:
    """A progress callback for the training loop. In a log file it writes once a minute."""
    from tqdm import tqdm

    with tqdm(desc=title, unit="step", mininterval=0.2 if sys.stderr.isatty() else 60) as bar:

        def update_bar(done: int, total: int, metrics: dict[str, float]) -> None:
            bar.total = total
            bar.set_postfix(metrics, refresh=False)
            bar.update(done - bar.n)

        yield update_bar


def process_each(paths: Iterable[Path], job: Callable[[Path], None]) -> None:
    """Run `job` on every path, and exit with status 1 afterwards if any of them failed."""
    failed = False
    for path in paths:
        try:
            job(path)
        except (MienError, OSError) as error:
            print_error(error, path)
            failed = True
    if failed:
        raise Exit(1)
