import pytest

from mien.publish.scores import render_score_section


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"split": "validation", "cider": 0.5}, "also selected the epoch"),
        ({"subjects_named_as_in_training": 3, "emotion": {"uf1": 0.9}}, "scores are biased"),
        ({"protocol": "leave one subject out", "folds": 2, "of_folds": 68, "uf1": 1}, "2 of 68"),
    ],
)
def test_the_section_states_the_methods_bias(scores, expected):
    assert expected in render_score_section(scores)


def test_nested_benchmarks_are_listed_without_paths():
    scores = {"lfw": {"clean": {"accuracy": 0.95, "file": "/secret"}}, "/secret": {"pairs": 600}}
    section = render_score_section(scores)
    assert r"| lfw\, clean\, accuracy | 0.950 |" in section
    assert "secret" not in section
