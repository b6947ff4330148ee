"""HTNet configuration, stored as config.json beside the weights."""

from dataclasses import dataclass

from emotion_core.micro.crop import CROPS

MODEL_KIND = "micro"


@dataclass(frozen=True)
class HTNetConfig:
    dim: int = 48  # width of the first level; each later level doubles it
    heads: int = 2  # likewise
    depths: tuple[int, ...] = (1, 1, 1)  # heads of the first level; each later level doubles them
    mlp_ratio: int = 2
    crop: str = "wide"  # key in CROPS of the input maps
    regions: bool = False  # use four windows around the eyes and lip corners as the input
    subjects: tuple[str, ...] = ()  # training subjects, so that an evaluation on them is flagged

    def __post_init__(self) -> None:
        if self.crop not in CROPS:
            raise ValueError(f"crop must be one of {', '.join(CROPS)}, got {self.crop!r}")
        if len(self.depths) != 3:
            raise ValueError(f"depths must have 3 entries, got {self.depths}")


PRESETS = {
    "compact": HTNetConfig(),
    "paper": HTNetConfig(dim=256, heads=3, depths=(2, 2, 10), mlp_ratio=4, regions=True),
}
