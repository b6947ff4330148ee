import threading
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core.inference.parallel import get_core_count, map_with_prefetch, prefetch


class RecordingExecutor(Executor):
    def __init__(self):
        self.submitted = []

    def submit(self, function, item):
        self.submitted.append(item)
        future = Future()
        future.set_result(function(item))
        return future


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 12)), st.integers(0, 5), st.integers(0, 20))
def test_results_are_ordered_and_both_bounds_hold(costs, depth, max_cost):
    executor, results = RecordingExecutor(), []
    for future in map_with_prefetch(
        str, costs, depth=depth, get_cost=int, max_cost=max_cost, executor=executor
    ):
        in_flight = executor.submitted[len(results) :]
        assert len(in_flight) <= depth + 1
        assert len(in_flight) == 1 or sum(in_flight) <= max_cost
        results.append(future.result())
    assert results == [str(cost) for cost in costs]


def test_work_is_submitted_ahead_of_the_consumer():
    executor = RecordingExecutor()
    next(map_with_prefetch(str, count(), depth=3, executor=executor))
    assert executor.submitted == [0, 1, 2, 3]


def test_a_failing_item_does_not_affect_the_others():
    futures = list(map_with_prefetch(lambda divisor: 6 // divisor, [1, 0, 3]))
    assert (futures[0].result(), futures[2].result()) == (6, 2)
    assert isinstance(futures[1].exception(), ZeroDivisionError)


def test_closing_stops_all_work_but_not_the_callers_executor():
    started, finished = [], []

    def record_item(item):
        started.append(item)
        threading.Event().wait(0.01)
        finished.append(item)

    with ThreadPoolExecutor(1) as executor:
        futures = map_with_prefetch(record_item, count(), depth=50, executor=executor)
        next(futures).result()
        futures.close()
        finished_on_close = list(finished)
        assert executor.submit(int, "7").result() == 7
    assert started == finished_on_close


@pytest.mark.parametrize("depth", [0, 1, 10])
def test_prefetch_yields_every_item_from_another_thread(depth):
    threads = set()

    def generate_items():
        for item in (None, 0, [], "last"):
            threads.add(threading.current_thread())
            yield item

    assert list(prefetch(generate_items(), depth)) == [None, 0, [], "last"]
    assert len(threads) == 1 and threading.current_thread() not in threads


@pytest.mark.parametrize(
    "wrap",
    [
        lambda items: prefetch(items, 4),
        lambda items: map(Future.result, map_with_prefetch(int, items)),
    ],
)
def test_an_input_error_is_raised_after_the_preceding_items(wrap):
    def generate_items():
        yield from (1, 2)
        raise OSError("truncated")

    results = wrap(generate_items())
    assert (next(results), next(results)) == (1, 2)
    with pytest.raises(OSError, match="truncated"):
        next(results)


@pytest.mark.parametrize(("limit", "expected"), [("2", 2), ("0", 1), ("64", 4), ("", 4), ("x", 4)])
def test_a_spaces_core_limit_is_respected(monkeypatch, limit, expected):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: {0, 1, 2, 3}, raising=False)
    monkeypatch.setenv("CPU_CORES", limit)
    assert get_core_count() == expected
