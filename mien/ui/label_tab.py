"""The actions of the Label tab's labelling page. `label_results` has those of the other pages."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from annotate import images, queues
from annotate.candidates import CandidatePool, build_event_pool, build_frame_pool, build_photo_pool
from annotate.invitations import claim_name
from annotate.item_metadata import sync_item_metadata
from annotate.photos import add_photo, delete_source
from annotate.png import decode_png, to_png_url
from annotate.sampling import Order, SamplingOptions
from annotate.store import open_label_store
from emotion_core.errors import MienError
from emotion_core.expression.palette import build_palette
from emotion_core.media.frame import Pixels, encode_jpeg, to_jpeg_url
from emotion_core.media.timestamps import parse_time
from emotion_core.results.action_units import suggest_action_units
from emotion_core.results.label_database import PHOTOS
from emotion_core.results.labels import NO_CLASS, Answer, Item, Task, get_image_name
from emotion_core.results.library import Library
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.cache import PathCache, invalidate_caches_under
from emotion_core.storage.schemas import describe_signals
from mien.server.analyses import open_analysis
from mien.server.context import RequestContext
from mien.ui import job_actions, label_results
from mien.ui.panel import Action

_BATCH_SIZE, _RECENT_COUNT, _SUGGESTION_COUNT = 72, 20, 3
_DECODE_BUDGET_S = 0.8
_OperationId = Annotated[str, Field(max_length=200)]
_pool_cache = PathCache[CandidatePool](24)


def list_sources(context: RequestContext) -> dict[str, Any]:
    """The newest analysis of each range of each video, and whether there are photos."""
    analyses: dict[str, dict[str, Any]] = {}
    for key, state in Library(context.workspace).list_analyses().items():
        if state.finished:
            entry = {"id": key, "name": state.video["name"], "settings": state.settings}
            analyses.setdefault(repr(state.identity[:2]), entry)
    with open_label_store(context.workspace) as store:
        return {
            # Prefixes the browser's unsent answers, so that they never reach another workspace.
            "key": hashlib.sha256(bytes(context.workspace.root)).hexdigest()[:12],
            "analyses": list(analyses.values()),
            "hasPhotos": store.count_items(PHOTOS) > 0,
            "annotators": store.list_annotators(),
        }


def begin_round(
    context: RequestContext, source: str | None, task: Task, annotator: str
) -> dict[str, Any]:
    """The initial state of a labelling round. `source=None` is a round of disagreements."""
    workspace, people, is_stale = context.workspace, [], False
    with open_label_store(workspace, write=True) as store:
        claim_name(store, context.guest, annotator)
        labels = store.get_label_set(task)
    if source:
        pool = _get_pool(context, source, task)
        if analysis := pool.analysis:
            sync_item_metadata(analysis)
            images.ensure_start_offset(workspace, pool.source)
            people = [person.name for person in analysis.people if not person.hidden]
            model_digest = analysis.state.models["expression_model"]["digest"]
            is_stale = task == "frame" and model_digest != context.engine.classifier.source.digest
        recent = queues.list_recent_candidates(workspace, pool, annotator, _RECENT_COUNT)
    else:
        recent = queues.list_recent_settlements(workspace, task, annotator, _RECENT_COUNT)
    return {
        "labels": labels,
        "palette": build_palette(labels),
        "people": people,
        "recent": [_serialize_candidate(candidate) for candidate in recent],
        "isStale": is_stale,  # the analysis's scores are not the active model's
    }


def list_candidates(
    context: RequestContext,
    source: str | None,
    task: Task,
    annotator: str,
    excluded_ids: list[str],
    order: Order | Literal["settle", "settled"] = "uncertain",
    person: str = "",
    skip_duplicates: bool = True,
    seed: int = 0,
) -> dict[str, Any]:
    workspace = context.workspace
    if source and order != "settle" and order != "settled":
        options = SamplingOptions(annotator, order, person, skip_duplicates, abs(seed))
        candidates, remaining_count = queues.sample_candidates(
            workspace, _get_pool(context, source, task), options, excluded_ids, _BATCH_SIZE
        )
    else:
        candidates, remaining_count = queues.list_disagreements(
            workspace, task, annotator, order == "settled", excluded_ids, _BATCH_SIZE
        )
    return {"candidates": list(map(_serialize_candidate, candidates)), "remaining": remaining_count}


def get_stills(context: RequestContext, ids: list[str], rescore: bool = False) -> dict[str, Any]:
    """By id, the images of `ids[0]` and of as many others as the decode budget allows.

    With `rescore`, each entry also has the active model's scores.
    """
    items = _load_items(context, ids)
    try:
        stills = images.read_stills(context.workspace, items, _DECODE_BUDGET_S)
    except MienError:  # imported labels can be settled without their footage
        with open_label_store(context.workspace) as store:
            if not (png := store.get_image(get_image_name(items[0]))):
                raise
        entries: dict[str, dict[str, Any]] = {items[0].id: {"face": to_png_url(png)}}
        crops = [png]
    else:
        entries = {
            item_id: {
                "face": _encode_jpeg_url(still.face),
                "scene": _encode_jpeg_url(still.scene),
                "size": still.size_wh,
                "crop": to_png_url(still.crop),
            }
            for item_id, still in stills.items()
        }
        crops = [still.crop for still in stills.values()]
    if rescore:
        classifier = context.engine.classifier
        scores = classifier.predict_scores(np.array([decode_png(png, "crops/") for png in crops]))
        for entry, row in zip(entries.values(), scores.tolist(), strict=True):
            entry["scores"] = _select_top_scores(zip(classifier.labels, row, strict=True))
    return entries


def get_event_frames(
    context: RequestContext, spans: dict[str, tuple[float, float]]
) -> dict[str, Any]:
    """Like `get_stills`, for events. `spans` maps each id to its onset and offset."""
    deadline, sequences = time.monotonic() + _DECODE_BUDGET_S, {}
    for item in _load_items(context, list(spans)):
        frames = images.read_event_frames(context.workspace, item, *spans[item.id])
        sequences[item.id] = _serialize_frames(frames)
        if time.monotonic() > deadline:
            break
    return sequences


def get_run_frames(context: RequestContext, source: str, id: str) -> dict[str, Any]:
    [item] = _load_items(context, [id])
    return _serialize_frames(images.read_run_frames(open_analysis(context, source), item))


def add_event(context: RequestContext, source: str, person: str, at: str) -> dict[str, Any]:
    analysis = open_analysis(context, source)
    return _serialize_candidate(queues.create_missed_event(analysis, person, parse_time(at)))


def get_unit_suggestion(
    context: RequestContext, source: str, id: str, span: tuple[float, float, float]
) -> dict[str, Any] | None:
    """The action units that rise during `span`, or None if the analysis has none for this face."""
    reader, [item] = open_analysis(context, source).reader, _load_items(context, [id])
    signals = describe_signals(reader.exported_fields)
    if not signals or (track := reader.find_track(item.time, *item.centre)) is None:
        return None
    units = suggest_action_units(reader, track, *span)
    names = [f"AU{number:0>2}" for number in units.split("+")]
    return {"units": units, "signals": [signal for signal in signals if signal["name"] in names]}


def save_answers(
    context: RequestContext, answers: list[tuple[_OperationId, Answer]]
) -> list[tuple[str, str]]:
    """Store `answers` durably. Returns the operation id and the reason of each refused one."""
    refusals = []
    with open_label_store(context.workspace, write=True) as store:
        if store.get_log_size() >= (max_answers := context.limits.answer_count):
            raise MienError(f"this workspace has the limit of {max_answers:,} answers; export them")
        for operation_id, answer in answers:
            try:
                claim_name(store, context.guest, answer.annotator)
                store.add_answer(answer, operation_id)
            except MienError as error:
                if (backups := context.server.backups) and backups.is_restore_pending(
                    context.workspace
                ):
                    # The item may be in the backup, so the browser must send the answer again.
                    raise MienError("the backup has not been restored yet") from error
                refusals.append((operation_id, str(error)))
    return refusals


def get_label_counts(
    context: RequestContext, source: str, task: Task, annotator: str
) -> dict[str, Any]:
    """The annotator's counts in `source`. Also computes the flow maps of recently moved events."""
    digest = source if source == PHOTOS else open_analysis(context, source).state.video["digest"]
    with open_label_store(context.workspace) as store:
        counts = store.count_answers(digest, task, annotator)
        recent_count = _BATCH_SIZE if task == "event" else 0
        recent = store.list_recent_labels(digest, task, annotator, recent_count)
    if events := [label for label in recent if label.answer.label not in NO_CLASS]:
        images.generate_missing_images(context.workspace, events)
    class_counts: Counter[str] = Counter()
    person_counts: Counter[str] = Counter()
    for person, label, count in counts:
        class_counts[label] += count
        person_counts[person] += count
    person_counts.pop("", None)
    return {"classes": list(class_counts.items()), "people": list(person_counts.items())}


