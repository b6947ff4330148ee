"""Reading and writing the person of a labelled item through a video's `Edits`.

A pin is a point on a face with a person's key. An analysis resolves pins exactly, through its
tracks. After an import or a restore there may be none, and pins are matched by position.
"""

import math
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from emotion_core.results.analysis import Analysis
from emotion_core.results.edits import Edits, Identity, Pin
from emotion_core.results.identities import OTHERS_NAME
from emotion_core.results.labels import SAME_TIME_S, Item

# An edit pins the middle of each track's part of every interval of this length, and (after
# release 0.1.0) the track's first and last frame.
_PIN_INTERVAL_S = 5.0
_PIN_TOLERANCE_S = 0.1
_SAME_FACE_DISTANCE_PX = 40
_OTHERS_KEY = "others"
_AUTOMATIC_NAME_PATTERN = re.compile(rf"|person \d+|{OTHERS_NAME}", re.IGNORECASE)


def is_user_name(name: str) -> bool:
    """False for "", "Others" and automatic names such as "Person 1"."""
    return not _AUTOMATIC_NAME_PATTERN.fullmatch(name)


class PinMatcher:
    """Finds the pins on an item's track without an analysis."""

    def __init__(self, pins: Sequence[Pin], items: Sequence[Item]) -> None:
        self._pins_by_interval: dict[float, list[Pin]] = defaultdict(list)
        for pin in sorted(pins):
            self._pins_by_interval[pin[0] // _PIN_INTERVAL_S].append(pin)
        cuts = sorted({item.shot_start for item in items})
        self._next_cuts = dict(zip(cuts, [*cuts[1:], math.inf], strict=False))

    def find_pins(self, item: Item) -> list[Pin]:
        """One person's pins in the item's interval and shot, the nearest in time first."""
        interval = item.time // _PIN_INTERVAL_S
        start = max(interval * _PIN_INTERVAL_S, item.shot_start)
        end = min((interval + 1) * _PIN_INTERVAL_S, self._next_cuts[item.shot_start])
        pins_by_key = defaultdict(list)
        for pin in self._pins_by_interval.get(interval, ()):
            time, x, y, key = pin
            is_near = math.dist((x, y), item.centre) < 0.75 * item.height
            if is_near and start - SAME_TIME_S <= time < end - SAME_TIME_S:
                pins_by_key[key].append(pin)
        matches = []
        for pins in pins_by_key.values():
            first, last = _estimate_track_range([pin[0] for pin in pins], start, end)
            if first - SAME_TIME_S <= item.time <= last + SAME_TIME_S:
                matches.append(sorted(pins, key=lambda pin: abs(pin[0] - item.time)))
        return min(matches, key=lambda pins: abs(pins[0][0] - item.time), default=[])


def _estimate_track_range(times: Sequence[float], start: float, end: float) -> tuple[float, float]:
    """The part of the range from `start` to `end` that a track with pins at `times` can cover."""
    if len(times) == 1:
        radius = min(times[0] - start, end - times[0]) + _PIN_TOLERANCE_S
        return times[0] - radius, times[0] + radius
    # Of two pins, one is the middle, so the track continues on its other side.
    reaches_start = abs(2 * times[0] - times[1] - start) < 2 * _PIN_TOLERANCE_S
    reaches_end = abs(2 * times[-1] - times[-2] - end) < 2 * _PIN_TOLERANCE_S
    return start if reaches_start else times[0], end if reaches_end else times[-1]


def infer_people(items: Sequence[Item], edits: Edits) -> list[Item]:
    """Return `items`, all of one video, with `person` as the pins in `edits` give it."""
    if not edits.pins:
        return list(items)
    matcher = PinMatcher(edits.pins, items)
    names = {key: identity.name for key, identity in edits.people.items()}
    pins = [next(iter(matcher.find_pins(item)), None) for item in items]
    pinned_names = [names.get(pin[3], OTHERS_NAME) if pin else None for pin in pins]
    votes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for item, name in zip(items, pinned_names, strict=True):
        votes[item.person][name] += 1

    def choose_name(item: Item, pin: Pin | None, pinned_name: str | None) -> str:
        counts = votes[item.person]
        # An edit pins all of a person's tracks, so a few matches are other people's pins.
        is_pinned_person = 2 * counts[None] < counts.total()
        if pin and (is_pinned_person or abs(pin[0] - item.time) < SAME_TIME_S):
            return pinned_name or item.person
        if is_pinned_person and item.person not in (*names.values(), OTHERS_NAME):
            return counts.most_common(1)[0][0] or item.person  # renamed or merged
        return item.person

    return [
        item._replace(person=choose_name(item, pin, name))
        for item, pin, name in zip(items, pins, pinned_names, strict=True)
    ]


def assign_people_in_analysis(
    analysis: Analysis, items: Sequence[Item], new_names: Mapping[str, str]
) -> dict[str, str]:
    """Apply `new_names` (by item id) to `analysis`. Returns those of the items that it lacks."""
    remaining = dict(new_names)
    tracks = analysis.reader.find_tracks([(item.time, *item.centre) for item in items])
    track_by_id = {item.id: track for item, track in zip(items, tracks, strict=True)}
    for (old_name, new_name), group in _group_by_change(items, new_names).items():
        detected_tracks = {
            item.id: track for item in group if (track := track_by_id[item.id]) is not None
        }
        if not detected_tracks:
            continue
        moved_tracks = sorted(set(detected_tracks.values()))
        known_names = {person.name.casefold() for person in analysis.people}
        if new_name.casefold() in {*known_names, OTHERS_NAME.casefold()}:
            analysis.split(moved_tracks, new_name)
        else:
            if not _is_rename(items, old_name, group):
                analysis.split(moved_tracks)
            analysis.rename(analysis.identities.get_person(moved_tracks[0]).name, new_name)
        remaining = {key: name for key, name in remaining.items() if key not in detected_tracks}
    return remaining


def assign_people_by_pins(
    edits: Edits, items: Sequence[Item], new_names: Mapping[str, str]
) -> None:
    """Apply `new_names` (by item id) to `edits`, with a pin at each item's time and position."""
    matcher = PinMatcher(edits.pins, items)
    pinned_names, outdated_pins = dict(new_names), set()
    for (old_name, new_name), group in _group_by_change(items, new_names).items():
        old_key = _find_key(edits, old_name)
        if old_key and not _find_key(edits, new_name) and _is_rename(items, old_name, group):
            edits.people[old_key].name = new_name
        else:
            outdated_pins |= {
                p for item in group for p in matcher.find_pins(item) if p[3] == old_key
            }
    # Unpinned appearances would follow the moved ones, so they are pinned to their present person.
    moved_by_shot = defaultdict(list)
    for item in items:
        if item.id in new_names:
            moved_by_shot[item.shot_start].append(item)
    for item in items:
        if item.person and item.id not in new_names and not matcher.find_pins(item):
            moved_items = moved_by_shot[item.shot_start]
            if not any(moved.contains_point(*item.centre) for moved in moved_items):
                pinned_names[item.id] = item.person
    new_pins = [
        (item.time, *item.centre, _ensure_key(edits, pinned_names[item.id]))
        for item in items
        if item.id in pinned_names
    ]
    valid_pins = [pin for pin in edits.pins if pin not in outdated_pins]
    edits.pins = list(dict.fromkeys(valid_pins + new_pins))


def merge_people(edits: Edits, imported: Edits) -> None:
    """Add the people of `imported` to `edits`, except those whose faces `edits` already pins."""
    own_pins = defaultdict(list)
    for time, x, y, _ in edits.pins:
        own_pins[time // _PIN_INTERVAL_S].append((x, y))
    for key, person in imported.people.items():
        pins = [pin for pin in imported.pins if pin[3] == key]
        is_pinned = any(
            math.dist((x, y), point) < _SAME_FACE_DISTANCE_PX
            for time, x, y, _ in pins
            for point in own_pins[time // _PIN_INTERVAL_S]
        )
        same_name_key = _find_key(edits, person.name)
        is_ambiguous = same_name_key in edits.people and not is_user_name(person.name)
        if not (key in edits.people or is_pinned or is_ambiguous):
            edits.people.setdefault(same_name_key or key, person)
            edits.pins += [(time, x, y, same_name_key or key) for time, x, y, _ in pins]


def _group_by_change(
    items: Sequence[Item], new_names: Mapping[str, str]
) -> dict[tuple[str, str], list[Item]]:
    groups = defaultdict(list)
    for item in items:
        if item.id in new_names:
            groups[item.person, new_names[item.id]].append(item)
    return groups


def _is_rename(items: Sequence[Item], old_name: str, changed_items: Sequence[Item]) -> bool:
    """Whether every item of the person `old_name` gets the same new name."""
    item_count = sum(item.person == old_name for item in items)
    return old_name != OTHERS_NAME and item_count == len(changed_items)


def _find_key(edits: Edits, name: str) -> str | None:
    if name.casefold() == OTHERS_NAME.casefold():
        return _OTHERS_KEY
    people = edits.people.items()
    return next((key for key, person in people if person.name.casefold() == name.casefold()), None)


def _ensure_key(edits: Edits, name: str) -> str:
    if not (key := _find_key(edits, name)):
        key = uuid.uuid4().hex[:12]
        edits.people[key] = Identity(name)
    return key
