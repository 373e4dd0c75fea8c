"""How soon zero is sent for each stop cause, while the navigator's process runs inference without a break.

    python -m tests.devices.stop_latency BUNDLE

Every time-out is at its default. Fails if any stop is more than 100 ms later than its time-out.
"""

import argparse
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from tqdm import tqdm

from stereonav.devices.g1.base import STATE_PERIOD
from stereonav.runtime.settings import Settings
from tests.devices.stops import STOPS, trial
from tests.devices.testbed import Testbed, moves, why_unavailable

ALLOWANCE = 0.1


def stated_timeout(stop):
    if stop.cause == "not-walking":
        return STATE_PERIOD
    return getattr(getattr(Settings(), stop.timeout[0]), stop.timeout[1]) if stop.timeout else 0.0


def measure(testbed, bundle, seconds):
    """Seconds from each provocation until zero was sent and until it was received; and what went wrong."""
    delays, problems = defaultdict(list), []
    settings = testbed.settings({"robot": {"connect_timeout": 30}})
    walker, phase, deadline = None, random.Random(0), time.monotonic() + seconds
    for count, name in enumerate(tqdm(itertools.cycle(STOPS), unit="stop", disable=None)):
        if count >= len(STOPS) and time.monotonic() > deadline:
            return delays, problems
        if walker is None or walker.process.poll() is not None:
            walker = testbed.walker("--bundle", bundle)
        testbed.reset()
        try:
            walker.walk(settings)
        except AssertionError as error:
            sys.exit(f"before {name!r}: {error}")
        # So that provocations fall at every point of the processes' cycles.
        time.sleep(phase.uniform(0.1, 0.2))
        result = trial(walker, STOPS[name])
        if result.cause != STOPS[name].cause or not result.after or any(map(moves, result.after)):
            problems.append(f"{name}: ended with {result.cause}: {result.detail}")
        else:
            delays[name].append(
                [result.after[0][moment] - result.provoked for moment in ("sent", "received")]
            )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--seconds", type=float, default=150, help="after one round, go on until then")
    arguments = parser.parse_args()
    if reason := why_unavailable():
        sys.exit(reason)
    with tempfile.TemporaryDirectory() as folder:
        testbed = Testbed(Path(folder))
        try:
            delays, problems = measure(testbed, arguments.bundle.absolute(), arguments.seconds)
        finally:
            testbed.close()
    print("| Provocation | Cause | Time-out, ms | Trials | Sent, median | Sent, worst | Received, worst |")
    print("|---|---|---|---|---|---|---|")
    for name, trials in delays.items():
        timeout = stated_timeout(STOPS[name])
        sent, received = zip(*trials, strict=True)
        times = " | ".join(
            f"{1000 * value:.0f}" for value in (statistics.median(sent), max(sent), max(received))
        )
        print(f"| {name} | `{STOPS[name].cause}` | {1000 * timeout:.0f} | {len(trials)} | {times} |")
        if max(sent) > timeout + ALLOWANCE:
            problems.append(f"{name}: sent {1000 * (max(sent) - timeout):.0f} ms after its time-out")
    print(f"\nIn ms from the provocation. Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
