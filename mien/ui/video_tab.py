"""The Video tab: adds videos and starts analyses. `video_viewer` serves the results."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import to_preview_url
from emotion_core.media.timestamps import parse_time
from emotion_core.media.video import Video
from emotion_core.pipeline.request import AnalysisRequest
from emotion_core.pipeline.settings import Settings
from emotion_core.results.library import Library
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.analysis_store import AnalysisStore, read_state
from emotion_core.storage.personal_store import find_personal_model
from mien import examples
from mien.server import zero_gpu
from mien.server.context import RequestContext
from mien.server.jobs import Job
from mien.server.limits import format_size
from mien.ui import job_actions, video_events, video_viewer

_PREVIEW_SIDE = 960
_LANE = "analysis"


def get_library(context: RequestContext) -> dict[str, Any]:
    """List the workspace's running analyses, stored analyses and unanalysed videos."""
    library, jobs = Library(context.workspace), context.server.jobs
    running = {
        job.key: job for job in jobs.list_active_jobs(context.workspace) if job.lane == _LANE
    }
    limits = context.limits
    return {
        "canOpenPaths": context.is_owner,
        "limits": f"{limits.video_hours} hours and {format_size(limits.upload_bytes)}",
        "credit": examples.CREDIT,
        "running": [jobs.get_status(job) for job in running.values()],
        "unanalysed": [
            {"digest": digest, "name": name}
            for digest, name in library.list_unanalysed_videos().items()
            if not any(key.startswith(digest) for key in running)
        ],
        "analyses": [
            {
                "id": analysis_id,
                "model": state.models["expression_model"]["name"],
                **{key: state.video[key] for key in ("name", "digest", "duration")},
                **{
                    key: getattr(state, key)
                    for key in ("created", "settings", "finished", "reached")
                },
            }
            for analysis_id, state in library.list_analyses().items()
            if _get_job_key(state.video["digest"], state.settings) not in running
        ],
    }


def add_upload(context: RequestContext, path: str, name: str) -> dict[str, str]:
    with context.consume_upload(path) as upload:
        video = Video(upload, name[:200])
        context.limits.check_video(video)
        Library(context.workspace).add_video(video, keep=True)
    return {"digest": video.digest}


def add_path(context: RequestContext, path: str) -> dict[str, str]:
    """Add a video on the server's disk, or import an output directory of `mien video`."""
    if not context.is_owner:
        raise MienError("paths can be opened only on the computer that runs Mien")
    location, library = Path(path.strip().strip("\"'")).expanduser(), Library(context.workspace)
    if AnalysisStore.exists(location):
        return {"analysis": library.import_output(location)}
    if AnalysisStore.exists(location.parent) and location.suffix in (".csv", ".json", ".html"):
        return {"analysis": library.import_output(location.parent)}
    if location.is_dir():
        outputs = [child for child in sorted(location.iterdir()) if AnalysisStore.exists(child)]
        finished = [library.import_output(c) for c in outputs if read_state(c).finished]
        if not finished:
            raise MienError(f"{location}: this directory holds no finished output of `mien video`")
        return {"analysis": finished[0]} if len(finished) == 1 else {}
    library.add_video(video := Video(location))
    return {"digest": video.digest}


def add_example(context: RequestContext) -> dict[str, str]:
    context.server.quota.ensure_capacity(context.workspace, context.limits, 0)
    with tempfile.TemporaryDirectory() as directory:
        video = Video(examples.write_video(Path(directory)))
        Library(context.workspace).add_video(video, keep=True)
    return {"digest": video.digest}


def describe_video(context: RequestContext, digest: str, at: str = "") -> dict[str, Any]:
    """Return the video's properties, and a preview of the frame at `at` or near the start."""
    video = Library(context.workspace).open_video(digest)
    duration = video.measure_duration()
    time = parse_time(at) if at.strip() else min(duration / 3, 30)
    frame = next(video.frames(time, exact_index=False), None) or next(video.frames())
    picture = to_preview_url(frame, _PREVIEW_SIDE)
    return {
        "name": video.name,
        "duration": duration,
        "size": video.size_wh,
        "picture": picture,
        "hasPersonalModel": find_personal_model(context.workspace) is not None,
    }


def start_analysis(
    context: RequestContext,
    digest: str,
    start: str = "",
    end: str = "",
    ignore: tuple[tuple[float, float, float, float], ...] = (),
    personal: bool = False,
) -> dict[str, Any]:
    times = parse_time(start.strip() or "0"), parse_time(end) if end.strip() else None
    return _submit_analysis(context, digest, Settings(*times, ignore), personal)


def resume_analysis(context: RequestContext, id: str) -> dict[str, Any]:
    directory = context.workspace.get_analysis_directory(id)
    state, personal_model = read_state(directory), find_personal_model(context.workspace)
    model_name = state.models["expression_model"]["name"]
    is_personal = personal_model is not None and model_name == personal_model.name
    settings = Settings(**state.settings)
    return _submit_analysis(context, state.video["digest"], settings, is_personal, directory)


def delete_analysis(context: RequestContext, id: str) -> None:
    Library(context.workspace).delete_analysis(id)


def delete_video(context: RequestContext, digest: str) -> None:
    Library(context.workspace).delete_video(digest)


def _submit_analysis(
    context: RequestContext,
    digest: str,
    settings: Settings,
    use_personal_model: bool,
    directory: Path | None = None,
) -> dict[str, Any]:
    workspace = context.workspace
    personal_model = find_personal_model(workspace) if use_personal_model else None
    model = personal_model or get_active_model(workspace, "expression")
    micro_model = get_active_model(workspace, "micro")
    video = Library(workspace).open_video(digest)
    request = AnalysisRequest(
        video.path,
        settings,
        workspace,
        directory,
        model,
        micro_model,
        video_name=video.name,
        video_digest=digest,
    )
    run_request = zero_gpu.dispatch_analysis(
        request, lambda: context.server.get_engine(model, micro_model)
    )

    def run_work(on_progress: ProgressCallback) -> str:
        return run_request(on_progress).directory.name

    key = _get_job_key(digest, settings.to_json())
    return context.start_job(Job(key, _LANE, video.name, run_work))


def _get_job_key(digest: str, settings: dict[str, Any]) -> str:
    return digest + hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]


ACTIONS = [
    get_library,
    add_upload,
    add_path,
    add_example,
    describe_video,
    start_analysis,
    resume_analysis,
    delete_analysis,
    delete_video,
    *video_viewer.ACTIONS,
    *video_events.ACTIONS,
    *job_actions.ACTIONS,
]
