"""Timing calls, and printing Markdown tables."""

import time
from collections.abc import Callable


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def print_header(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    decimals = 2 if seconds < 1 else 1 if seconds < 100 else 0
    return f"{seconds:.{decimals}f} s"
