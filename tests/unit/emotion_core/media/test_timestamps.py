import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core import MienError
from emotion_core.media.timestamps import format_time, parse_time


@pytest.mark.parametrize(
    ("text", "expected"), [("75", 75), ("90,5", 90.5), ("75:30", 4530), ("1:00:59.5", 3659.5)]
)
def test_parse_time(text, expected):
    assert parse_time(text) == expected


@pytest.mark.parametrize("text", ["1:75", "0:60", "1:60:00", "-1", "1:2:3:4", ""])
def test_parse_time_rejects_invalid_text(text):
    with pytest.raises(MienError, match=f"'{text}' is not a time"):
        parse_time(text)


@settings(derandomize=True)
@given(st.floats(0, 50_000))
def test_format_and_parse_round_trip(seconds):
    assert parse_time(format_time(seconds)) == pytest.approx(seconds, abs=0.0501)
