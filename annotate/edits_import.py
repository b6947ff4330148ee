"""Importing an export's people and segments. The workspace's own edits take precedence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from annotate.item_metadata import iter_analyses, sync_video_metadata
from annotate.people import (
    PinMatcher,
    assign_people_by_pins,
    assign_people_in_analysis,
    is_user_name,
    merge_people,
)
from annotate.rows import LabelRow
from annotate.store import LabelStore, open_label_store
from emotion_core.results.edits import Edits, lock_edits
from emotion_core.results.identities import combine_edits
from emotion_core.results.segments import MAX_SEGMENTS
from emotion_core.storage.workspace import Workspace

_IMPORTED_PEOPLE_KEY = "imported people"

StoredRows = Sequence[tuple[str, LabelRow]]  # each row with its item's id in this workspace


def import_edits(workspace: Workspace, digest: str, imported: Edits) -> None:
    """Add the people, and the segments with a new name and new times, to a video's edits."""
    if imported == Edits():
        return
    with lock_edits(path := workspace.get_edits_path(digest)):
        edits = Edits.load(path) if path.exists() else Edits(least_strength=imported.least_strength)
        if analysis := next(iter_analyses(workspace, digest), None):
            edits = combine_edits(analysis.reader, edits, imported)
        else:
            merge_people(edits, imported)
        names = {segment.name for segment in edits.segments}
        spans = {(segment.start, segment.end) for segment in edits.segments}
        new_segments = [
            segment
            for segment in imported.segments
            if segment.name not in names and (segment.start, segment.end) not in spans
        ]
        if new_segments:
            edits.set_segments((edits.segments + new_segments)[:MAX_SEGMENTS])
        edits.save(path)


def select_edited_people(store: LabelStore, rows: StoredRows) -> dict[str, str]:
    """By item id, the edited `person` cells. Each is returned once, to keep later renames."""
    imported = {tuple(pair) for pair in store.get_metadata(_IMPORTED_PEOPLE_KEY) or ()}
    edited = [(item_id, row.label.item.person) for item_id, row in rows if row.is_person_edited]
    new_names = {
        item_id: name for item_id, name in edited if name and (item_id, name) not in imported
    }
    if new_names:
        store.set_metadata(_IMPORTED_PEOPLE_KEY, sorted(imported | new_names.items()))
    return new_names


def import_people(
    workspace: Workspace, rows: StoredRows, edited_people: Mapping[str, str]
) -> set[str]:
    """Pin the edited people, and the named people of faces that have no pin.

    Returns the ids of the items that keep another name than their row's.
    """
    names_by_video: dict[str, dict[str, str]] = defaultdict(dict)
    for item_id, row in rows:
        item = row.label.item
        if not item.is_photo and (item_id in edited_people or is_user_name(item.person)):
            names_by_video[item.source][item_id] = edited_people.get(item_id, item.person)
    with open_label_store(workspace, write=True) as store:
        photos = (item for item in map(store.get_item, edited_people) if item.is_photo)
        store.update_item_metadata(
            [item._replace(person=edited_people[item.id]) for item in photos]
        )
    conflicting_ids = set()
    for digest, names in names_by_video.items():
        _assign_people(workspace, digest, names, edited_people)
        items = sync_video_metadata(workspace, digest)
        conflicting_ids |= {
            item.id for item in items if names.get(item.id, item.person) != item.person
        }
    return conflicting_ids


def _assign_people(
    workspace: Workspace, digest: str, names: Mapping[str, str], edited_people: Mapping[str, str]
) -> None:
    sync_video_metadata(workspace, digest)
    with open_label_store(workspace) as store:
        items = list(dict.fromkeys(item for item, _ in store.list_labels(digest)))
    path = workspace.get_edits_path(digest)
    matcher, new_names = PinMatcher(Edits.load(path).pins, items), {}
    for item in items:
        if name := names.get(item.id):
            is_named_otherwise = is_user_name(item.person) and item.person != name
            if item.id in edited_people or not (is_named_otherwise or matcher.find_pins(item)):
                new_names[item.id] = name
    for analysis in iter_analyses(workspace, digest):
        new_names = assign_people_in_analysis(analysis, items, new_names)
    if new_names:
        with lock_edits(path):
            edits = Edits.load(path)
            assign_people_by_pins(edits, items, new_names)
            edits.save(path)
        with open_label_store(workspace, write=True) as store:
            renamed = (item for item in items if item.id in new_names)
            store.update_item_metadata(item._replace(person=new_names[item.id]) for item in renamed)
