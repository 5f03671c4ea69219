"""What the capture and loader benchmarks share."""

import argparse
import contextlib
import os
import statistics
import time


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--smoke", action="store_true", help="a short run that proves little")
    parser.add_argument("--folder", help="where to write; by default the temporary folder")
    return parser.parse_args()


@contextlib.contextmanager
def on_cores(count):
    """Hold every thread of this process, and what it starts, to some cores. Linux only."""
    allowed = os.sched_getaffinity(0)

    def pin(cores):
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    pin(sorted(allowed)[:count])
    try:
        yield
    finally:
        pin(allowed)


def rate(job):
    """What a job returns, a count, for each second that it took by the wall clock.

    A job that times only a part of itself returns those seconds too.
    """
    began = time.perf_counter()
    result = job()
    count, seconds = result if isinstance(result, tuple) else (result, time.perf_counter() - began)
    return count / seconds


def median_rates(jobs, rounds):
    """Jobs take turns, so that a slow spell of the machine falls on all of them."""
    rates = [{name: rate(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in rates) for name in jobs}


def row(label, value):
    print(f"{label:68}{value}", flush=True)
