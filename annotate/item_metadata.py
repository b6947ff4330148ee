"""Updating the stored items' video name, person and shot from analyses and edits."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from annotate.people import infer_people
from annotate.store import open_label_store
from emotion_core.errors import MienError
from emotion_core.results.analysis import Analysis
from emotion_core.results.edits import Edits
from emotion_core.results.label_database import PHOTOS
from emotion_core.results.labels import SAME_TIME_S, Item
from emotion_core.results.library import Library
from emotion_core.storage.workspace import Workspace


def apply_analysis_metadata(analysis: Analysis, items: Sequence[Item]) -> list[Item]:
    """Return `items` with the metadata from `analysis`. Those that it lacks are unchanged."""
    updated_items = _locate_items(analysis, items)
    return [updated_items.get(item.id, item) for item in items]


def sync_item_metadata(analysis: Analysis) -> None:
    """Store the metadata from `analysis` in the items of its video."""
    with open_label_store(analysis.workspace) as store:
        items = store.list_items(analysis.state.video["digest"])
    _save_changed_items(analysis.workspace, items, apply_analysis_metadata(analysis, items))


def sync_workspace_metadata(workspace: Workspace) -> None:
    with open_label_store(workspace) as store:
        digests = [
            digest for digest, _, count in store.list_sources() if count and digest != PHOTOS
        ]
    for digest in digests:
        sync_video_metadata(workspace, digest)


def sync_video_metadata(workspace: Workspace, digest: str) -> list[Item]:
    """Update and return a video's items: from its analyses, and the remainder from its pins."""
    with open_label_store(workspace) as store:
        items = store.list_items(digest)
    located: dict[str, Item] = {}
    for analysis in iter_analyses(workspace, digest):
        located |= _locate_items(analysis, [item for item in items if item.id not in located])
    unlocated = [item for item in items if item.id not in located]
    edits = Edits.load(workspace.get_edits_path(digest))
    located |= {item.id: item for item in infer_people(unlocated, edits)}
    updated_items = [located[item.id] for item in items]
    _save_changed_items(workspace, items, updated_items)
    return updated_items


def iter_analyses(workspace: Workspace, digest: str) -> Iterator[Analysis]:
    """The finished, readable analyses of a video, the one with the most frames first."""
    states = Library(workspace).list_analyses()  # newest first
    for key in sorted(states, key=lambda key: -states[key].counts.get("frames", 0)):
        if states[key].video["digest"] == digest:
            with suppress(MienError):
                yield Analysis(workspace.get_analysis_directory(key), workspace)


def _locate_items(analysis: Analysis, items: Sequence[Item]) -> dict[str, Item]:
    """By id, the items whose faces `analysis` has, with its metadata."""
    reader, identities = analysis.reader, analysis.identities
    tracks = reader.find_tracks([(item.time, *item.centre) for item in items])
    shot_starts = np.r_[0.0, reader.cuts].tolist()
    shots = np.searchsorted(shot_starts, [item.time + SAME_TIME_S for item in items]).tolist()
    people = [identities.people[index].name for index in identities.person_of_track]
    video_name = analysis.state.video["name"]
    return {
        item.id: item._replace(
            name=video_name, person=people[track], shot=shot, shot_start=shot_starts[shot - 1]
        )
        for item, track, shot in zip(items, tracks, shots, strict=True)
        if track is not None
    }


def _save_changed_items(workspace: Workspace, old: Iterable[Item], new: Iterable[Item]) -> None:
    if changed := [item for old_item, item in zip(old, new, strict=True) if item != old_item]:
        with open_label_store(workspace, write=True) as store:
            store.update_item_metadata(changed)
