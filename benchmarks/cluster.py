"""Spark's servers on loopback, for the tests and the benchmarks: a standalone cluster, and Spark Connect."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyspark

SPARK_HOME = Path(pyspark.__file__).parent


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def daemon(command: list[str], log: Path, env: Mapping[str, str]) -> Iterator[int]:
    """Run a command, and give its process id. It and all its children end with the block."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=env, cwd=log.parent, start_new_session=True)
    try:
        yield process.pid
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(log: Path, words: str) -> None:
    """Wait until a log holds these words."""
    deadline = time.monotonic() + 180
    while words not in log.read_text():
        if time.monotonic() > deadline:
            raise TimeoutError(f"'{words}' never came:\n{log.read_text()[-3000:]}")
        time.sleep(0.05)


@contextlib.contextmanager
def standalone(folder: Path, memory: str) -> Iterator[tuple[str, list[int]]]:
    """The master's URL and the workers' process ids. Each worker has one core and this much memory."""
    port = free_port()
    url, launch = f"spark://127.0.0.1:{port}", [str(SPARK_HOME / "bin" / "spark-class")]
    env = os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    listening = ["--host", "127.0.0.1", "--webui-port", "0"]
    with contextlib.ExitStack() as running:
        master = [*launch, "org.apache.spark.deploy.master.Master", *listening, "--port", str(port)]
        running.enter_context(daemon(master, folder / "master.log", env))
        wait_for(folder / "master.log", "New state: ALIVE")
        worker, workers = (
            [*launch, "org.apache.spark.deploy.worker.Worker", *listening, "--cores", "1", "--memory", memory],
            [],
        )
        for name in ("worker-1", "worker-2"):
            workers.append(
                running.enter_context(
                    daemon([*worker, "--work-dir", str(folder / name), url], folder / f"{name}.log", env)
                )
            )
        for name in ("worker-1", "worker-2"):
            wait_for(folder / f"{name}.log", "Successfully registered")
        yield url, workers


@contextlib.contextmanager
def connect_server(folder: Path, memory: str) -> Iterator[str]:
    """The URL of a Spark Connect server with two cores and this much memory."""
    port, server = free_port(), "org.apache.spark.sql.connect.service.SparkConnectServer"
    settings = {"connect.grpc.binding.address": "127.0.0.1", "connect.grpc.binding.port": port, "ui.enabled": "false"}
    command = [str(SPARK_HOME / "bin/spark-submit"), "--class", server, "--master=local[2]", "--driver-memory", memory]
    command += [f"--conf=spark.{key}={value}" for key, value in settings.items()]
    # A session started earlier in this process may have left options that would silence the server's log.
    with daemon(command, folder / "server.log", {**os.environ, "SPARK_SUBMIT_OPTS": ""}):
        wait_for(folder / "server.log", "Spark Connect server started")
        yield f"sc://127.0.0.1:{port}"
