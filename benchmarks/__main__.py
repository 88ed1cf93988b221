"""`python -m benchmarks [SUITE ...]`: run these suites, or all."""

import argparse
import os

from benchmarks import against_peers, features, processes, quality, remedies, serving
from benchmarks.workloads import WORK, job

SUITES = {
    suite.__name__: suite
    for suite in (
        against_peers.implicit,
        against_peers.shapes,
        against_peers.crowd,
        against_peers.replay,
        processes.scale,
        serving.serving,
        processes.explain,
        features.commands,
        features.users_compared,
        features.variants,
        processes.connect,
        processes.startup,
        processes.users,
        processes.cluster,
        against_peers.other_peers,
        features.measures,
        remedies.remedies,
        quality.quality,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    chosen = parser.parse_args().suites or list(SUITES)
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    WORK.mkdir(exist_ok=True)
    for _ in range(4):  # "Spark running": the JVM and the workers are warm, and the kernels cached
        job("1m")
    for name in chosen:
        print(f"\n== {name}: {SUITES[name].__doc__}", flush=True)
        SUITES[name]()
