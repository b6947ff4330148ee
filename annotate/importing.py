"""Importing an export into a workspace. If any row is invalid, nothing is imported."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path, PurePath

from annotate.bundle import Bundle, ExportManifest, open_bundle
from annotate.edits_import import import_edits, import_people, select_edited_people
from annotate.rows import SPLIT_NAMES, LabelRow
from annotate.splits import get_class_name
from annotate.store import LabelStore, open_label_store
from annotate.stratification import LEFT_OUT
from annotate.workspace_metadata import save_start_offsets
from emotion_core.errors import MienError
from emotion_core.results.labels import (
    DEFAULT_LABELS,
    MAX_LABELS,
    NO_CLASS,
    TASKS,
    Answer,
    Label,
    Task,
)
from emotion_core.storage.archive_limits import ArchiveLimits
from emotion_core.storage.workspace import Workspace

_ADDED, _CHANGED, _UNCHANGED, _OUTDATED = _OUTCOMES = (
    "added",
    "changed",
    "already here",
    "older than the one here",
)
_PERSON_CONFLICT = "kept with the person named here"
_TIMESTAMP_TOLERANCE = timedelta(seconds=1)  # a spreadsheet may drop the milliseconds


def import_labels(
    workspace: Workspace,
    path: Path,
    limits: ArchiveLimits | None = None,
    max_answers: float = math.inf,
) -> dict[str, int]:
    """Import the labels, names and segments. Returns the number of labels for each outcome."""
    with open_bundle(path, limits) as bundle:
        rows, manifest = bundle.read_rows(bundle.table), bundle.read_manifest()
        if not rows:
            raise MienError(f"{bundle.table.name}: there are no rows below the header")
        _check_consistency(rows)
        if bundle.is_single_table:
            is_split_table = PurePath(path.name).stem.lower() in SPLIT_NAMES
            split_rows = [row for row in rows if is_split_table and row.is_answer_edited]
        else:
            split_rows = _read_edited_split_rows(bundle, manifest, rows)
            rows += split_rows
        videos = bundle.read_videos()
        first_rows = {row.label.image_name: row for row in reversed(rows)}
        images = {name: (bundle.read_image(row) or [b""])[0] for name, row in first_rows.items()}

    outcomes: dict[tuple[str, str, bool], str] = {}
    with open_label_store(workspace, write=True) as store:
        for task in TASKS:
            _extend_label_set(store, task, rows, manifest.label_sets[task] if manifest else [])
        stored_rows, splits, edited_final_rows = [], {}, set(split_rows)
        for row in rows:
            item = store.register_item(row.label.item)
            answer = row.label.answer._replace(item=item.id).validate_for(item)
            if row in edited_final_rows and _overrides_other_annotators(store, answer):
                answer = answer._replace(how="settled")
            outcome = _merge_answer(store, answer, row.is_answer_edited)
            if outcomes.get(row.key) not in (_ADDED, _CHANGED):
                outcomes[row.key] = outcome
            if png := images[row.label.image_name]:
                store.save_image(Label(item, answer).image_name, item.id, png)
            if row.split not in ("", LEFT_OUT):
                splits[item.id] = row.split
            stored_rows.append((item.id, row))
        if store.get_log_size() > max_answers:
            raise MienError(f"{path.name}: a workspace here holds at most {max_answers:,} answers")
        if manifest:
            store.save_splits(manifest.scheme.key, splits | store.get_splits(manifest.scheme.key))
        videos = {s: videos[s] for s in {row.label.item.source for row in rows} & videos.keys()}
        save_start_offsets(store, {s: v.start_offset for s, v in videos.items() if v.start_offset})
        edited_people = select_edited_people(store, stored_rows)

    for digest, video in videos.items():
        import_edits(workspace, digest, video.edits)
    conflicting_ids = import_people(workspace, stored_rows, edited_people)
    for item_id, row in stored_rows:
        if item_id in edited_people and outcomes[row.key] != _ADDED:
            outcomes[row.key] = _CHANGED
    counts = Counter(outcomes.values())
    conflict_count = len({row.key for item_id, row in stored_rows if item_id in conflicting_ids})
    summary = {outcome: counts[outcome] for outcome in _OUTCOMES}
    return summary | ({_PERSON_CONFLICT: conflict_count} if conflict_count else {})


def _check_consistency(rows: Iterable[LabelRow]) -> None:
    first_rows: dict[tuple[str, str, bool], LabelRow] = {}
    for row in rows:
        first = first_rows.setdefault(row.key, row)
        if first.label.answer != row.label.answer:
            raise MienError(
                f"{row.location}: the same face and annotator as {first.location},"
                " with another answer"
            )


def _read_edited_split_rows(
    bundle: Bundle, manifest: ExportManifest | None, rows: Sequence[LabelRow]
) -> list[LabelRow]:
    """The rows that the user edited in train.csv and the other splits. `rows` are labels.csv's."""
    rows_by_key, edited_rows = {row.key: row for row in rows}, []
    for split in (*manifest.scheme.ratios.by_split, LEFT_OUT) if manifest else SPLIT_NAMES:
        if not (table := bundle.directory / f"{split}.csv").exists():
            continue
        split_rows = bundle.read_rows(table)
        # Without checksums, the manifest's class counts show whether a table's labels were edited.
        counts = Counter(get_class_name(row.label) for row in split_rows)
        exported = manifest.class_counts if manifest else {}
        is_relabelled = any(
            count > exported.get(name, {}).get(split, 0) for name, count in counts.items()
        )
        for row in split_rows:
            counterpart = rows_by_key.get(row.key)
            if row.is_answer_edited or row.is_person_edited:
                edited_rows.append(row)
            elif row.is_answer_edited is None and counterpart and _is_different(row, counterpart):
                if row.label.answer.label == counterpart.label.answer.label or split == LEFT_OUT:
                    raise MienError(
                        f"{row.location}: differs from {counterpart.location}, and this export"
                        " does not record which was edited; import the edited table alone"
                    )
                if is_relabelled:
                    edited_rows.append(row._replace(is_answer_edited=True))
    _check_consistency(row for row in (*rows, *edited_rows) if row.is_answer_edited)
    return edited_rows


