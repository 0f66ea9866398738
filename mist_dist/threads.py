"""Using a machine's cores in one process, with results that do not depend on their number.

Work is cut into pieces by its size alone, and their results are combined in order. torch, numpy and
Arrow release the interpreter's lock, so threads can each take a piece. They meet once for each
piece and not at every operation, so a core that another program holds slows them only by its share.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice

MOST_THREADS = 8  # for a machine's workers together

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def default_threads(cores: float, workers: int = 1) -> int:
    """Threads for each of the `workers` on a machine of that many cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked == "1" and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        asked = ""  # Ray gives this value to every job
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), max(1, int(cores // workers)))
    return max(1, int(min(cores, MOST_THREADS) // workers))


@contextmanager
def using(count: int) -> Iterator[None]:
    """Within the block, this thread hands work to that many others. They hand none on."""
    with ThreadPoolExecutor(count, "mist") as pool:
        token = _pool.set((pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)
            pool.shutdown(cancel_futures=True)


def side_by_side[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, a few items ahead. Gradients are on in the other threads, whatever they are here."""
    shared, items = _pool.get(), iter(items)
    first = list(islice(items, 2 if shared else 0))
    if shared is None or len(first) < 2:
        yield from map(function, chain(first, items))
        return
    running: deque[Future[Result]] = deque()
    try:
        for item in chain(first, items):
            running.append(shared[0].submit(function, item))
            if len(running) > shared[1]:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:  # unlike the pool's own map: whoever tidies up after an error must find all at rest
        wait([each for each in running if not each.cancel()])


def later[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """A way to get the result of `work`, which begins now if there is a thread for it."""
    shared = _pool.get()
    return shared[0].submit(work).result if shared else work