def set_labels(context: RequestContext, task: Task, labels: list[str]) -> None:
    with open_label_store(context.workspace, write=True) as store:
        store.set_labels(task, labels)


def upload_photo(context: RequestContext, path: str, name: str) -> int:
    with context.consume_upload(path) as upload:
        name = name[:200].encode(errors="replace").decode()
        return add_photo(context.workspace, upload, name, context.engine)


def delete_labels(context: RequestContext, source: str) -> None:
    delete_source(context.workspace, source)
    invalidate_caches_under(context.workspace.root)
    context.server.mark_changed(context.workspace, urgent=True)


def _get_pool(context: RequestContext, source: str, task: Task) -> CandidatePool:
    workspace = context.workspace
    if source == PHOTOS:
        with open_label_store(workspace) as store:
            item_count = store.count_items(PHOTOS)
        classifier = context.engine.classifier
        return _pool_cache.get(
            workspace.root,
            (classifier, item_count),
            lambda: build_photo_pool(workspace, classifier),
        )
    analysis = open_analysis(context, source)
    if task == "frame":
        return _pool_cache.get(
            analysis.directory, analysis, lambda: build_frame_pool(analysis), task
        )
    version = analysis, analysis.identities, get_active_model(workspace, "micro")
    return _pool_cache.get(analysis.directory, version, lambda: build_event_pool(analysis), task)


