"""Ordered, bounded prefetching on thread pools."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from itertools import islice, repeat

from emotion_core.inference.device import limit_torch_threads

_MAX_WORKER_COUNT = 8  # more threads only contend for the GIL


def get_core_count() -> int:
    """Return the number of cores available to this process, which a scheduler may restrict."""
    if hasattr(os, "sched_getaffinity"):
        core_count = len(os.sched_getaffinity(0))
    else:
        core_count = os.cpu_count() or 1
    space_limit = os.environ.get("CPU_CORES", "")  # a Space sees all of its host's cores
    return max(1, min(core_count, int(space_limit))) if space_limit.isdecimal() else core_count


def get_worker_count() -> int:
    """Return the thread pool size for one job."""
    return min(get_core_count(), _MAX_WORKER_COUNT)


def map_with_prefetch[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    depth: int | None = None,
    get_cost: Callable[[Item], float] = lambda item: 0,
    max_cost: float = math.inf,
    executor: Executor | None = None,
) -> Generator[Future[Result]]:
    """Yield a future of `function(item)` for each item, in order.

    At most `depth` items (default: 4 per worker) are submitted ahead of the yielded one. The summed
    `get_cost` of the items in flight stays within `max_cost`, and a costlier item runs alone.
    `executor` defaults to a private thread pool; one that is passed in is not shut down.
    If `items` raises, the submitted futures are yielded first. Closing the generator cancels the
    queued futures and waits for the running ones.
    """
    worker_count = get_worker_count()
    depth = 4 * worker_count if depth is None else depth
    futures: deque[Future[Result]] = deque()
    costs: deque[float] = deque()
    with ExitStack() as stack:
        if executor is None:
            executor = ThreadPoolExecutor(worker_count, initializer=limit_torch_threads)
            stack.enter_context(executor)
        stack.callback(lambda: wait([future for future in futures if not future.cancel()]))
        input_error = None
        try:
            for item in items:
                cost = get_cost(item)
                while futures and (len(futures) > depth or sum(costs) + cost > max_cost):
                    costs.popleft()
                    yield futures.popleft()
                futures.append(executor.submit(function, item))
                costs.append(cost)
        except Exception as error:
            input_error = error
        while futures:
            yield futures.popleft()
        if input_error is not None:
            raise input_error


def prefetch[Item](items: Iterator[Item], depth: int) -> Generator[Item]:
    """Yield `items`, read in a background thread up to `depth` ahead of the yielded one."""

    def read_next(iterator: Iterator[Item]) -> list[Item]:
        return list(islice(iterator, 1))  # empty once the iterator is exhausted

    with ThreadPoolExecutor(1) as reader:
        futures = map_with_prefetch(read_next, repeat(items), depth=depth, executor=reader)
        with closing(futures):
            while next_items := next(futures).result():
                yield next_items[0]
