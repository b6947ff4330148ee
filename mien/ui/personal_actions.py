"""The Live tab's actions for fitting and managing a personal model."""

from dataclasses import asdict
from typing import Any

from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.frame import encode_jpeg, to_jpeg_url
from emotion_core.storage.cache import invalidate_caches_under
from emotion_core.storage.personal_store import PersonalStore, find_personal_model
from mien.server.context import RequestContext
from mien.server.jobs import Job

_JOB_KEY = "personalise"


def get_personal_status(context: RequestContext) -> dict[str, Any]:
    # The job comes first: if it ends during this call, the page still reads its result.
    job = _find_active_fit(context)
    store, general = PersonalStore(context.workspace), context.engine.classifier
    state, captures = store.read_state(), store.read_captures()
    report = state["report"]
    return {
        "exists": store.find_model() is not None,
        "on": state["on"],
        "report": report,
        "outdated": bool(report) and report["general"] != general.digest,
        "labels": general.labels,
        "captures": {
            name: {"crops": len(crops), "picture": to_jpeg_url(encode_jpeg(crops[len(crops) // 2]))}
            for name, crops in captures.items()
            if name in general.labels
        },
        "job": job and context.server.jobs.get_status(job),
    }


def fit_personal(context: RequestContext) -> dict[str, Any]:
    return _start_fit(context, switch_on=True)


def switch_personal(context: RequestContext, on: bool) -> None:
    PersonalStore(context.workspace).set_enabled(on)


def delete_capture(context: RequestContext, expression: str) -> dict[str, Any] | None:
    """If the model depended on the capture, return the job that refits on the remaining ones."""
    _cancel_fit(context)
    store = PersonalStore(context.workspace)
    was_on = store.read_state()["on"]
    if not store.delete_capture(expression):
        return None
    invalidate_caches_under(store.directory)
    has_captures = store.read_captures().keys() & context.engine.classifier.labels
    return _start_fit(context, was_on) if has_captures else None


def reset_personal(context: RequestContext) -> None:
    _cancel_fit(context)
    store = PersonalStore(context.workspace)
    store.reset()
    invalidate_caches_under(store.directory)


def download_personal(context: RequestContext) -> str:
    from emotion_core.training.recipes.personal.archive import create_archive

    if (model := find_personal_model(context.workspace)) is None:
        raise MienError("there is no personal model yet")
    archive = model.with_suffix(".zip")
    create_archive(model, archive)
    return context.server.links.create_url(archive, "mien-personal-model.zip")


def upload_personal(context: RequestContext, path: str, name: str) -> None:
    from emotion_core.training.recipes.personal.archive import install_archive

    store = PersonalStore(context.workspace)
    with context.consume_upload(path) as upload:
        install_archive(upload, name[:200], context.engine.classifier, store)


def _start_fit(context: RequestContext, switch_on: bool) -> dict[str, Any]:
    def run_fit(on_progress: ProgressCallback) -> dict[str, Any]:
        from emotion_core.training.recipes.personal.update import update_personal_model

        store, general = PersonalStore(context.workspace), context.engine.classifier
        return asdict(update_personal_model(store, general, None, on_progress, switch_on=switch_on))

    return context.start_job(Job(_JOB_KEY, _JOB_KEY, "your model", run_fit))


def _find_active_fit(context: RequestContext) -> Job | None:
    jobs = context.server.jobs.list_active_jobs(context.workspace)
    return next((job for job in jobs if job.key == _JOB_KEY), None)


def _cancel_fit(context: RequestContext) -> None:
    if job := _find_active_fit(context):
        job.cancel()
        job.ended.wait()


ACTIONS = [
    get_personal_status,
    fit_personal,
    switch_personal,
    delete_capture,
    reset_personal,
    download_personal,
    upload_personal,
]
