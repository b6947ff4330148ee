"""The stages of an analysis. To add a per-face value, register a `FaceStage`."""

from emotion_core.pipeline.models import ModelSet
from emotion_core.pipeline.settings import Settings
from emotion_core.pipeline.stage import Stage
from emotion_core.pipeline.stages.attributes import AttributeStage
from emotion_core.pipeline.stages.blinks import BlinkStage
from emotion_core.pipeline.stages.detections import DetectionStage, ShotStage
from emotion_core.pipeline.stages.expressions import ExpressionStage
from emotion_core.pipeline.stages.identities import IdentityStage
from emotion_core.pipeline.stages.movements import MovementClassStage, MovementStage
from emotion_core.pipeline.stages.screening import ScreeningStage
from emotion_core.pipeline.stages.tracks import TrackStage

# Each comes after its inputs.
STAGE_TYPES: list[type[Stage]] = [
    ShotStage,
    DetectionStage,
    AttributeStage,
    ExpressionStage,
    TrackStage,
    ScreeningStage,
    MovementStage,
    MovementClassStage,
    BlinkStage,
    IdentityStage,
]


def register_stage[StageType: type[Stage]](stage_type: StageType) -> StageType:
    """Add a stage to every later analysis in this process. Works as a class decorator."""
    names = {registered.name for registered in STAGE_TYPES}
    if stage_type.name in names:
        raise ValueError(f"a stage named {stage_type.name!r} is already registered")
    if missing := set(stage_type.inputs) - names:
        raise ValueError(f"the stage {stage_type.name!r} has unknown inputs: {sorted(missing)}")
    STAGE_TYPES.append(stage_type)
    return stage_type


def create_stages[Kind: Stage](
    models: ModelSet, settings: Settings, kind: type[Kind]
) -> list[Kind]:
    """A new instance of each registered subclass of `kind`."""
    return [stage(models, settings) for stage in STAGE_TYPES if issubclass(stage, kind)]
