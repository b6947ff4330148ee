import re

import pytest

from emotion_core import MienError
from emotion_core.config import ENV_PREFIX, Config, get_config
from emotion_core.inference.model_store import MODEL_KINDS, get_model_variable
from tests.support.paths import ROOT

VARIABLES = {ENV_PREFIX + name.upper() for name in Config.model_fields}


@pytest.mark.parametrize(
    ("field", "text", "expected"),
    [
        ("device", " CUDA:1\n", "cuda:1"),
        ("device", " ", "auto"),
        ("runtime", "Torch", "torch"),
        ("runtime", "", "onnx"),
        ("quota_gb", " 0.5 ", 0.5),
        ("quota_gb", " ", None),
        ("models", "", None),
        ("micro_model", " Owner/Name@v1\n", "Owner/Name@v1"),
    ],
)
def test_values_are_normalized(monkeypatch, field, text, expected):
    monkeypatch.setenv(ENV_PREFIX + field.upper(), text)
    assert getattr(get_config(), field) == expected


@pytest.mark.parametrize(
    ("variable", "text"),
    [("MIEN_QUOTA_GB", text) for text in ("many", "0", "-1", "nan", "inf", "1e300")]
    + [("MIEN_RUNTIME", "tensorflow")],
)
def test_an_invalid_value_is_reported_in_one_line(monkeypatch, variable, text):
    monkeypatch.setenv(variable, text)
    with pytest.raises(MienError, match=rf"\A{variable}={text}: must be .*\Z"):
        get_config()


def test_the_password_is_unchanged_and_never_printed(monkeypatch):
    monkeypatch.setenv("MIEN_PASSWORD", " sésame ")
    config = get_config()
    assert config.password.get_secret_value() == " sésame "
    assert "sésame" not in repr(config)


def test_every_variable_in_the_source_is_declared_and_described():
    source = "".join(
        path.read_text("utf-8")
        for package in ("mien", "annotate", "emotion_core")
        for path in (ROOT / package).rglob("*.py")
    )
    assert set(re.findall(r"\bMIEN_[A-Z_]+[A-Z]\b", source)) <= VARIABLES
    assert not re.findall(r"""(?:environ\.get|getenv)\(["']MIEN_\w+""", source)
    assert set(map(get_model_variable, MODEL_KINDS)) <= VARIABLES
    assert all(field.description for field in Config.model_fields.values())
