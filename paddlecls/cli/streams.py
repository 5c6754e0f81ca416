"""The encoding of what the command prints."""

import codecs
import ctypes
import io
import os
import stat
import sys
from contextlib import suppress


def set_encodings() -> None:
    """Write what the reader expects, and escape any character that it has no code for."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=_encoding(stream), errors="backslashreplace")


def _encoding(stream: io.TextIOWrapper) -> str:
    """UTF-8, except that PowerShell and cmd read a pipe in their console's code page."""
    if os.environ.get("PYTHONIOENCODING"):
        return stream.encoding
    reads_utf8 = sys.flags.utf8_mode or "MSYSTEM" in os.environ  # Git Bash sets the latter
    with suppress(OSError, LookupError):
        page = _console_code_page()
        if page and not reads_utf8 and stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
            return codecs.lookup(f"cp{page}").name
    return "utf-8"


def _console_code_page() -> int:
    """Zero where there is no Windows console."""
    if sys.platform == "win32":
        return int(ctypes.windll.kernel32.GetConsoleOutputCP())
    return 0
