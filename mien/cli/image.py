"""`mien image`."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from emotion_core.errors import MienError
from mien.cli.caption import CaptionModel
from mien.cli.console import process_each, show_progress
from mien.cli.expression import Model

if TYPE_CHECKING:
    from emotion_core.media.frame import Pixels
    from emotion_core.pipeline.photo import PhotoFace

_CAPTION_BATCH_SIZE = 16


def image(
    paths: Annotated[list[Path], Argument(metavar="FILE_OR_DIRECTORY...", help="Images.")],
    cropped: Annotated[bool, Option("--cropped", help="Take each image as one face crop.")] = False,
    model: Model = None,
    caption: Annotated[
        bool, Option("--caption", help="Add a caption, and a description with the expressions.")
    ] = False,
    detailed: Annotated[
        bool, Option("--detailed", help="Caption with SmolVLM: slower, and a 0.5 GB download.")
    ] = False,
    caption_model: CaptionModel = None,
) -> None:
    """Print one JSON line per image, with every face and its scores."""
    from emotion_core import Engine, Workspace
    from emotion_core.caption.captioner import load_captioner, shrink
    from emotion_core.caption.description import describe
    from emotion_core.inference.device import limit_torch_threads
    from emotion_core.inference.parallel import map_with_prefetch
    from emotion_core.media.image import find_images, read_image
    from emotion_core.storage.active_models import get_active_model

    engine, captioner = Engine(model or get_active_model(Workspace.default(), "expression")), None
    if caption or detailed or caption_model:
        with show_progress("Downloading the captioner") as on_progress:
            captioner = load_captioner(
                "detailed" if detailed else "quick", caption_model, on_progress
            )
        if not detailed:
            limit_torch_threads()  # the other cores find the faces
    pending: list[tuple[Path, list[PhotoFace], Pixels]] = []

    def flush_captions() -> None:
        batch, pending[:] = pending[:], []
        if captioner and batch:
            captions = captioner.caption([pixels for _, _, pixels in batch])
            for (path, faces, _), result in zip(batch, captions, strict=True):
                texts = {"caption": result.text, "description": describe(result.text, faces)}
                _print_line(path, faces, **texts, alternatives=result.alternatives)

    def analyse_file(path: Path) -> "tuple[list[PhotoFace], Pixels | None]":
        if path.is_dir():
            raise MienError(f"{path.name}: there are no images in this directory")
        frame = read_image(path)
        return engine.analyse_image(frame, cropped), shrink(frame) if captioner else None

    def report_result(path: Path) -> None:
        faces, pixels = next(futures).result()
        if pixels is None:
            _print_line(path, faces)
            return
        pending.append((path, faces, pixels))
        if detailed or len(pending) == _CAPTION_BATCH_SIZE:
            flush_captions()

    files = [file for p in paths for file in (p.is_dir() and find_images(p)) or [p]]
    _ = engine.detector, engine.attributes  # load them once, before the worker threads do
    with closing(map_with_prefetch(analyse_file, files)) as futures:
        try:
            process_each(files, report_result)
        finally:
            flush_captions()


def _print_line(path: Path, faces: "list[PhotoFace]", **fields: Any) -> None:
    line = {"file": str(path), "faces": [face.to_json() for face in faces], **fields}
    print(json.dumps(line), flush=True)