def _is_different(a: LabelRow, b: LabelRow) -> bool:
    same_person = a.label.item.person == b.label.item.person
    return not (same_person and _has_same_content(a.label.answer, b.label.answer))


def _has_same_content(a: Answer, b: Answer) -> bool:
    return a._replace(at="") == b._replace(at="")


def _extend_label_set(
    store: LabelStore, task: Task, rows: Sequence[LabelRow], exported_labels: list[str]
) -> None:
    labels = store.get_label_set(task)
    known_labels = {*labels, *exported_labels, *DEFAULT_LABELS[task], *NO_CLASS}
    used_labels = []
    for row in rows:
        item, answer = row.label
        if item.task == task and answer.label not in NO_CLASS:
            if answer.label not in known_labels and not row.is_custom:
                raise MienError(
                    f"{row.location}: '{answer.label}' is not one of {', '.join(labels)};"
                    " correct it, or add it to the label set first"
                )
            used_labels.append(answer.label)
    is_unused = labels == list(DEFAULT_LABELS[task]) and not store.count_answers(task=task)
    base_labels = exported_labels if exported_labels and is_unused else labels
    store.set_labels(task, list(dict.fromkeys(base_labels + used_labels))[:MAX_LABELS])


def _overrides_other_annotators(store: LabelStore, answer: Answer) -> bool:
    """Whether `answer`, from a split table, changes a label that several annotators voted on."""
    history = store.list_history(answer.item, answer.annotator)
    is_relabelled = bool(history) and history[0].label != answer.label
    return is_relabelled and store.count_annotators(answer.item) > 1


def _merge_answer(store: LabelStore, answer: Answer, is_edited: bool | None) -> str:
    """Append `answer` unless the workspace has it or a later one. Returns the outcome."""
    answer = answer._replace(annotator=store.resolve_annotator(answer.annotator))
    history = store.list_history(answer.item, answer.annotator, answer.settles)
    timestamp = datetime.fromisoformat(answer.at)
    if history:
        ages = [datetime.fromisoformat(stored.at) - timestamp for stored in history]
        if _has_same_content(history[0], answer) and ages[0] >= timedelta():
            return _UNCHANGED
        is_superseded = any(
            _has_same_content(stored, answer) and timedelta() <= age < _TIMESTAMP_TOLERANCE
            for stored, age in zip(history, ages, strict=True)
        )
        if is_superseded or ages[0] > (timedelta() if is_edited is False else _TIMESTAMP_TOLERANCE):
            return _OUTDATED
        is_edited = is_edited or ages[0] >= timedelta()
        timestamp += max(ages[0], timedelta())
    if is_edited:  # a correction must be newer than the row that it corrects, in any workspace
        answer = answer._replace(at=(timestamp + timedelta(milliseconds=1)).isoformat())
    store.add_answer(answer)
    return _CHANGED if history and history[0].label else _ADDED
