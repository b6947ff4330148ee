"""Who is in a video: the automatic groups of tracks, with the user's edits applied."""

import math
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from emotion_core.errors import MienError
from emotion_core.faces.detections import Indices
from emotion_core.faces.grouping import OTHERS
from emotion_core.results.edits import Edits, Identity
from emotion_core.results.reader import AnalysisReader
from emotion_core.results.segments import validate_name

OTHERS_NAME = "Others"
_OTHERS_KEY = "others"
_PIN_INTERVAL_S = 5.0
_DEFAULT_NAME = re.compile(r"Person \d+")


@dataclass(frozen=True)
class Person:
    name: str
    hidden: bool
    tracks: Indices  # their appearances
    key: str | int  # in the edits, or the number of an automatic group that has no edits
    reader: AnalysisReader = field(repr=False, compare=False)

    @property
    def is_others(self) -> bool:
        return self.key == _OTHERS_KEY

    @property
    def thumbnail(self) -> bytes | None:
        """A JPEG portrait, or None if the face was always too small for one."""
        return self.reader.read_thumbnail(self.tracks)


def combine_edits(reader: AnalysisReader, primary: Edits, fallback: Edits) -> Edits:
    """`primary`, plus whatever `fallback` says on matters that `primary` never touched."""
    combined = deepcopy(primary)
    if not primary.segments and primary.sheet_segment_names is None:
        combined.segments = list(fallback.segments)
        combined.sheet_segment_names = fallback.sheet_segment_names
    known_points = {pin[:3] for pin in primary.pins}
    if _OTHERS_KEY in fallback.people:
        combined.people.setdefault(_OTHERS_KEY, deepcopy(fallback.people[_OTHERS_KEY]))
    if fallback.people.keys() <= primary.people.keys() and all(
        pin[:3] in known_points for pin in fallback.pins
    ):
        return combined
    tracks = reader.find_tracks([pin[:3] for pin in (*primary.pins, *fallback.pins)])
    primary_keys = {track: pin[3] for pin, track in zip(primary.pins, tracks, strict=False)}
    keys_by_name = {person.name.casefold(): key for key, person in primary.people.items()}
    for (*point, key), track in zip(fallback.pins, tracks[len(primary.pins) :], strict=True):
        person = fallback.people.get(key, Identity(OTHERS_NAME))
        if track is not None and track in primary_keys:
            # Hiding or splitting saves a default name, which must not displace a typed one.
            current = combined.people.get(primary_keys[track])
            is_known = key in primary.people or key in primary.merged_keys
            is_new = not is_known and person.name.casefold() not in keys_by_name
            is_typed = key != _OTHERS_KEY and not _DEFAULT_NAME.fullmatch(person.name)
            if current and is_new and is_typed and _DEFAULT_NAME.fullmatch(current.name):
                current.name = person.name
                keys_by_name[person.name.casefold()] = primary_keys[track]
        elif tuple(point) not in known_points:
            if key not in combined.people and key != _OTHERS_KEY:
                key = keys_by_name.setdefault(person.name.casefold(), key)
                combined.people.setdefault(key, deepcopy(person))
            combined.pins.append((point[0], point[1], point[2], key))
    combined.pin_spans = list(dict.fromkeys(primary.pin_spans + fallback.pin_spans))
    return combined


