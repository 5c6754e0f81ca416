"""Downloads that go on where they stopped, and that appear only once they are whole and right."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import requests
from filelock import FileLock, Timeout

Span = tuple[int, int | None]  # the first byte, and the one after the last; None is the file's end
Read = Callable[[int, int | None], Iterable[bytes]]
Progress = Callable[[str, int | None, int], AbstractContextManager[Callable[[int], None]]]

_CONNECT_SECONDS = 5
_PAUSES_SECONDS = (0, 1, 3)  # before each further try that follows a fruitless one
_CHUNK_BYTES = 1 << 16
_MB = 10**6


class TransferError(OSError):
    """The server could not be reached, refused, broke off, or sent something else."""


class Layout(NamedTuple):
    """A file to be made: some bytes of its own, then spans of another file."""

    head: bytes
    spans: list[Span]

    def chunks(self, read: Read, skip: int = 0) -> Iterator[bytes]:
        """Yield the file's bytes, but for the first `skip`."""
        yield self.head[skip:]
        skip = max(0, skip - len(self.head))
        for start, stop in self.spans:
            if stop is None or start + skip < stop:
                yield from read(start + skip, stop)
            if stop is not None:
                skip = max(0, skip - (stop - start))


WHOLE = Layout(b"", [(0, None)])


class Remote:
    """A file on a web server, read in spans. A server that ignores ranges is read through once."""

    def __init__(
        self, url: str, patience: float = 15, tell: Callable[[str], None] = lambda _: None
    ) -> None:
        self.host = host_of(url)  # after a redirect, the host that it led to
        self.size: int | None = None
        self._url, self._patience, self._tell = url, patience, tell
        self._response: requests.Response | None = None
        self._chunks: Iterator[bytes] = iter(())
        self._held = b""  # received and not yet handed out; it starts at byte `_at`
        self._at = 0
        self._ignores_ranges = self._has_answered = False

    def read(self, start: int, stop: int | None) -> Iterator[bytes]:
        """Yield a span. Breaks are mended, but a server that never answered is tried only once."""
        pauses = iter(_PAUSES_SECONDS)
        while True:
            try:
                for chunk in self._read_once(start, stop):
                    start += len(chunk)
                    pauses = iter(_PAUSES_SECONDS)
                    yield chunk
                return
            except (requests.RequestException, TransferError) as error:
                self.close()
                if not self._has_answered or (pause := next(pauses, None)) is None:
                    raise TransferError(f"{self.host} {_in_words(error)}") from error
                time.sleep(pause)

    def close(self) -> None:
        """Hang up."""
        if self._response is not None:
            self._response.close()
        self._response, self._chunks, self._held = None, iter(()), b""

    def _read_once(self, start: int, stop: int | None) -> Iterator[bytes]:
        if self._response is None or not self._ignores_ranges or start < self._at:
            self._request(start, stop)
        while stop is None or self._at < stop:
            self._held = self._held or next(self._chunks, b"")
            if not self._held:
                if self._at < (stop or self.size or 0):
                    raise TransferError("broke off")
                return
            taken = self._held if stop is None else self._held[: stop - self._at]
            wanted = taken[max(0, start - self._at) :]
            self._held, self._at = self._held[len(taken) :], self._at + len(taken)
            if wanted:
                yield wanted

    def _request(self, start: int, stop: int | None) -> None:
        self.close()
        headers = {"Accept-Encoding": "identity"}
        if start or stop:
            headers["Range"] = f"bytes={start}-{stop - 1 if stop else ''}"
        response = self._response = requests.get(
            self._url,
            headers=headers,
            stream=True,
            timeout=(_CONNECT_SECONDS, self._patience),
            hooks={"response": self._note_redirect},
        )
        if response.status_code == 416 and stop is None:  # there is nothing past what we hold
            self._at = self.size = start
            return
        if response.status_code not in (200, 206):
            raise TransferError(f"answered {response.status_code} {response.reason}")
        self._ignores_ranges = response.status_code == 200
        if self._ignores_ranges:
            length = response.headers.get("Content-Length", "")
            is_plain = length.isdecimal() and "Content-Encoding" not in response.headers
            self._at, self.size = 0, int(length) if is_plain else None
        else:
            sent = re.fullmatch(
                r"bytes (\d+)-\d+/(\d+)?\*?", response.headers.get("Content-Range", "")
            )
            if not sent or int(sent[1]) > start:
                raise TransferError("sent another part of the file than was asked for")
            self._at, self.size = int(sent[1]), int(sent[2]) if sent[2] else None
        self._chunks, self._has_answered = response.iter_content(_CHUNK_BYTES), True

    def _note_redirect(self, response: requests.Response, **_: object) -> None:
        host = host_of(response.headers["Location"]) if response.is_redirect else ""
        if host and host != self.host:
            self._tell(f"{host_of(response.url)} hands the download on to {host}.")
            self.host = host


def host_of(url: str) -> str:
    """Return an address's host and port, and never its password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def download(
    remote: Remote,
    path: Path,
    is_right: Callable[[Path], bool],
    lay_out: Callable[[Read], Layout] = lambda _: WHOLE,
    progress: Progress | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> None:
    """Make `path` from `remote`, unless another process does so first."""
    partial = path.with_name(f".{path.name}.partial")  # one name, for the next try to find
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        tell("Waiting for another process, which is downloading the same file.")
        lock.acquire()
    try:
        if path.exists():
            return
        layout = lay_out(remote.read)
        # What an earlier try left may be at fault, so that case gets one more try, from the start.
        for _ in range(2 if partial.exists() else 1):
            _append(remote, layout, partial, progress or (lambda *_: nullcontext(lambda _: None)))
            if is_right(partial):
                partial.replace(path)
                return
            partial.unlink()
        raise TransferError(f"{remote.host} sent a damaged file, whose checksum is wrong")
    finally:
        remote.close()
        lock.release()


def _append(remote: Remote, layout: Layout, partial: Path, progress: Progress) -> None:
    done = partial.stat().st_size if partial.exists() else 0
    chunks = filter(None, layout.chunks(remote.read, done))
    chunk = next(chunks, b"")  # by now the size is known, and a dead server has left no file
    size = len(layout.head) + sum(
        (stop or remote.size or 0) - start for start, stop in layout.spans
    )
    with (
        progress("Downloading, in MB", size // _MB or None, done // _MB) as advance,
        partial.open("ab") as file,
    ):
        while chunk:
            file.write(chunk)
            advance((done + len(chunk)) // _MB - done // _MB)
            done += len(chunk)
            chunk = next(chunks, b"")
        file.flush()
        os.fsync(file.fileno())


def _in_words(error: Exception) -> str:
    for kind, words in (
        (requests.exceptions.SSLError, "could not be reached securely"),
        (requests.exceptions.ProxyError, "could not be reached through the proxy"),
        (requests.Timeout, "did not answer in time"),
        (requests.ConnectionError, "could not be reached"),
        (requests.TooManyRedirects, "redirects in a circle"),
        (requests.RequestException, "broke off"),
    ):
        if isinstance(error, kind):
            return words
    return str(error)
