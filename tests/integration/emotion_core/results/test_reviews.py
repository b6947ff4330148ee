import pytest

from emotion_core.results.timeline import build_timeline
from tests.support.labelled import make_label, store_labels
from tests.support.tables import read_csv_rows


@pytest.fixture
def add_label(analysis):
    """Stores a label on the face in the middle of the example clip."""

    def store_label(time, name, times=None, **options):
        label = make_label(time, name, x=334, source=analysis.state.video["digest"], **options)
        if times:
            moved = dict(zip(("start", "apex", "end"), times, strict=True))
            label = label._replace(answer=label.answer._replace(**moved))
        store_labels(analysis.workspace, [label])

    return store_label


def test_reviews_are_counted_apart_from_the_models_figures(analysis, add_label):
    before = analysis.summary()
    add_label(1.0, "sad")
    add_label(2.0, "not a face", end=2.4)
    add_label(4.0, "fear", task="event", end=4.2, how="added")
    add_label(6.4, "sad")  # nobody is on screen
    first, second = analysis.summary()
    assert first.items() >= before[0].items() and second.items() >= before[1].items()
    assert (first["reviewed_sad"], first["rejected_frames"], first["labelled_events"]) == (1, 1, 0)
    assert (second["reviewed_sad"], second["labelled_events"]) == (0, 1)
    lanes = build_timeline(analysis.get_report_context(), 0, 12, 300, [])["lanes"]
    assert [[r["label"] for r in lane["reviews"]] for lane in lanes] == [["sad", None], ["fear"]]


def test_reviewers_values_stand_beside_the_models(analysis, add_label, tmp_path):
    event = analysis.events()[0]
    add_label(event.onset, "fear", (1.6, 1.8, 2.2), task="event", end=event.offset, units="1+2")
    analysis.export(tmp_path)
    row = read_csv_rows(tmp_path / "events.csv")[0]
    assert (float(row["onset"]), row["emotion"], row["source"]) == (
        event.onset,
        "surprise",
        "model",
    )
    reviewed = [value for name, value in row.items() if name.startswith("review")]
    assert reviewed == ["fear", "1.6", "1.8", "2.2", "1+2"]


@pytest.mark.parametrize(("verdict", "expected"), [("rejected", "rejected"), (None, "")])
def test_added_event_gets_its_own_row(analysis, add_label, verdict, expected):
    event, event_count = analysis.events()[0], len(analysis.events())
    start = round(event.onset - 0.08, 2)
    add_label(start, "disgust", task="event", end=event.offset, how="added", units="9")
    if verdict:
        add_label(event.onset, verdict, task="event", end=event.offset)
    assert analysis.events()[0].review == expected
    events = analysis.to_dataframe("events")
    added = events.iloc[0]
    assert len(events) == event_count + 1
    assert (added.source, added.review, added.onset) == ("reviewer", "disgust", start)
    assert added.reviewed_action_units == "9" and added[["strength", "category"]].isna().all()


def test_review_from_another_analysis_finds_the_overlapping_event(analysis, add_label):
    event = analysis.events()[0]
    add_label(round(event.onset + 0.04, 2), "fear", task="event", end=event.offset)
    assert analysis.events()[0].review == "fear"
    assert set(analysis.to_dataframe("events").source) == {"model"}
