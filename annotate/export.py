"""Exporting a workspace's labels to a directory or a zip."""

import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePath
from typing import Any

from annotate.bundle import (
    FORMAT_VERSION,
    IMAGE_NAME_PATTERN,
    LABELS_FILE,
    MANIFEST_FILE,
    VIDEO_RECORDS,
    VIDEOS_FILE,
    VideoRecord,
    open_bundle,
)
from annotate.coding import build_coding_sheet, encode_elan_file
from annotate.images import FLOW_CROP, ensure_start_offset, generate_missing_images
from annotate.rows import COLUMNS, format_row
from annotate.splits import SplitResult, SplitScheme, split_labels
from annotate.store import open_label_store
from annotate.stratification import LEFT_OUT, format_count_notes
from annotate.workspace_metadata import ensure_workspace_id
from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.results.edits import Edits
from emotion_core.results.labels import TASKS, Item, Label
from emotion_core.storage.outputs import (
    LEGACY_DIRECTORY,
    OutputDirectory,
    check_sealed_file,
    write_sealed_file,
)
from emotion_core.storage.sheets import encode_csv
from emotion_core.storage.workspace import Workspace

CODING_SHEET_FILE = "coding_sheet.csv"

ExportFiles = Iterator[tuple[str, bytes]]  # relative paths and contents


def export_labels(
    workspace: Workspace,
    output_path: Path,
    scheme: SplitScheme,
    on_progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Write a zip if `output_path` ends in .zip, else a directory. Returns the split's balance.

    Only an unchanged export of this workspace is replaced.
    """
    with open_label_store(workspace) as store:
        if not store.count_answers():
            raise MienError("there are no labels to export yet")
    with open_label_store(workspace, write=True) as store:
        workspace_id = ensure_workspace_id(store)
        label_sets = {task: store.get_label_set(task) for task in TASKS}
    is_zip = output_path.suffix.lower() == ".zip"
    legacy_files = _list_legacy_files(workspace, output_path)
    directory = OutputDirectory(output_path, MANIFEST_FILE, workspace_id, lambda _: legacy_files)
    legacy_zip_path = output_path.with_suffix(f".{LEGACY_DIRECTORY}.zip")
    is_legacy_zip = is_zip and legacy_files is not None and not legacy_zip_path.exists()
    if not is_zip:
        _check_directory(directory)
    elif not is_legacy_zip:
        check_sealed_file(output_path, workspace_id)

    result = split_labels(workspace, scheme)
    labels = [label for case in result.cases for label in case.labels]
    missing_count = generate_missing_images(workspace, labels, on_progress)
    notes = result.balance["notes"]
    notes += format_count_notes({"Pictures missing with their footage": missing_count})
    manifest = {
        "format_version": FORMAT_VERSION,
        "workspace_id": workspace_id,
        "group_by": scheme.group_by,
        "shares": asdict(scheme.ratios),
        "label_sets": label_sets,
        "flow_crop": FLOW_CROP,
        "balance": result.balance,
    }
    files = _iter_files(workspace, scheme, result, labels)
    if is_zip:
        if is_legacy_zip:
            output_path.rename(legacy_zip_path)
        _write_zip(output_path, workspace_id, manifest, files)
    else:
        with directory.replace(manifest) as staging_directory:
            for name, content in files:
                (staging_directory / name).parent.mkdir(exist_ok=True)
                (staging_directory / name).write_bytes(content)
    if legacy_files is not None:
        legacy_name = legacy_zip_path.name if is_zip else LEGACY_DIRECTORY
        notes.append(f"The export of an earlier release is kept in {legacy_name}.")
    return result.balance


def _check_directory(directory: OutputDirectory) -> None:
    directory.check_replaceable(())
    if directory.read_manifest() is None and (other := next(directory.path.glob("[!.]*"), None)):
        raise MienError(
            f"{directory.path}: holds other files, such as {other.name};"
            " choose an empty directory or an earlier export"
        )


def _list_legacy_files(workspace: Workspace, path: Path) -> set[str] | None:
    """The files of the export at `path`, if release 0.1.0 wrote it from this workspace."""
    with suppress(MienError), open_bundle(path) as bundle, open_label_store(workspace) as store:
        if bundle.is_single_table or not (
            (manifest := bundle.read_manifest()) and manifest.is_legacy
        ):
            return None
        rows = bundle.read_rows(bundle.table)
        splits = {*manifest.scheme.ratios.by_split, *(row.split for row in rows if row.split)}
        tables = [
            name for split in splits if (bundle.directory / (name := f"{split}.csv")).exists()
        ]
        rows += (row for name in tables for row in bundle.read_rows(bundle.directory / name))
        sources = {item.source for item in store.list_items()}  # others have been deleted since
        answers = [row.label.answer for row in rows if row.label.item.source in sources]
        if answers and all(
            a in store.list_history(a.item, a.annotator, a.settles) for a in answers
        ):
            items = [row.label.item for row in rows]
            tables += [LABELS_FILE, CODING_SHEET_FILE]
            return {*tables, *(row.image_name for row in rows), *map(_get_elan_name, items)}
    return None


def _write_zip(path: Path, owner: str, manifest: dict[str, Any], files: ExportFiles) -> None:
    with (
        write_sealed_file(path, owner, is_zip=True) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(MANIFEST_FILE, json.dumps(manifest, indent=2))
        for name, content in files:
            is_compressed = IMAGE_NAME_PATTERN.fullmatch(name)
            archive.writestr(name, content, zipfile.ZIP_STORED if is_compressed else None)


def _iter_files(
    workspace: Workspace, scheme: SplitScheme, result: SplitResult, labels: list[Label]
) -> ExportFiles:
    with open_label_store(workspace) as store:
        for name in dict.fromkeys(label.image_name for label in labels):
            if png := store.get_image(name):
                yield name, png

    final_rows = list(zip(result.labels, result.splits, result.groups, strict=True))
    assignments = {label.item.id: (split, group) for label, split, group in final_rows}
    all_rows = ((label, *assignments.get(label.item.id, ("", ""))) for label in labels)
    yield LABELS_FILE, _encode_label_table(all_rows)
    for split in (*scheme.ratios.by_split, *({LEFT_OUT} & set(result.splits))):
        yield f"{split}.csv", _encode_label_table(row for row in final_rows if row[1] == split)

    labels_by_video: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        if not label.item.is_photo:
            labels_by_video[label.item.source].append(label)
    videos = {
        digest: VideoRecord(
            start_offset=ensure_start_offset(workspace, digest),
            edits=Edits.load(workspace.get_edits_path(digest)),
        )
        for digest in labels_by_video
    }
    yield VIDEOS_FILE, VIDEO_RECORDS.dump_json(videos)
    for digest, video_labels in labels_by_video.items():
        content = encode_elan_file(video_labels, videos[digest].start_offset or 0.0)
        yield _get_elan_name(video_labels[0].item), content
    if events := [label for label in result.labels if label.item.task == "event"]:
        segments = {digest: video.edits.segments for digest, video in videos.items()}
        yield CODING_SHEET_FILE, encode_csv(build_coding_sheet(events, segments))


def _encode_label_table(rows: Iterable[tuple[Label, str, str]]) -> bytes:
    return encode_csv([COLUMNS, *(format_row(*row) for row in rows)])


def _get_elan_name(item: Item) -> str:
    stem = re.sub(r"\W+", "_", PurePath(item.name).stem)[:40]
    return f"elan/{stem}_{item.source[:8]}.eaf"
