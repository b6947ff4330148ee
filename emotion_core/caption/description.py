"""Formatting of captions and facial expressions as English sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

from emotion_core.expression.config import ADJECTIVES

_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_MIN_FOREGROUND_HEIGHT = 0.4  # relative to the tallest face
_VOWEL_SOUND = re.compile(r"(?!uni|use|eu|one\b)[aeiou]|hour")
_SENTENCE_END = re.compile(r"(?<![A-Z])(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bSt)[.!?][\"”]?(?=\s|$)")


class DescribedFace(Protocol):
    @property
    def box(self) -> Sequence[float]:
        """x, y, width and height."""

    @property
    def expression(self) -> str: ...

    @property
    def unclear(self) -> bool: ...


def format_sentence(words: Sequence[str]) -> str:
    """Join lower-case words into a sentence, correcting "a" and "an"."""
    corrected = [
        ("an" if _VOWEL_SOUND.match(following) else "a") if word in ("a", "an") else word
        for word, following in zip(words, [*words[1:], ""], strict=True)
    ]
    return _punctuate_sentence(" ".join(corrected).replace(" 's", "'s"))


def extract_first_sentence(text: str) -> str:
    """Truncated `text` is cut at its last complete clause."""
    text = re.sub(r"\.\.+", ".", " ".join(text.split()))
    if end := _SENTENCE_END.search(text):
        return text[0].upper() + text[1 : end.end()]
    if text.endswith("."):  # after an abbreviation
        return _punctuate_sentence(text[:-1])
    return _punctuate_sentence(text.rpartition(",")[0] or text)


def describe(scene: str, faces: Sequence[DescribedFace]) -> str:
    """Append the expressions of `faces` to `scene`, skipping background and unclear faces."""
    max_height = max((face.box[3] for face in faces), default=0)
    subjects = [face for face in faces if face.box[3] >= _MIN_FOREGROUND_HEIGHT * max_height]
    if all(face.unclear for face in subjects):
        return scene
    qualifier = " in the foreground" if len(subjects) < len(faces) else ""
    return f"{scene} {_punctuate_sentence(_describe_faces(subjects, qualifier))}"


def _describe_faces(faces: Sequence[DescribedFace], qualifier: str) -> str:
    count = len(faces)
    adjective_counts = Counter(
        _get_adjective(face) for face in faces if not face.unclear
    ).most_common()
    top_adjective, top_count = adjective_counts[0]
    if count == 1:
        return f"the person{qualifier} looks {top_adjective}"
    if top_count == count:
        quantifier = "both" if count == 2 else f"all {_spell_number(count)}"
        return f"{quantifier} people{qualifier} look {top_adjective}"
    if positioned := _assign_positions(faces):
        (position, face), *rest = [
            (position, face) for position, face in positioned if not face.unclear
        ]
        first = f"the person {position} looks {_get_adjective(face)}"
        if rest and count == 2:
            return f"{first}; the other looks {_get_adjective(rest[0][1])}"
        return _join_phrases(
            [
                first,
                *(f"the one {position} looks {_get_adjective(face)}" for position, face in rest),
            ]
        )
    groups = [
        f"{_spell_number(n)} {'looks' if n == 1 else 'look'} {adjective}"
        for adjective, n in adjective_counts
    ]
    return f"of the {_spell_number(count)} people{qualifier}, {_join_phrases(groups)}"


def _assign_positions(faces: Sequence[DescribedFace]) -> list[tuple[str, DescribedFace]]:
    """Name the positions of two or three faces if they form a row or a column."""
    if len(faces) > 3:
        return []
    axis_names = (("on the left", "on the right"), ("at the top", "at the bottom"))
    for axis, (first, last) in enumerate(axis_names):
        ordered = sorted(faces, key=lambda face: 2 * face.box[axis] + face.box[axis + 2])
        if all(
            b.box[axis] + b.box[axis + 2] / 2 > a.box[axis] + a.box[axis + 2]
            for a, b in pairwise(ordered)
        ):
            positions = [first, "in the middle", last] if len(faces) == 3 else [first, last]
            return list(zip(positions, ordered, strict=True))
    return []


def _get_adjective(face: DescribedFace) -> str:
    return ADJECTIVES.get(face.expression, f"“{face.expression}”")  # a custom class


def _spell_number(count: int) -> str:
    return _NUMBER_WORDS[count - 1] if count <= len(_NUMBER_WORDS) else str(count)


def _join_phrases(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _punctuate_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
