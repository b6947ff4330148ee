"""The timeline's browser files, which the app and the offline page share."""

import re
from importlib.util import find_spec
from pathlib import Path

WEB_DIRECTORY = Path(__file__).parent
SHARED_STYLE_PATH = WEB_DIRECTORY / "signal_chooser.css"
# Each comes after its imports. They share one scope in the page, so top-level names must differ.
_PAGE_MODULES = ("signals.js", "signal_chooser.js", "signal_lanes.js", "timeline.js", "page.js")


def read_page_script() -> str:
    """Return the offline page's modules as one, since an inline module cannot import another."""
    script = "".join((WEB_DIRECTORY / name).read_text("utf-8") for name in _PAGE_MODULES)
    return re.sub(r"^import [^;]+;\n", "", script, flags=re.MULTILINE)


def read_page_style() -> str:
    paths = (WEB_DIRECTORY / "page.css", SHARED_STYLE_PATH)
    return "".join(path.read_text("utf-8") for path in paths)


def get_plotly_path() -> Path:
    spec = find_spec("plotly")  # importing it would take longer than writing the page
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
