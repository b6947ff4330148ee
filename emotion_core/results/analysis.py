"""A finished analysis of one video, to read, edit and export."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from emotion_core.errors import MienError
from emotion_core.inference.progress import ProgressCallback
from emotion_core.media.video import Video
from emotion_core.micro.spotting import DEFAULT_STRENGTH
from emotion_core.results.context import ReportContext
from emotion_core.results.edits import Edits, lock_edits
from emotion_core.results.events import Event, validate_strength
from emotion_core.results.export import TableFormat, export_results
from emotion_core.results.identities import IdentityResolver, Person, combine_edits
from emotion_core.results.overlay import iter_frames_with_faces, render_overlay
from emotion_core.results.reader import AnalysisReader
from emotion_core.results.reviews import load_reviews
from emotion_core.results.segments import Segment, fit_segments
from emotion_core.results.tables import TABLE_BUILDERS, list_summary_rows
from emotion_core.storage.analysis_store import DATA_DIRECTORY, AnalysisStore
from emotion_core.storage.outputs import write_sealed_file
from emotion_core.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


class Analysis:
    """Opens a result directory, such as one that `mien video` wrote, without loading a model.

    Edits are saved at once in `workspace`, and hold for every analysis of the same video. The
    labels in `workspace` are joined to the events and the summary.
    """

    def __init__(self, folder: str | Path, workspace: Workspace | None = None) -> None:
        self.directory, self.workspace = Path(folder), workspace or Workspace.default()
        self.reader = AnalysisReader(AnalysisStore.open(self.directory))
        self.state = self.reader.state
        self._edits_path = self.workspace.get_edits_path(self.state.video["digest"])
        # A copy that travels with an exported directory, for other workspaces.
        self._exported_edits_path = self.directory / DATA_DIRECTORY / "edits.json"
        self._resolved: tuple[list[Edits | None], IdentityResolver] | None = None
        self._context: ReportContext | None = None

    @property
    def notes(self) -> list[str]:
        """What was irregular about the file, such as where a truncated one stopped."""
        return self.state.notes

    @property
    def people(self) -> list[Person]:
        """Each has `name`, `hidden`, `is_others`, `tracks` and `thumbnail` (JPEG bytes)."""
        return self.identities.people

    @property
    def segments(self) -> list[Segment]:
        """The saved segments."""
        return self.identities.edits.segments

    @property
    def identities(self) -> IdentityResolver:
        stored, resolved = self._read_edits(), self._resolved  # another process may edit them
        if resolved is None or resolved[0] != stored:
            resolved = self._resolved = stored, self._resolve_identities(stored)
        return resolved[1]

    def to_dataframe(self, name: str) -> "pd.DataFrame":
        """The table "frames", "events", "summary" or "people", with its CSV's rows and columns."""
        if name not in TABLE_BUILDERS:
            raise MienError(f"name must be one of {', '.join(TABLE_BUILDERS)}, got {name!r}")
        table = TABLE_BUILDERS[name](self.get_report_context())
        return pa.Table.from_batches(table.iter_batches(), table.schema).to_pandas()

    def frames(self, start: float = 0.0, end: float = math.inf) -> Iterator[dict[str, Any]]:
        """Yields `{"frame", "time", "shot", "faces"}`, without hidden people.

        A face has `person`, `box`, `looks`, `scores`, `track`, `speaking`, and an image line's
        further values.
        """
        return iter_frames_with_faces(self.identities, start, end)

    def events(self, least_strength: float | None = None) -> list[Event]:
        """The model's candidates, by default at the saved sensitivity.

        Each has the columns of events.csv as attributes, `scores` by emotion, and `flow`.
        """
        return self.get_report_context(least_strength).model_events

    def summary(self) -> list[dict[str, Any]]:
        """The rows of summary.csv."""
        return list_summary_rows(self.get_report_context())

    def get_report_context(self, least_strength: float | None = None) -> ReportContext:
        identities, context = self.identities, self._context
        strength = validate_strength(least_strength) or identities.edits.least_strength
        reviews = load_reviews(self.workspace, self.state.video["digest"])
        segments = identities.edits.segments
        current = ReportContext(identities, segments, strength or DEFAULT_STRENGTH, reviews)
        if context is None or context != current:  # otherwise its cached values are reused
            context = self._context = current
        return context

    def set_least_strength(self, strength: float | None) -> None:
        """Save the sensitivity: weaker candidates leave the tables. None restores the default."""
        with self._edit_identities() as identities:
            identities.edits.least_strength = validate_strength(strength)

    def rename(self, name: str, new_name: str) -> None:
        """Rename a person. Two people cannot share a name."""
        with self._edit_identities() as identities:
            identities.rename_person(name, new_name)

    def merge(self, name: str, into: str) -> None:
        """Give all of one person's appearances to another."""
        with self._edit_identities() as identities:
            identities.merge_people(name, into)

    def split(self, tracks: Iterable[int], to: str | None = None) -> None:
        """Move appearances, from a person's `tracks`, to the person named or to a new person."""
        with self._edit_identities() as identities:
            identities.move_tracks(tracks, to)

    def hide(self, name: str, hidden: bool = True) -> None:
        """Leave a person out of the summary, the timeline and the overlay."""
        with self._edit_identities() as identities:
            identities.set_hidden(name, hidden)

    def add_segments(self, segments: Iterable[Segment]) -> None:
        """Save segments. A start past the video's end is an error, and a late end is cut to it."""
        for message in self.save_segments(segments):
            warnings.warn(message, stacklevel=2)

    def save_segments(self, segments: Iterable[Segment], replace_sheet: bool = False) -> list[str]:
        """As `add_segments`, but returns the messages.

        With `replace_sheet`, they replace those of the last such call, and any of the same name.
        """
        video = self.state.video
        fitted, messages = fit_segments(segments, video["name"], video["duration"])
        with self._edit_identities() as identities:
            edits, replaced = identities.edits, set()
            if replace_sheet:
                names = sorted({segment.name for segment in fitted})
                replaced = {*names, *(edits.sheet_segment_names or ())}
                edits.sheet_segment_names = names
            edits.set_segments([s for s in edits.segments if s.name not in replaced] + fitted)
        return messages

    def remove_segment(self, segment: Segment) -> None:
        """Delete one of `segments`."""
        with self._edit_identities() as identities:
            edits = identities.edits
            edits.set_segments(other for other in edits.segments if other != segment)

    def export(
        self, folder: str | Path, format: TableFormat = "csv", least_strength: float | None = None
    ) -> bool:
        """Write the tables ("csv" or "parquet"), timeline.html and run.json into `folder`.

        Only this video's earlier, unchanged files are replaced: any other is an error. Returns
        False if they were up to date. `least_strength` applies to this export only.
        """
        context, directory = self.get_report_context(least_strength), Path(folder)
        has_changed = export_results(context, directory, format)
        edits = context.identities.edits
        if directory.samefile(self.directory) and edits != Edits.load(self._exported_edits_path):
            edits.save(self._exported_edits_path)
        return has_changed

    def write_overlay(
        self,
        path: str | Path,
        video: Video | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        """Write an H.264 video with boxes, labels and sound. Give `video` if the file has moved.

        An existing file is an error, unless it is an unchanged overlay of the same video.
        """
        video = video or Video(self.state.video["path"])
        if video.digest != self.state.video["digest"]:
            raise MienError(f"{video.name}: this is not the video that was analysed")
        with write_sealed_file(Path(path), video.digest) as temporary_path:
            render_overlay(video, self.identities, temporary_path, on_progress)

    def import_edits(self) -> None:
        """Save in the workspace the edits that came with this directory."""
        with self._edit_identities():
            pass

    def _read_edits(self) -> list[Edits | None]:
        paths = (self._edits_path, self._exported_edits_path)
        return [Edits.load(path) if path.exists() else None for path in paths]

    def _resolve_identities(self, stored: list[Edits | None]) -> IdentityResolver:
        saved, exported = stored
        if saved and exported:
            return IdentityResolver(self.reader, combine_edits(self.reader, saved, exported))
        return IdentityResolver(self.reader, saved or exported or Edits())

    @contextmanager
    def _edit_identities(self) -> Iterator[IdentityResolver]:
        with lock_edits(self._edits_path):
            identities = self._resolve_identities(self._read_edits())
            yield identities
            identities.edits.save(self._edits_path)
