"""Photos through the command line, Python and the browser, with and without captions."""

import shutil
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import Page

from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from emotion_core import Engine
from emotion_core.caption.captioner import Captioner, load_captioner, shrink
from emotion_core.caption.description import describe
from emotion_core.inference.device import limit_torch_threads
from emotion_core.media.image import find_images, read_image

_PHOTO_COUNTS = (1, 50, 1000)
_SINGLE_PHOTO = "five_people.jpg"


def measure_photos(context: BenchmarkContext) -> None:
    engine, captioner = Engine(), load_captioner()
    photo_directory = context.data_directory / "photos"
    photos = find_images(photo_directory)
    limit_torch_threads()  # as the command does
    print_header("", "Command line", "Python", "Browser")
    with context.open_page() as page:
        _measure_browser(page, photos[:1])  # loads the captioner
        _analyse_serially(engine, photos[:1], captioner)
        for count in _PHOTO_COUNTS:
            directory = context.create_directory()
            sources = [photo_directory / _SINGLE_PHOTO] if count == 1 else photos
            files = [
                Path(shutil.copy(source, directory / f"{index}.jpg"))
                for index, source in enumerate(islice(cycle(sources), count))
            ]
            name = f"{count:,} photo{'s' * (count > 1)}"
            command = context.run_command("image", directory).seconds
            python = measure_seconds(_analyse_serially, engine, files, None)
            print_row(name, *map(format_seconds, (command, python, None)))
            command = context.run_command("image", directory, "--caption").seconds
            python = measure_seconds(_analyse_serially, engine, files, captioner)
            browser = _measure_browser(page, files)  # the page always captions
            print_row(f"{name}, captioned", *map(format_seconds, (command, python, browser)))


def _analyse_serially(engine: Engine, files: list[Path], captioner: Captioner | None) -> None:
    for frame in map(read_image, files):
        faces = engine.analyse_image(frame)
        if captioner:
            describe(captioner.caption([shrink(frame)])[0].text, faces)


def _measure_browser(page: Page, files: list[Path]) -> float:
    page.reload()
    page.get_by_role("tab", name="Photo").click()
    file_input = page.get_by_label("Choose a photo")
    page.wait_for_timeout(1000)
    part, pattern = (
        ("batchTitle", f"^{len(files):,} photos") if len(files) > 1 else ("description", r"\w\.")
    )
    text = f"document.querySelector('#mien-photo [data-part={part}]').textContent"
    wait_for_result = partial(page.wait_for_function, f"/{pattern}/.test({text})", polling=20)
    return measure_seconds(file_input.set_input_files, files) + measure_seconds(wait_for_result)
