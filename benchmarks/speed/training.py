"""The duration of retraining and of personalisation."""

import statistics

import numpy as np

from annotate.retraining import retrain_workspace
from annotate.splits import SplitScheme
from benchmarks.personal import fit_classifier
from benchmarks.speed.context import BenchmarkContext
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from emotion_core import Engine, Workspace
from emotion_core.training.datasets.fer2013 import read_face_dataset
from emotion_core.training.recipes.personal.sources import read_capture
from tests.support.labelled import make_label, store_labels

_LABEL_COUNT = 1000


def measure_retraining(context: BenchmarkContext) -> None:
    faces = read_face_dataset(context.data_directory / "fer2013").get_split("test")
    faces = faces.filter_scorable()
    flow_maps = np.random.default_rng(0).integers(256, size=(_LABEL_COUNT, 28, 28, 3), dtype="u1")
    names = [faces.labels[index] for index in faces.truth[:_LABEL_COUNT]]
    print_header(f"{_LABEL_COUNT:,} labels of", "Retraining, in Python")
    for task, images in (("frame", faces.crops), ("event", flow_maps)):
        workspace = Workspace(context.create_directory())
        labels = [make_label(2 * index, name, task=task) for index, name in enumerate(names)]
        store_labels(workspace, labels, images)
        seconds = measure_seconds(retrain_workspace, workspace, task, SplitScheme())
        print_row(f"{task}s", format_seconds(seconds))


def measure_personalisation(context: BenchmarkContext) -> None:
    """Fit every expression, which is the slowest case. The crops' content has no effect."""
    engine = Engine()
    crops = read_capture(context.data_directory / "videos" / "acted_happy.mp4", engine)[0][:50]
    captures = dict.fromkeys(engine.classifier.labels, crops)
    durations = [measure_seconds(fit_classifier, engine.classifier, captures) for _ in range(3)]
    print_header("Personalising", "Python")
    print_row("Fit, save and load eight expressions", format_seconds(statistics.median(durations)))
