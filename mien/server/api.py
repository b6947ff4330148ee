"""The named endpoints for `gradio_client`. Each handler's docstring is its public description."""

import asyncio
from typing import Any, Literal

import gradio as gr
from gradio import FileData

from emotion_core.caption.captioner import CaptionStyle
from emotion_core.media.frame import Frame
from emotion_core.pipeline.photo import PhotoFace
from emotion_core.results import export
from mien.server.analyses import open_analysis
from mien.server.api_call import ApiCall, disable_file_fetching, open_call, validate_argument
from mien.server.context import Server
from mien.ui import photo_tab, video_tab

_DEFAULT_FILES = ("frames.csv", "events.csv", "people.csv", "summary.csv", "run.json")
_MAX_QUEUE_SIZE = 40  # of Gradio's queue, which precedes the job lanes


def add_endpoints(blocks: gr.Blocks, server: Server) -> None:
    async def analyse_photo(request: gr.Request, image: FileData, cropped: bool = False) -> dict:
        """Every face in a photo, with its box and its expression scores."""
        async with open_call(server, request, image) as call:
            cropped = validate_argument("cropped", bool, cropped)
            _, faces = await asyncio.to_thread(_analyse_image, call, cropped)
            return {"faces": [face.to_json() for face in faces]}

    async def caption_photo(
        request: gr.Request, image: FileData, style: CaptionStyle = "quick"
    ) -> dict:
        """A photo's caption, a description that adds the expressions, and its faces."""
        async with open_call(server, request, image) as call:
            style = validate_argument("style", CaptionStyle, style)
            frame, faces = await asyncio.to_thread(_analyse_image, call)
            job = photo_tab.create_caption_job(frame, faces, style)
            caption = await call.wait_for_result(call.context.start_job(job))
            return {
                "caption": caption["text"],
                "description": caption["description"],
                "alternatives": caption["alternatives"],
                "faces": [face.to_json() for face in faces],
            }

    async def analyse_video(
        request: gr.Request,
        video: FileData,
        start: str | float = "0",
        end: str | float | None = None,
        files: list[str] | None = None,
    ) -> dict:
        """Analyse a video. Returns the text of each of `mien video`'s files, by file name."""
        async with open_call(server, request, video) as call:
            files_type = list[Literal[tuple(export.TEXT_FILES)]] | None  # type: ignore[misc, valid-type]
            names = validate_argument("files", files_type, files) or _DEFAULT_FILES
            times = _validate_time("start", start), _validate_time("end", end)
            added = await asyncio.to_thread(
                video_tab.add_upload, call.context, str(call.upload), call.upload.name
            )
            status = await asyncio.to_thread(
                video_tab.start_analysis, call.context, added["digest"], *times
            )
            analysis_id = await call.wait_for_result(status)
            return await asyncio.to_thread(_render_files, call, analysis_id, names)

    # Captions and videos are limited by their job lanes, which the page shares.
    endpoints = (
        ("photo", analyse_photo, 2),
        ("caption", caption_photo, None),
        ("video", analyse_video, None),
    )
    with blocks:
        for name, handler, concurrency_limit in endpoints:
            endpoint = gr.api(handler, api_name=name, concurrency_limit=concurrency_limit)
            disable_file_fetching(blocks.fns[endpoint["id"]].inputs)
    blocks.queue(max_size=_MAX_QUEUE_SIZE, api_open=False)


def _analyse_image(call: ApiCall, cropped: bool = False) -> tuple[Frame, list[PhotoFace]]:
    frame = photo_tab.read_upload(call.context, str(call.upload))
    return frame, call.context.engine.analyse_image(frame, cropped)


def _validate_time(name: str, value: object) -> str:
    time = validate_argument(name, str | float | None, value)
    return f"{time:f}" if isinstance(time, float) else time or ""


def _render_files(call: ApiCall, analysis_id: str, names: Any) -> dict[str, str]:
    report_context = open_analysis(call.context, analysis_id).get_report_context()
    return {name: "".join(export.render_file(report_context, name)) for name in names}
