"""Work on all cores, with threads: Pillow, numpy and Paddle release the GIL, and nothing forks."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Paddle sets this variable to 1 on import, so only what was there before is the user's wish.
_WANTED_THREADS = os.environ.get("OMP_NUM_THREADS", "")
_PADDLE_CAME_FIRST = "paddle" in sys.modules


@cache
def cores() -> int:
    """Return how many threads to use: OMP_NUM_THREADS, or this process's share of the machine."""
    set_by_paddle = _PADDLE_CAME_FIRST and _WANTED_THREADS == "1"
    if set_by_paddle and sys.platform == "linux":  # which remembers how the process was started
        set_by_paddle = b"\0OMP_NUM_THREADS=" not in b"\0" + Path("/proc/self/environ").read_bytes()
    if _WANTED_THREADS.isdigit() and int(_WANTED_THREADS) > 0 and not set_by_paddle:
        return int(_WANTED_THREADS)
    return max(1, _allowed_cores() // int(os.environ.get("PADDLE_LOCAL_SIZE", "1")))


def _allowed_cores() -> int:
    """Count the cores within this process's affinity and its container's quota."""
    was_set = "KMP_INIT_AT_FORK" in os.environ
    from joblib import cpu_count

    if not was_set:  # importing joblib sets it, which changes how the math library forks
        os.environ.pop("KMP_INIT_AT_FORK", None)
    return int(cpu_count())


def after_fork(reset: Callable[[], object]) -> None:
    """Call `reset` in each forked child, such as a worker of the user's multiprocessing.Pool."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset)


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Cut `items` into lists of `size`; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def spans(count: int, size: int) -> list[slice]:
    """Cut range(count) into slices of `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 0
) -> Iterator[Result]:
    """Map on threads, in order, with only a few results (or `ahead`) waiting at any time."""
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(cores())
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > max(ahead, 2 * cores()):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
