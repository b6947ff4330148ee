"""The candidates that the Label tab shows: new, recent, disputed, settled and added ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from annotate.candidates import CandidatePool, build_items
from annotate.png import encode_png
from annotate.sampling import SamplingOptions, rank_rows
from annotate.store import LabelStore, open_label_store
from emotion_core.errors import MienError
from emotion_core.media.timestamps import format_time
from emotion_core.results.analysis import Analysis
from emotion_core.results.consensus import Case, group_into_cases
from emotion_core.results.labels import SAME_TIME_S, Answer, Item, Task, get_image_name
from emotion_core.results.reader import to_detections
from emotion_core.storage.workspace import Workspace

_ADDED_EVENT_RADIUS_S = 0.15  # from the apex to the onset and the offset


@dataclass(frozen=True)
class AnnotationCandidate:
    item: Item
    span: Sequence[float]  # the proposed start, apex and end
    track: int | None = None
    scores: dict[str, float] = field(default_factory=dict)  # empty in the random sample
    answer: Answer | None = None  # the annotator's own
    undo_answer: Answer | None = None  # what undo restores; None clears the answer
    votes: Sequence[Answer] = ()  # in a disagreement, all answers and the latest settlement


def sample_candidates(
    workspace: Workspace,
    pool: CandidatePool,
    options: SamplingOptions,
    excluded_ids: Sequence[str],
    count: int,
) -> tuple[list[AnnotationCandidate], int]:
    """The annotator's next `count` candidates, and the number that remain after them."""
    with open_label_store(workspace) as store:
        ranked_rows = rank_rows(store, pool, options, excluded_ids)
    rows = ranked_rows[:count].tolist()
    candidates, items = [], pool.build_items(rows)
    with open_label_store(workspace, write=bool(items)) as store:
        for row, new_item in zip(rows, items, strict=True):
            item, span = _upsert_item(store, new_item), pool.spans[row].tolist()
            if pool.flow_maps:
                png = encode_png(pool.flow_maps[row])
                store.save_image(get_image_name(item, *span), item.id, png)
            scores = dict(zip(pool.labels, pool.scores[row].tolist(), strict=True))
            current = _get_current_answer(store.list_history(item.id, options.annotator))
            candidates.append(
                AnnotationCandidate(
                    item,
                    current.span if current else span,
                    int(pool.tracks[row]),
                    {} if options.order == "sample" else scores,
                    undo_answer=current,
                )
            )
    return candidates, len(ranked_rows) - len(rows)


def list_recent_candidates(
    workspace: Workspace, pool: CandidatePool, annotator: str, count: int
) -> list[AnnotationCandidate]:
    """The annotator's last `count` answers, so that Back and Undo reach them in a new round."""
    with open_label_store(workspace) as store:
        labels = store.list_recent_labels(pool.source, pool.task, annotator, count)
        return [_build_answered_candidate(store, *label) for label in labels]


def list_recent_settlements(
    workspace: Workspace, task: Task, annotator: str, count: int
) -> list[AnnotationCandidate]:
    """Like `list_recent_candidates`, for the annotator's settlements in every source."""
    with open_label_store(workspace) as store:
        name = store.resolve_annotator(annotator)
        settlements = [
            (label, case)
            for case in group_into_cases(store.list_labels(task=task))
            if (label := case.settlement) and label.answer.annotator == name
        ]
        settlements.sort(key=lambda pair: pair[0].answer.at)
        return [
            _build_answered_candidate(store, *label, _list_votes(case))
            for label, case in settlements[-count:]
        ]


