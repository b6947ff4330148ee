"""The Photo tab: each face's scores at once, and a caption from a background job."""

import uuid
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from emotion_core.caption.captioner import CaptionStyle, shrink
from emotion_core.caption.description import describe
from emotion_core.errors import MienError
from emotion_core.expression.palette import build_palette
from emotion_core.inference.device import limit_torch_threads
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import Frame, to_preview_url
from emotion_core.media.image import read_image
from emotion_core.storage.schemas import describe_signals
from mien import examples
from mien.server import zero_gpu
from mien.server.captioners import get_captioner
from mien.server.context import RequestContext
from mien.server.jobs import Job
from mien.ui import job_actions
from mien.ui.face_fields import list_face_fields
from mien.ui.photo_export import export_photos

if TYPE_CHECKING:
    from emotion_core.pipeline.photo import PhotoFace

_PREVIEW_SIDE = 1600
_THUMBNAIL_SIDE = 160


def analyse_upload(
    context: RequestContext, path: str, style: CaptionStyle = "quick", thumbnail: bool = False
) -> dict[str, Any]:
    preview_side = _THUMBNAIL_SIDE if thumbnail else _PREVIEW_SIDE
    return _analyse_frame(context, read_upload(context, path), style, preview_side)


def analyse_example(context: RequestContext, style: CaptionStyle = "quick") -> dict[str, Any]:
    result = _analyse_frame(context, Frame(examples.create_photo()), style, _PREVIEW_SIDE)
    return result | {"credit": examples.CREDIT}


def read_upload(context: RequestContext, path: str) -> Frame:
    with context.consume_upload(path) as upload:
        return read_image(upload)


def create_caption_job(frame: Frame, faces: "list[PhotoFace]", style: CaptionStyle) -> Job:
    generate_caption = zero_gpu.dispatch_caption(style, shrink(frame))

    def run_work(on_download: ProgressCallback) -> dict[str, Any]:
        get_captioner(style, on_download)  # downloads here, where it costs no GPU time
        limit_torch_threads()  # two threads stall on a busy machine
        caption = generate_caption(on_download)
        return asdict(caption) | {"description": describe(caption.text, faces)}

    return Job(f"caption {uuid.uuid4().hex}", f"{style} caption", "Caption", run_work)


def _analyse_frame(
    context: RequestContext, frame: Frame, style: CaptionStyle, preview_side: int
) -> dict[str, Any]:
    engine = context.engine
    faces = engine.analyse_image(frame)
    try:
        job = context.start_job(create_caption_job(frame, faces, style))
    except MienError as error:  # the faces are returned even if the caption lane is full
        job = {"state": "failed", "error": str(error)}
    return {
        "picture": to_preview_url(frame, preview_side),
        "size": frame.size_wh,
        "palette": build_palette(engine.classifier.labels),
        "signals": describe_signals(list_face_fields(engine)),
        "faces": [face.to_json() for face in faces],
        "job": job,
    }


ACTIONS = [analyse_upload, analyse_example, export_photos, *job_actions.ACTIONS]
