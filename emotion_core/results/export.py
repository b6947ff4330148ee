"""Writing an analysis's result files: its tables, the timeline page and run.json."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import pyarrow.parquet as pq

from emotion_core import __version__
from emotion_core.errors import MienError
from emotion_core.results.context import ReportContext
from emotion_core.results.tables import TABLE_BUILDERS
from emotion_core.results.timeline import render_timeline_page
from emotion_core.storage.files import write_atomically
from emotion_core.storage.outputs import Manifest, OutputDirectory, check_sealed_file

FORMAT_VERSION = 1
TableFormat = Literal["csv", "parquet"]
TIMELINE_FILE, RUN_FILE, OVERLAY_FILE = "timeline.html", "run.json", "overlay.mp4"
TEXT_FILES = (*(f"{name}.csv" for name in TABLE_BUILDERS), TIMELINE_FILE, RUN_FILE)


def render_file(context: ReportContext, name: str) -> Iterable[str]:
    """The content of one of `TEXT_FILES`, in pieces."""
    if name == TIMELINE_FILE:
        return [render_timeline_page(context)]
    if name == RUN_FILE:
        return [json.dumps(_describe_run(context), indent=2) + "\n"]
    return TABLE_BUILDERS[name.removesuffix(".csv")](context).iter_csv()


def write_file(context: ReportContext, path: Path) -> None:
    """Write the table or other result file that `path` is named after."""
    with write_atomically(path) as temporary_path:
        if path.suffix == ".parquet":
            table = TABLE_BUILDERS[path.stem](context)
            with pq.ParquetWriter(temporary_path, table.schema) as writer:
                for batch in table.iter_batches():
                    writer.write_batch(batch)
        else:
            with temporary_path.open("w", encoding="utf-8", newline="") as file:
                file.writelines(render_file(context, path.name))


def export_results(context: ReportContext, directory: Path, table_format: TableFormat) -> bool:
    """Replace the result files in `directory` as a set. Returns False if they were up to date."""
    names, digest = _list_files(table_format), context.reader.state.video["digest"]
    output, run = _open_output(directory, digest), _describe_run(context) | {"tables": table_format}
    if output.is_current(run):
        return False
    output.check_replaceable(names)
    previous_run = output.read_manifest()
    with output.replace(run) as staging_directory:
        for name in names:
            write_file(context, staging_directory / name)
    if previous_run and any(previous_run.get(key) != run[key] for key in ("stages", "identities")):
        with suppress(MienError):  # a file that Mien did not write stays
            check_sealed_file(directory / OVERLAY_FILE, digest)
            (directory / OVERLAY_FILE).unlink(missing_ok=True)  # its boxes or names are outdated
    return True


def check_export_directory(directory: Path, digest: str, table_format: TableFormat) -> None:
    """Raise if `export_results` could not write there for the video `digest`."""
    _open_output(directory, digest).check_replaceable(_list_files(table_format))


def _list_files(table_format: TableFormat) -> list[str]:
    if table_format not in ("csv", "parquet"):
        raise MienError(f"format must be 'csv' or 'parquet', got {table_format!r}")
    return [*(f"{name}.{table_format}" for name in TABLE_BUILDERS), TIMELINE_FILE]


def _open_output(directory: Path, digest: str) -> OutputDirectory:
    def list_legacy_files(run: Manifest) -> list[str] | None:
        return [*TEXT_FILES, OVERLAY_FILE] if run["video"]["digest"] == digest else None

    return OutputDirectory(directory, RUN_FILE, digest, list_legacy_files)


def _describe_run(context: ReportContext) -> dict[str, Any]:
    identities, reader, state = context.identities, context.reader, context.reader.state
    people = [(person.name, person.hidden, person.tracks.tolist()) for person in identities.people]
    return {
        "format_version": FORMAT_VERSION,
        "mien_version": __version__,
        "created": state.created,
        "video": {key: value for key, value in state.video.items() if key != "path"},
        "settings": state.settings,
        **state.models,
        "labels": state.labels,
        "least_strength": context.least_strength,
        "start": round(reader.start, 4),
        "end": round(reader.end, 4),
        "frames": len(reader.frames),
        "shots": len(reader.cuts) + 1,
        "people": sum(not person.is_others for person in identities.people),
        "notes": state.notes,
        "stages": state.fingerprints,
        "identities": _hash_value(people),
        "edits": _hash_value([people, list(context.segments), list(context.reviews)]),
    }


def _hash_value(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
