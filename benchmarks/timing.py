"""What the benchmarks share: timing whole processes, and printing tables. Linux and macOS only."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

PEERS = Path(__file__).parent / "peers"
PADDLECLS = (sys.executable, "-m", "paddlecls")
_ENVIRONMENT = dict(os.environ)  # as it was before any use of paddlecls tuned it


class Timed(NamedTuple):
    """One finished process."""

    seconds: float
    gigabytes: float  # the peak resident memory
    output: str

    @property
    def json(self) -> Any:
        """The last line of its output."""
        return json.loads(self.output.splitlines()[-1])


def timed(*command: object, limit: float = 1e6) -> Timed:
    """Run a command from start to exit, or for `limit` seconds."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=errors,
            env=_ENVIRONMENT,
            start_new_session=True,
        )
        stop = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        stop.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            stop.cancel()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status and seconds < limit:
            sys.exit(f"{command} failed:\n{errors.read().decode()[-3000:]}")
        return Timed(
            seconds,
            usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6),
            output.read().decode(),
        )


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a passing folder, with an empty feature cache in it."""
    with tempfile.TemporaryDirectory() as folder:
        cache = {"PADDLECLS_CACHE": str(Path(folder, "cache"))}
        with mock.patch.dict(os.environ, cache), mock.patch.dict(_ENVIRONMENT, cache):
            yield Path(folder)


@contextmanager
def serving(model: object) -> Iterator[tuple[int, int]]:
    """Run our server on loopback, and yield its process number and port."""
    command = [*PADDLECLS, "serve", "-m", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
        finally:
            server.terminate()


def parser(description: str | None, with_peers: bool = True) -> argparse.ArgumentParser:
    """Start a benchmark's command line."""
    arguments = argparse.ArgumentParser(description=description)
    if with_peers:
        arguments.add_argument(
            "--peers", required=True, help="the Python that has peers/requirements.txt"
        )
    return arguments


def metrics(run: Path) -> Any:
    """Read a run's metrics.json."""
    return json.loads((run / "metrics.json").read_bytes())


def pictures_in(folder: Path) -> list[Path]:
    """List the JPEG and PNG files under a folder."""
    return sorted(
        path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")
    )


def header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def beside(peer: float, ours: float) -> str:
    """Write a peer's seconds, and how many times ours they are."""
    return f"{peer:.1f} s ({peer / ours:.1f}×)"


def warm_up(commands: Iterable[Iterable[object]]) -> None:
    """Run commands untimed, so that weights are downloaded and libraries are in memory."""
    for command in commands:
        timed(*command)
