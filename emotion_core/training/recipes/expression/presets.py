"""The recipes that `mien train expression --preset` offers."""

from dataclasses import dataclass

from emotion_core.expression.augmentation import PHOTO_DISTORTIONS, apply_jitter
from emotion_core.expression.config import ExpressionConfig
from emotion_core.training.recipes.expression.task import TaskSettings
from emotion_core.training.trainer import Schedule


@dataclass(frozen=True)
class Preset:
    config: ExpressionConfig
    schedule: Schedule
    task_settings: TaskSettings
    from_imagenet: bool
    validation_fraction: float
    test_fraction: float = 0.0  # evaluated once, after the epoch and the temperature are selected


PRESETS = {
    # The shipped model.
    "resnet": Preset(
        ExpressionConfig(),
        Schedule(epochs=30, batch_size=64, average_epochs=0.5, patience=15),
        TaskSettings(),
        from_imagenet=True,
        validation_fraction=0.08,
    ),
    # For FER2013's own labels, a third of which differ from the FER+ votes.
    "fer2013": Preset(
        ExpressionConfig(average_mirror=True),
        Schedule(epochs=40, batch_size=64, average_epochs=0.5),
        TaskSettings(balance=0.0, distortions=PHOTO_DISTORTIONS, label_smoothing=0.1),
        from_imagenet=True,
        validation_fraction=0.04,
    ),
    # The three-block CNN of many course projects.
    "classic": Preset(
        ExpressionConfig(
            architecture="plain",
            widths=(32, 64, 128),
            depths=(1, 1, 1),
            hidden_units=128,
            dropout=0.3,
        ),
        Schedule(
            epochs=20, batch_size=64, learning_rate=1e-3, warmup=0.05, cosine=False, halve_after=2
        ),
        TaskSettings(
            balance=0.5,
            distortions=((apply_jitter, 0.5),),
            mixup_probability=0.0,
            use_class_weights=True,
        ),
        from_imagenet=False,
        validation_fraction=0.15,
        test_fraction=0.15,
    ),
}
