"""Labels in other tools' formats: ELAN's .eaf, and the debate coding sheet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import PurePath
from urllib.parse import quote

from pympi.Elan import Eaf, to_string

from emotion_core.results.labels import Label
from emotion_core.results.segments import Segment
from emotion_core.storage.sheets import escape_formula

_COLUMNS = ("debat", "segmen", "part", "sub", "me", "eks", "au", "label", "onset", "apex", "offset")
_CODED_LABELS = ("happiness", "others", "disgust", "repression", "surprise", "fear", "sadness")
_MIN_DURATION_MS = 40  # ELAN has no annotation of zero duration


def build_coding_sheet(
    events: Sequence[Label], segments_by_video: Mapping[str, Sequence[Segment]]
) -> list[Sequence[object]]:
    """Events are numbered from 1 per speaker and shot. A label without a code counts as others."""
    rows: list[Sequence[object]] = [_COLUMNS]
    event_counts: Counter[tuple[object, ...]] = Counter()
    for item, answer in sorted(events, key=lambda label: (label.item.name, label.answer.start)):
        segments = segments_by_video.get(item.source, ())
        segment_name = next((s.name for s in segments if s.start <= answer.apex < s.end), "")
        debate, segment, speaker, label, action_units = map(
            escape_formula,
            (PurePath(item.name).stem, segment_name, item.person, answer.label, answer.units),
        )
        key = debate, segment, item.shot, speaker
        event_counts[key] += 1
        code = _CODED_LABELS.index(answer.label if answer.label in _CODED_LABELS else "others") + 1
        rows.append((*key, event_counts[key], label, action_units, code, *answer.span))
    return rows


def encode_elan_file(labels: Sequence[Label], start_offset: float) -> bytes:
    """One video's labels, with a tier for each person, task and annotator.

    `start_offset` is the time of the first frame in the media file, in seconds.
    """
    document, video_url = Eaf(author="Mien"), quote(labels[0].item.name)
    # pympi formats the offset of a half-hour time zone as "+05:1800".
    document.adocument["DATE"] = datetime.now().astimezone().isoformat(timespec="seconds")
    document.remove_tier("default")
    time_origin_ms = round(start_offset * 1000) or None
    document.add_linked_file(f"file:///{video_url}", f"./{video_url}", "video/*", time_origin_ms)
    tier_ends_ms: dict[str, int] = defaultdict(int)
    for item, answer in sorted(labels, key=lambda label: label.answer.start):
        start_ms = round(answer.start * 1000)
        end_ms = max(round(answer.end * 1000), start_ms + _MIN_DURATION_MS)
        person = "".join(filter(str.isprintable, item.person))
        author = "settled" if answer.settles else answer.annotator
        tier = base_tier = f"{person} {item.task}s ({author})".strip()
        tier_number = 1
        while tier_ends_ms[tier] > start_ms:  # annotations on one tier must not overlap
            tier_number += 1
            tier = f"{base_tier} {tier_number}"
        if tier not in document.tiers:
            document.add_tier(tier, part=person, ann=answer.annotator)
        values = [answer.label]
        if answer.units:
            values.append(f"AU {answer.units}")
        if item.task == "event":
            values.append(f"apex {answer.apex:.3f}")
        document.add_annotation(tier, start_ms, end_ms, "; ".join(values))
        tier_ends_ms[tier] = end_ms
    return bytes(to_string(document, encoding="UTF-8"))
