"""The actions of the Label tab's Agreement, Export and Retrain pages."""

import math
import re
import zipfile
from typing import Any

from pydantic import BaseModel

from annotate.agreement import measure_agreement
from annotate.export import export_labels
from annotate.importing import import_labels
from annotate.models import KIND_BY_TASK, activate_model, delete_model, list_retrained_models
from annotate.splits import Grouping, SplitScheme, split_labels
from annotate.store import open_label_store
from annotate.stratification import SplitRatios
from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.results.label_database import get_labels_directory
from emotion_core.results.labels import Task
from emotion_core.storage.files import write_atomically
from mien.server import zero_gpu
from mien.server.context import RequestContext
from mien.server.jobs import Job
from mien.ui.panel import Action

_ARCHIVE_NAME = "mien-labels.zip"


class SplitForm(BaseModel):
    """The Export page's fields, as typed. `test` and `validation` are percentages."""

    group_by: Grouping
    test: str | float
    validation: str | float
    seed: str | int

    def to_scheme(self) -> SplitScheme:
        if not re.fullmatch(r"[0-9]{1,18}", str(self.seed)):
            raise MienError(f"the seed must be a whole number such as 0, got '{self.seed!s:.40}'")
        test = _parse_percentage(self.test, "test")
        validation = _parse_percentage(self.validation, "validation")
        return SplitScheme(self.group_by, SplitRatios(test, validation, int(self.seed)))


def get_agreement(context: RequestContext) -> dict[str, Any]:
    return measure_agreement(context.workspace)


def preview_split(context: RequestContext, split: SplitForm) -> dict[str, Any]:
    """The balance that an export would have now. No item's split is saved."""
    with open_label_store(context.workspace) as store:
        sources = store.list_sources()
    result = split_labels(context.workspace, split.to_scheme(), persist=False)
    return result.balance | {"sources": sources}


def start_export(context: RequestContext, split: SplitForm) -> dict[str, Any]:
    """Start a job whose result has the links to the zip and to each table in it."""
    scheme, directory = split.to_scheme(), get_labels_directory(context.workspace) / "export"

    def run_export(on_progress: ProgressCallback) -> dict[str, Any]:
        paths = [directory / _ARCHIVE_NAME]
        # The previous zip is the workspace's own copy, so it is replaced without a check.
        with write_atomically(paths[0]) as temporary_path:
            notes = export_labels(context.workspace, temporary_path, scheme, on_progress)["notes"]
        with zipfile.ZipFile(paths[0]) as archive:
            for name in archive.namelist():
                if name.endswith((".csv", ".eaf")):
                    paths.append(directory / name)
                    with write_atomically(directory / name) as temporary_path:
                        temporary_path.write_bytes(archive.read(name))
        links = [(path.name, context.server.links.create_url(path, path.name)) for path in paths]
        return {"links": links, "notes": notes}

    return context.start_job(Job(f"export {scheme.key}", "tables", "Export", run_export))


def import_file(context: RequestContext, path: str) -> dict[str, int]:
    with context.consume_upload(path) as upload:
        return import_labels(
            context.workspace, upload, context.limits.archive, context.limits.answer_count
        )


def list_models(context: RequestContext, task: Task) -> dict[str, Any]:
    jobs = context.server.jobs
    running = (
        job for job in jobs.list_active_jobs(context.workspace) if job.key == f"retrain {task}"
    )
    return {
        "models": list_retrained_models(context.workspace, KIND_BY_TASK[task]),
        "running": next(map(jobs.get_status, running), None),
    }


def start_retraining(context: RequestContext, task: Task, split: SplitForm) -> dict[str, Any]:
    work = zero_gpu.dispatch_retraining(context.workspace, task, split.to_scheme())
    return context.start_job(Job(f"retrain {task}", "retraining", "Retraining", work))


def adopt_model(context: RequestContext, task: Task, name: str | None) -> None:
    activate_model(context.workspace, KIND_BY_TASK[task], name)


def discard_model(context: RequestContext, task: Task, name: str) -> None:
    delete_model(context.workspace, KIND_BY_TASK[task], name)


def _parse_percentage(value: str | float, split_name: str) -> float:
    try:
        percentage = float(str(value).removesuffix("%"))
    except ValueError:
        percentage = math.nan
    if not math.isfinite(percentage):
        raise MienError(f"the {split_name} share must be a number such as 20, got '{value!s:.40}'")
    return percentage / 100


ACTIONS: list[Action] = [
    get_agreement,
    preview_split,
    start_export,
    import_file,
    list_models,
    start_retraining,
    adopt_model,
    discard_model,
]