def _load_items(context: RequestContext, ids: list[str]) -> list[Item]:
    with open_label_store(context.workspace) as store:
        return [store.get_item(item_id) for item_id in ids[:_BATCH_SIZE]]


def _select_top_scores(scores: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(scores, key=lambda pair: -pair[1])[:_SUGGESTION_COUNT]


def _serialize_candidate(candidate: queues.AnnotationCandidate) -> dict[str, Any]:
    item = candidate.item
    return {
        "id": item.id,
        "name": item.name,
        "person": item.person,
        "time": item.time,
        "isPhoto": bool(item.is_photo),
        "box": [item.x, item.y, item.width, item.height],
        "span": candidate.span,
        "track": candidate.track,
        "scores": _select_top_scores(candidate.scores.items()),
        "answer": candidate.answer and candidate.answer._asdict(),
        "before": candidate.undo_answer and candidate.undo_answer._asdict(),
        "votes": [answer._asdict() for answer in candidate.votes],
    }


def _serialize_frames(frames: images.FaceSequence) -> dict[str, Any]:
    return {
        "times": [frame_time for frame_time, _ in frames],
        "frames": [_encode_jpeg_url(face) for _, face in frames],
    }


def _encode_jpeg_url(image: Pixels) -> str | None:
    return to_jpeg_url(encode_jpeg(image))


ACTIONS: list[Action] = [
    list_sources,
    begin_round,
    list_candidates,
    get_stills,
    get_event_frames,
    get_run_frames,
    add_event,
    get_unit_suggestion,
    save_answers,
    get_label_counts,
    set_labels,
    upload_photo,
    delete_labels,
]
ACTIONS += label_results.ACTIONS + job_actions.ACTIONS
