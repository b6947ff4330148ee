"""Grouping the annotators' answers for the same frame, run or event, and choosing a final one."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from emotion_core.results.labels import SAME_TIME_S, Item, Label

_MIN_OVERLAP_RATIO = 0.5


@dataclass(slots=True)
class Case:
    """One frame, run or event with its current answers."""

    item: Item
    start: float
    end: float
    labels: list[Label]

    @property
    def independent_labels(self) -> list[Label]:
        """The labels that are not settlements."""
        return [label for label in self.labels if not label.answer.settles]

    @property
    def settlement(self) -> Label | None:
        """The latest one."""
        settlements = (label for label in self.labels if label.answer.settles)
        return max(settlements, key=lambda label: label.answer.at, default=None)

    @property
    def votes(self) -> dict[str, str]:
        """Each annotator's label: the most common one, if they labelled a run frame by frame."""
        labels_by_annotator: dict[str, list[str]] = defaultdict(list)
        for _, answer in self.independent_labels:
            labels_by_annotator[answer.annotator].append(answer.label)
        return {name: max(labels, key=labels.count) for name, labels in labels_by_annotator.items()}

    @property
    def is_disputed(self) -> bool:
        return len({answer.label for _, answer in self.labels}) > 1 and not self.settlement

    @property
    def final(self) -> Label | None:
        """The latest settlement, else the label of more than half of the annotators."""
        if len(self.labels) == 1:
            return self.labels[0]
        if settlement := self.settlement:
            return settlement
        votes = self.votes
        winner, count = Counter(votes.values()).most_common(1)[0]
        agreeing = (label for label in self.labels if label.answer.label == winner)
        return next(agreeing) if 2 * count > len(votes) else None


@dataclass(slots=True)
class _Container:
    """A case, and the shorter cases of other annotators that its span covers."""

    case: Case
    covered: list[Label] = field(default_factory=list)

    def compute_overlap(self, other: Case) -> float:
        return min(self.case.end, other.end) - max(self.case.start, other.start)

    def is_mostly_filled_by(self, other: Case) -> bool:
        return self.compute_overlap(other) >= _MIN_OVERLAP_RATIO * (self.case.end - self.case.start)

    def accepts_case(self, other: Case) -> bool:
        min_overlap = _MIN_OVERLAP_RATIO * (other.end - other.start) - SAME_TIME_S
        is_same_face = self.case.item.contains_point(*other.item.centre)
        if self.compute_overlap(other) < min_overlap or not is_same_face:
            return False
        # Events match one to one. A run covers any number of another annotator's frames.
        if self.case.item.task == "event":
            matched = self.case.labels + self.covered
        else:
            matched = [label for label in self.case.labels if label.answer.end > label.answer.start]
        return _collect_annotators(matched).isdisjoint(_collect_annotators(other.labels))

    def resolve_cases(self) -> list[Case]:
        """A run absorbs one other annotator's frames, but not what several others coded there."""
        labels = self.case.labels + self.covered
        if self.covered and self.case.item.task == "frame" and len(_collect_annotators(labels)) > 2:
            inner_cases = group_into_cases(self.covered)
            if len(inner_cases) > 1 or not self.is_mostly_filled_by(inner_cases[0]):
                return [self.case, *inner_cases]
        self.case.labels = labels
        return [self.case]


def group_into_cases(labels: Iterable[Label]) -> list[Case]:
    """Cases ordered by source and time. Overlapping spans on one face form one case."""
    cases_by_item: dict[str, Case] = {}
    for label in labels:
        item, answer = label
        case = cases_by_item.setdefault(item.id, Case(item, answer.start, answer.end, []))
        case.start, case.end = min(case.start, answer.start), max(case.end, answer.end)
        case.labels.append(label)

    containers = []
    containers_by_second: dict[tuple[str, str, int], list[_Container]] = defaultdict(list)
    for case in sorted(cases_by_item.values(), key=_rank_longest_first):
        seconds = range(int(case.start), int(case.end) + 1)
        keys = [(case.item.source, case.item.task, second) for second in seconds]
        nearby = (container for key in keys for container in containers_by_second.get(key, ()))
        if matches := [container for container in nearby if container.accepts_case(case)]:
            max(matches, key=lambda match: match.compute_overlap(case)).covered += case.labels
            continue
        containers.append(_Container(case))
        if case.end > case.start:
            for key in keys:
                containers_by_second[key].append(containers[-1])
    cases = (case for container in containers for case in container.resolve_cases())
    return sorted(cases, key=lambda case: (case.item.source, case.start, case.item.id))


def _rank_longest_first(case: Case) -> tuple[float, float, str]:
    return case.start - case.end, case.start, case.item.id


def _collect_annotators(labels: Iterable[Label]) -> set[str]:
    return {answer.annotator for _, answer in labels if not answer.settles}
