"""Fixtures and hooks for the whole suite. Helpers that tests import are in tests/support/."""

import os
import shutil

import pytest

from tests.support.paths import DATA
from tests.support.serving import AppProcess

_BROWSER_TIMEOUT_MS = 60_000
_LOCAL_URL_PREFIXES = ("http://127.0.0.1", "data:", "blob:", "file:")

# Tests use neither the Hub nor the developer's server settings, such as a real backup.
os.environ["HF_HUB_OFFLINE"] = "1"
for _variable in ("MIEN_BACKUP", "MIEN_PASSWORD", "MIEN_QUOTA_GB", "MIEN_SPACE_TOKEN"):
    os.environ.pop(_variable, None)


def _fail_skip_in_ci(report):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("CI") and "cuda" not in getattr(report, "keywords", ()):
        report.outcome = "failed"
        report.longrepr = f"Only CUDA tests may skip in CI. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("requires the public data sets: set MIEN_DATA to their directory")
    return DATA


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """A separate default workspace for each test."""
    from emotion_core import Workspace

    monkeypatch.setenv("MIEN_WORKSPACE", str(tmp_path / "workspace"))
    return Workspace.default()


@pytest.fixture(scope="session")
def engine():
    from emotion_core import Engine

    return Engine()


@pytest.fixture(scope="session")
def example_clip(tmp_path_factory):
    """12 s: one speaker, another from 3.5 s, nobody from 6 s, both from 7 s."""
    from mien.examples import write_video

    return write_video(tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="session")
def launch_browser():
    """A function that launches Chromium with the given command-line flags."""
    from playwright.sync_api import expect, sync_playwright

    names = (os.environ.get("MIEN_BROWSER", "chromium"), "chromium-browser", "google-chrome")
    executable = next(filter(None, map(shutil.which, names)), None)
    if not executable:
        pytest.skip("requires Chromium on the PATH, or its path in MIEN_BROWSER")
    expect.set_options(timeout=_BROWSER_TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture(scope="session")
def browser(launch_browser):
    return launch_browser("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream")


@pytest.fixture
def new_page(browser):
    """A factory of pages in separate contexts. A script error or external request fails a test."""
    contexts, errors = [], []

    def record_external_request(request):
        if not request.url.startswith(_LOCAL_URL_PREFIXES):
            errors.append(request.url)

    def create_page():
        context = browser.new_context(viewport={"width": 1300, "height": 1000})
        contexts.append(context)
        context.set_default_timeout(_BROWSER_TIMEOUT_MS)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", record_external_request)
        return context.new_page()

    yield create_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture(scope="module")
def app(launch_browser, tmp_path_factory):
    """A running server with its own workspace, shared by a module's tests."""
    with AppProcess(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def mien(monkeypatch, capsys):
    """A function that runs the command in this process, and returns (status, stdout, stderr)."""
    from mien.cli import main

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["mien", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        return exit_info.value.code or 0, captured.out, captured.err

    return run_command
