"""Timing a piece of work, with the peak memory of every process that does it."""

import contextlib
import statistics
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import psutil


class Timed(NamedTuple):
    """Seconds, the peak gigabytes of all the processes, what the work returned, and the first process's own peak."""

    seconds: float
    gigabytes: float = 0.0
    result: Any = None
    own_gigabytes: float = 0.0


def resident(process: psutil.Process, children: bool = True) -> float:
    """The gigabytes that a process, and all below it, hold in memory."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *(process.children(recursive=True) if children else ())]:
            total += member.memory_info().rss
    return total / 1e9


def timed(work: Callable[[], Any], pid: int | None = None) -> Timed:
    """Run `work` while watching a process, by default this one."""
    process, peak, done = psutil.Process(pid), [0.0, 0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.25):
            peak[:] = max(peak[0], resident(process)), max(peak[1], resident(process, children=False))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        result = work()
    finally:
        done.set()
    return Timed(time.perf_counter() - started, peak[0], result, peak[1])


def median_of(runs: int, work: Callable[[], Any]) -> Timed:
    """The run with the median time."""
    return sorted((timed(work) for _ in range(runs)), key=lambda run: run.seconds)[runs // 2]


def median_call(call: Callable[[Any], Any], arguments: Iterable[Any]) -> Timed:
    """The median time of a quick call."""
    seconds = []
    for argument in arguments:
        started = time.perf_counter()
        call(argument)
        seconds.append(time.perf_counter() - started)
    return Timed(statistics.median(seconds))


def show(name: str, run: Timed, against: tuple[str, Timed] | None = None, note: str = "") -> None:
    """Print one line: the time, the memory, and the time as a multiple of another's."""
    ratio = f"{run.seconds / against[1].seconds:.2f} x {against[0]}" if against else ""
    memory = f"{run.gigabytes:.1f} GB" if run.gigabytes else ""
    print(f"{name:<52}{run.seconds:>10.4g} s{memory:>9}   {ratio}{'; ' * bool(ratio and note)}{note}", flush=True)
