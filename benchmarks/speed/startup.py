"""Start-up times of the command and the server."""

import statistics

from benchmarks.speed.context import BenchmarkContext, open_browser
from benchmarks.speed.reporting import format_seconds, measure_seconds, print_header, print_row
from tests.support.pages import find_button
from tests.support.serving import AppProcess

_HELP_RUN_COUNT = 9


def measure_startup(context: BenchmarkContext) -> None:
    print_header("", "Time")
    durations = [context.run_command("--help").seconds for _ in range(_HELP_RUN_COUNT)]
    print_row("`mien --help`", format_seconds(statistics.median(durations)))
    app = AppProcess(context.create_directory())
    with open_browser() as browser:
        page = browser.new_page()
        server_seconds = measure_seconds(app.start)
        try:
            page_seconds = measure_seconds(page.goto, app.url)
            page_seconds += measure_seconds(find_button(page, "Start the camera").wait_for)
        finally:
            app.kill()
    print_row("`mien serve`, until it responds", format_seconds(server_seconds))
    print_row("until the page is drawn", format_seconds(server_seconds + page_seconds))
