"""Loading a video's final labels."""

import subprocess
import sys

from emotion_core.results.reviews import Review, load_reviews
from tests.support.labelled import VIDEO, make_label, store_labels


def test_loading_creates_no_file_and_imports_neither_annotate_nor_torch(workspace):
    code = (
        "import sys; from emotion_core.results.reviews import load_reviews, Workspace;"
        f"print(load_reviews(Workspace.default(), '{VIDEO}'),"
        "{'torch', 'annotate'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] set()\n"
    assert not workspace.root.exists()


def test_each_case_yields_its_final_label(workspace):
    store_labels(
        workspace,
        [
            make_label(1, "happy", "A"),
            make_label(1, "happy", "B"),
            make_label(2, "sad", "A"),
            make_label(2, "fear", "B"),
            make_label(3, "sad", "A"),
            make_label(3, "fear", "B"),
            make_label(3, "fear", "C"),
            make_label(4, "sad", "A"),
            make_label(4, "fear", "B"),
            make_label(4, "angry", "A", how="settled"),
            make_label(5, "not a face"),
            make_label(6, "rejected", task="event", end=6.3),
            make_label(7, "unclear", end=9),
        ],
    )
    assert [(r.kind, r.start, r.end, r.label) for r in load_reviews(workspace, VIDEO)] == [
        ("frame", 1, 1, "happy"),
        ("frame", 3, 3, "fear"),
        ("frame", 4, 4, "angry"),
        ("frame", 5, 5, None),
        ("event", 6, 6.3, None),
        ("frame", 7, 9, "unclear"),
    ]


def test_moved_event_keeps_the_models_onset_and_updates_the_cache(workspace):
    label = make_label(2, "fear", task="event", end=2.4)
    store_labels(workspace, [label])
    assert load_reviews(workspace, VIDEO) is load_reviews(workspace, VIDEO)
    store_labels(workspace, [label._replace(answer=label.answer._replace(start=1.9, units="1+4"))])
    expected = Review("event", 1.9, 2.4, 150, 150, "fear", 2.2, "1+4", False, 2, 100)
    assert load_reviews(workspace, VIDEO) == [expected]


def test_event_is_added_only_if_no_annotator_got_it_from_the_model(workspace):
    store_labels(workspace, [make_label(2, "fear", "A", task="event", end=2.4, how="added")])
    assert [(r.is_added, r.item_time) for r in load_reviews(workspace, VIDEO)] == [(True, 2)]
    store_labels(workspace, [make_label(2.1, "fear", "B", task="event", end=2.4)])
    assert [(r.is_added, r.item_time) for r in load_reviews(workspace, VIDEO)] == [(False, 2.1)]