def list_disagreements(
    workspace: Workspace,
    task: Task,
    annotator: str,
    is_settled: bool,
    excluded_ids: Sequence[str],
    count: int,
) -> tuple[list[AnnotationCandidate], int]:
    """Like `sample_candidates`, for the open or the settled disagreements in every source."""
    excluded, entries = set(excluded_ids), []
    with open_label_store(workspace) as store:
        for case in group_into_cases(store.list_labels(task=task)):
            if settlement := case.settlement:
                item, answer = settlement
            else:
                item, answer = case.item, case.labels[0].answer
            if (settlement if is_settled else case.is_disputed) and item.id not in excluded:
                entries.append((item, answer, case))
        if is_settled:
            entries.sort(key=lambda entry: entry[1].at, reverse=True)
        candidates = [
            AnnotationCandidate(
                item,
                answer.span,
                undo_answer=_get_current_answer(store.list_history(item.id, annotator, True)),
                votes=_list_votes(case),
            )
            for item, answer, case in entries[:count]
        ]
    return candidates, len(entries) - len(candidates)


def create_missed_event(analysis: Analysis, person: str, time: float) -> AnnotationCandidate:
    """A new event with its apex in the frame at `time`. `person=""` is whoever is there."""
    reader = analysis.reader
    track = _select_track(analysis, person, time)
    faces = reader.read_faces(*reader.find_row_range(time - 1, time + 1))
    faces = faces[faces["track"] == track]
    times = reader.times[faces["row"]]
    targets = (time - _ADDED_EVENT_RADIUS_S, time, time + _ADDED_EVENT_RADIUS_S)
    indices = [int(np.abs(times - target).argmin()) for target in targets]
    span = times[indices].tolist()
    [item] = build_items(analysis, "event", [(span[0], to_detections(faces[indices[:1]]))])
    with open_label_store(analysis.workspace, write=True) as store:
        return AnnotationCandidate(_upsert_item(store, item), span, track)


def _select_track(analysis: Analysis, name: str, time: float) -> int:
    """The track of the person `name` in the frame nearest to `time`."""
    reader, identities = analysis.reader, analysis.identities
    if not reader.start - SAME_TIME_S <= time <= reader.end:
        raise MienError(
            f"{format_time(time)} is outside the analysed range,"
            f" {format_time(reader.start)} to {format_time(reader.end)}"
        )
    row = int(np.abs(reader.times - time).argmin())
    faces = reader.read_faces(row, row + 1)
    tracks_by_name = {}
    for track in faces["track"][faces["xywh"][:, 3].argsort()].tolist():  # the largest face wins
        person = identities.get_person(track)
        if not person.hidden and (not name or person is identities.find_person(name)):
            tracks_by_name[person.name] = track
    if not tracks_by_name:
        subject = f"{name} is not" if name else "nobody is"
        raise MienError(f"{subject} on screen at {format_time(time)}")
    if len(tracks_by_name) > 1:
        names = " and ".join(sorted(tracks_by_name))
        raise MienError(f"{names} are on screen at {format_time(time)}; choose one of them")
    return tracks_by_name.popitem()[1]


def _upsert_item(store: LabelStore, item: Item) -> Item:
    stored_id = store.register_item(item).id
    store.update_item_metadata([item._replace(id=stored_id)])
    return store.get_item(stored_id)


def _build_answered_candidate(
    store: LabelStore, item: Item, answer: Answer, votes: Sequence[Answer] = ()
) -> AnnotationCandidate:
    # Undo appends a copy of the answer that it restores, timestamp included, and an amendment in
    # progress keeps its timestamp. Replaying the log by timestamp therefore gives the undo stack.
    stack: list[Answer] = []
    for logged in reversed(store.list_history(item.id, answer.annotator, answer.settles)):
        stack = (
            [older for older in stack if older.at < logged.at] + [logged] if logged.label else []
        )
    undo_answer = stack[-2] if len(stack) > 1 else None
    return AnnotationCandidate(
        item, answer.span, answer=answer, undo_answer=undo_answer, votes=votes
    )


def _get_current_answer(history: Sequence[Answer]) -> Answer | None:
    return history[0] if history and history[0].label else None


def _list_votes(case: Case) -> list[Answer]:
    answers = {(answer.annotator, answer.label): answer for _, answer in case.independent_labels}
    settlement = case.settlement
    return list(answers.values()) + ([settlement.answer] if settlement else [])
