"""HTNet's output for a batch of flow maps."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emotion_core.micro.labels import CATEGORIES, CATEGORY_INDEX, EMOTIONS, SAME_CATEGORY


@dataclass(frozen=True)
class MicroScores:
    """One row per map."""

    category_scores: NDArray[np.float32]  # (n, CATEGORIES), summing to 1
    emotion_logits: NDArray[np.float32]  # (n, EMOTIONS), not conditioned on the category

    @property
    def emotion_scores(self) -> NDArray[np.float32]:
        """(n, EMOTIONS): each category's score, distributed over its emotions."""
        sibling_logits = np.where(SAME_CATEGORY, self.emotion_logits[:, None], -np.inf)
        conditional = np.exp(self.emotion_logits - np.logaddexp.reduce(sibling_logits, axis=2))
        return conditional * self.category_scores[:, CATEGORY_INDEX]

    @property
    def category_index(self) -> NDArray[np.int64]:
        return self.category_scores.argmax(1)

    @property
    def emotion_index(self) -> NDArray[np.int64]:
        """The top emotion within the top category, so that the two are consistent."""
        is_allowed = self.category_index[:, None] == CATEGORY_INDEX
        return np.where(is_allowed, self.emotion_logits, -np.inf).argmax(1)

    @property
    def category(self) -> list[str]:
        return [CATEGORIES[index] for index in self.category_index]

    @property
    def emotion(self) -> list[str]:
        return [EMOTIONS[index] for index in self.emotion_index]

    @property
    def score(self) -> NDArray[np.float32]:
        """The top category's score."""
        return self.category_scores.max(1)
