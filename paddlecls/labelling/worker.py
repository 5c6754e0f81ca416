"""A second process for the networks. Paddle holds Python's lock while it runs, so a thread would
keep every answer waiting for a second or more.

Not `multiprocessing`, which runs the user's script again and leaves a child behind after a kill.
This one ends when its pipe closes.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from paddlecls.console import logger
from paddlecls.errors import InputError

_STOPPED = "The process that reads the photos has stopped. Close other programs, and start again."


def start_python(*arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Start Python on this very paddlecls, and on no module that lies among the user's photos."""
    module, *rest = arguments
    path = [os.path.abspath(each) for each in sys.path]
    start = f"import sys; sys.path[:] = {path!r}; import runpy; runpy.run_module({module!r}, "
    return subprocess.Popen([sys.executable, "-c", start + "None, '__main__')", *rest], **options)


class Worker:
    """Calls the methods of a `Networks`, in turn. The process starts when it is needed."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments
        self._process: subprocess.Popen[bytes] | None = None
        self._turns, self._lock = ThreadPoolExecutor(1, "worker"), threading.Lock()
        self._is_closed = False

    def call(self, method: str, *arguments: Any) -> Any:
        """Return what the method does, or raise its error."""
        return self._turns.submit(self._call, method, arguments).result()

    def rest(self) -> None:
        """Free the networks' memory until the next call."""
        self._turns.submit(self._end).result()

    def close(self) -> None:
        """End the process for good, even in the middle of a call."""
        self._is_closed = True
        self._end()

    def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        messages: list[Any] = [(method, arguments)]
        with self._lock:
            if self._is_closed:
                raise InputError("This Labeller is closed. Make a new one.")
            if not self._process:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                self._process = start_python(__name__, **pipes)
                messages.insert(0, (logger.level, self._arguments))
            requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            for message in messages:
                pickle.dump(message, requests)
            requests.flush()
            result = pickle.load(replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self._end()
            raise InputError(_STOPPED) from error
        if isinstance(result, Exception):
            raise result
        return result

    def _end(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    if hasattr(os, "nice"):
        os.nice(5)  # so that the page stays quick
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of malformed EXIF, which does no harm
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies

    from paddlecls.labelling.networks import Networks

    with suppress(EOFError, BrokenPipeError):
        level, arguments = pickle.load(sys.stdin.buffer)
        logger.setLevel(level)
        networks = Networks(*arguments)
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                result = getattr(networks, method)(*arguments)
            except (InputError, OSError) as error:
                result = error
            pickle.dump(result, replies)
            replies.flush()
    os._exit(0)  # nobody is left to flush a reply to


if __name__ == "__main__":
    _serve()
