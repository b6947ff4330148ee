"""Updating a workspace's personal model, for both the app and `mien personalize`."""

from dataclasses import asdict, replace

from emotion_core.expression.classifier import KIND, ExpressionClassifier, load_expression_network
from emotion_core.inference.model_store import find_model
from emotion_core.inference.progress import ProgressCallback
from emotion_core.storage.personal_store import Captures, PersonalStore
from emotion_core.training.recipes.personal.fit import FitReport, fit_personal_model


def update_personal_model(
    store: PersonalStore,
    general: ExpressionClassifier,
    captures: Captures | None = None,
    on_progress: ProgressCallback | None = None,
    switch_on: bool = True,
) -> FitReport:
    """Fit to `captures` (default: the stored ones), and replace the model if it improves."""
    revision, directory = store.get_revision(), store.find_model()
    capture_names = []
    if captures is None:
        captures = {
            name: crops for name, crops in store.read_captures().items() if name in general.labels
        }
        capture_names = list(captures)

    current = load_expression_network(find_model(KIND, directory)) if directory else None
    if current and (current_report := store.read_state()["report"]):
        # Release 0.1.0 recorded these in the report only.
        names = tuple(row["expression"] for row in current_report["expressions"])
        current.config = replace(current.config, personal_labels=names)

    result = fit_personal_model(general, captures, on_progress, current)
    if result.report.better:
        with store.replace_model(
            asdict(result.report), capture_names, revision, switch_on
        ) as staging:
            result.save(staging)
    return result.report