class IdentityResolver:
    """The editing methods change only `edits`; create a new resolver to see their effect."""

    def __init__(self, reader: AnalysisReader, edits: Edits) -> None:
        self.reader, self.edits = reader, edits
        self._pin_tracks = reader.find_tracks([pin[:3] for pin in edits.pins])
        tracks_by_key: dict[str | int, list[int]] = defaultdict(list)
        for track, key in enumerate(self._resolve_keys()):  # in order of first appearance
            if reader.is_face[track]:
                tracks_by_key[key].append(track)
        self._used_names = {identity.name.casefold() for identity in edits.people.values()}
        self.people: list[Person] = []
        self.person_of_track = np.zeros(len(reader.tracks), np.int32)
        for key in sorted(tracks_by_key, key=lambda key: key == _OTHERS_KEY):
            if isinstance(key, int):
                identity = Identity(self._allocate_name(first_number=key + 1))
            else:
                identity = edits.people.get(key, Identity(OTHERS_NAME))
            tracks = np.array(tracks_by_key[key])
            self.person_of_track[tracks] = len(self.people)
            self.people.append(Person(identity.name, identity.hidden, tracks, key, reader))

    def get_person(self, track: int) -> Person:
        return self.people[self.person_of_track[track]]

    def find_person(self, name: str) -> Person:
        for person in self.people:
            if person.name.casefold() == name.strip().casefold():
                return person
        raise MienError(f"nobody in this analysis is called '{name}'")

    def rename_person(self, name: str, new_name: str) -> None:
        person, new_name = self.find_person(name), validate_name(new_name, reserved=OTHERS_NAME)
        if person.is_others:
            raise MienError("Others cannot be renamed; split a person off from them instead")
        if any(p is not person and p.name.casefold() == new_name.casefold() for p in self.people):
            raise MienError(f"'{new_name}' is taken; merge the two if they are the same person")
        key = self._pin_person(person)
        for other_key, identity in list(self.edits.people.items()):
            # The same name in a part of the video outside this analysis is the same person.
            if other_key != key and identity.name.casefold() == new_name.casefold():
                self._merge_keys(other_key, key)
        self.edits.people[key].name = new_name

    def set_hidden(self, name: str, hidden: bool) -> None:
        self.edits.people[self._pin_person(self.find_person(name))].hidden = hidden

    def merge_people(self, name: str, into: str) -> None:
        person = self.find_person(name)
        if person.is_others:
            raise MienError("Others are many people; move single appearances out of them instead")
        key, target_key = self._pin_person(person), self._pin_by_name(into)
        if key != target_key:
            self._merge_keys(key, target_key)

    def move_tracks(self, tracks: Iterable[int], to: str | None) -> None:
        """Give these appearances to the person named `to`, or with None to a new person."""
        moved = sorted(set(map(int, tracks)))
        if not moved or not set(moved) <= set(np.flatnonzero(self.reader.is_face).tolist()):
            raise MienError(f"tracks must be one or more appearances of this analysis, got {moved}")
        for index in sorted(set(self.person_of_track[moved].tolist())):
            self._pin_person(self.people[index])  # otherwise the rest of the group would follow
        key = self._add_identity(self._allocate_name()) if to is None else self._pin_by_name(to)
        self._pin_tracks_to(np.array(moved), key)

    def _resolve_keys(self) -> list[str | int]:
        """A pinned track goes to its pins' person, and any other follows most of its group."""
        tracks = self.reader.tracks
        votes: dict[int, Counter[str]] = defaultdict(Counter)
        for pin, track in zip(self.edits.pins, self._pin_tracks, strict=True):
            if track is not None:
                votes[track][pin[3]] += 1
        pinned = self._interpolate_pins()
        pinned |= {track: counter.most_common(1)[0][0] for track, counter in votes.items()}
        seconds: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for track, key in pinned.items():
            seconds[int(tracks["group"][track])][key] += float(tracks["seconds"][track])
        group_keys = {group: max(keys, key=keys.__getitem__) for group, keys in seconds.items()}
        group_keys[OTHERS] = _OTHERS_KEY
        groups = enumerate(tracks["group"].tolist())
        return [pinned.get(track, group_keys.get(group, group)) for track, group in groups]

    def _interpolate_pins(self) -> dict[int, str]:
        """Keys for the tracks of an analysis so short that it lies between two of their pins."""
        reader, keys = self.reader, {}
        if reader.end - reader.start > _PIN_INTERVAL_S:
            return {}
        keys_by_point = {pin[:3]: pin[3] for pin in self.edits.pins}
        present_keys = {
            keys_by_point.get(span[:3])
            for span in self.edits.pin_spans
            if span[0] <= reader.start and reader.times[-1] <= span[3]
        }
        for face in reader.read_faces(0, 1):
            x, y, width, height = face["xywh"].tolist()
            nearby = [
                (math.dist((pin_x, pin_y), (x + width / 2, y + height / 2)), key)
                for time, pin_x, pin_y, key in self.edits.pins
                if key in present_keys and abs(time - reader.start) <= _PIN_INTERVAL_S
            ]
            if nearby and min(nearby)[0] < height / 2:
                keys[int(face["track"])] = min(nearby)[1]
        return keys

    def _allocate_name(self, first_number: int = 1) -> str:
        number = next(n for n in count(first_number) if f"person {n}" not in self._used_names)
        self._used_names.add(f"person {number}")
        return f"Person {number}"

    def _add_identity(self, name: str) -> str:
        key = uuid.uuid4().hex[:12]
        self.edits.people[key] = Identity(name)
        return key

    def _pin_by_name(self, name: str) -> str:
        if name.casefold() == OTHERS_NAME.casefold():
            return _OTHERS_KEY
        return self._pin_person(self.find_person(name))

    def _pin_person(self, person: Person) -> str:
        """Pin all of a person's current tracks, and return their key in the edits."""
        if person.is_others:
            self.edits.people.setdefault(_OTHERS_KEY, Identity(OTHERS_NAME))
            return _OTHERS_KEY
        keys = (key for key, identity in self.edits.people.items() if identity.name == person.name)
        key = next(keys, None) or self._add_identity(person.name)
        self._pin_tracks_to(person.tracks, key)
        return key

    def _merge_keys(self, key: str, into: str) -> None:
        self.edits.pins = [(t, x, y, into if k == key else k) for t, x, y, k in self.edits.pins]
        del self.edits.people[key]
        self.edits.merged_keys.append(key)

    def _pin_tracks_to(self, tracks: Indices, key: str) -> None:
        replaced = set(tracks.tolist())
        pairs = zip(self.edits.pins, self._pin_tracks, strict=True)
        pins = [(pin, track) for pin, track in pairs if track not in replaced]
        spans: dict[int, tuple[float, float, float, float]] = {}
        for track, point in self.reader.sample_points(tracks, _PIN_INTERVAL_S):
            pins.append(((*point, key), track))
            spans[track] = (*spans.get(track, point)[:3], point[0])
        self.edits.pin_spans = list(dict.fromkeys([*self.edits.pin_spans, *spans.values()]))
        self.edits.pins, self._pin_tracks = [pin for pin, _ in pins], [track for _, track in pins]
