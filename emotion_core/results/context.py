"""The inputs of every table and view: the stored analysis, the edits and the reviews."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from emotion_core.results.events import Event, TrackedReview, read_events
from emotion_core.results.identities import IdentityResolver
from emotion_core.results.reader import AnalysisReader
from emotion_core.results.reviews import Review
from emotion_core.results.segments import Segment


@dataclass(frozen=True)
class ReportContext:
    identities: IdentityResolver
    segments: Sequence[Segment]
    least_strength: float
    reviews: Sequence[Review]  # ordered by start

    @property
    def reader(self) -> AnalysisReader:
        return self.identities.reader

    @cached_property
    def events(self) -> list[Event]:
        """The model's events, and those that reviewers added."""
        reviews = [pair for pair in self._tracked_reviews if pair[1].kind == "event"]
        return read_events(self.identities, self.least_strength, reviews)

    @cached_property
    def model_events(self) -> list[Event]:
        return [event for event in self.events if event.source == "model"]

    @cached_property
    def reviews_by_person(self) -> dict[str, list[Review]]:
        reviews = defaultdict(list)
        for track, review in self._tracked_reviews:
            reviews[self.identities.get_person(track).name].append(review)
        return dict(reviews)

    @cached_property
    def _tracked_reviews(self) -> list[TrackedReview]:
        """The reviews whose face this analysis found, each with its track."""
        tracks = self.reader.find_tracks([(r.item_time, r.x, r.y) for r in self.reviews])
        pairs = zip(tracks, self.reviews, strict=True)
        return [(track, review) for track, review in pairs if track is not None]
