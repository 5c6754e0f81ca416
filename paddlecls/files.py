"""Writing files safely, and where the cache lives."""

import csv
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from paddlecls.errors import InputError


def cache_folder(name: str) -> Path:
    """Return a folder of the cache, which is safe to delete between runs."""
    folder = Path(os.environ.get("PADDLECLS_CACHE") or user_cache_path("paddlecls")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically, keeping the bytes of file names that are not Unicode."""
    with atomically(path) as partial:
        partial.write_bytes(text.encode("utf-8", "surrogateescape"))


def write_json(path: Path, value: object) -> None:
    """Write readable JSON atomically."""
    text = json.dumps(value, ensure_ascii=False, indent=2) + "\n"
    write_text(path, text.encode("utf-8", "backslashreplace").decode())


@contextmanager
def spreadsheet(path: Path, header: Iterable[str]) -> Iterator[Callable[[Iterable[Any]], None]]:
    """Yield a function that adds a row to a CSV which Excel opens as UTF-8 and never runs."""
    with (
        atomically(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        yield lambda row: writer.writerow(map(_inert, row))


def _inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula else cell


def numbered(path: Path, keep_suffix: bool = False) -> Iterator[Path]:
    """Yield `path`, then its siblings numbered from 2."""
    stem, suffix = (path.stem, path.suffix) if keep_suffix else (path.name, "")
    yield path
    for number in count(2):
        yield path.with_name(f"{stem}-{number}{suffix}")


def new_folder(wanted: Path) -> Path:
    """Make `wanted`, or its first free numbered sibling, even if two processes ask at once."""
    wanted.parent.mkdir(parents=True, exist_ok=True)
    candidates = numbered(wanted)
    while True:
        folder = next(candidates)
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def safe_name(name: str) -> str:
    """Return a folder name for any text. What a file system would obey or refuse becomes %XX."""
    escaped = re.sub(
        r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', lambda found: f"%{ord(found[0]):02X}", name
    )
    return (
        f"{escaped}_"
        if not escaped or re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", escaped)
        else escaped
    )


def file_digest(path: Path, algorithm: str) -> str:
    """Return a file's checksum in hexadecimal."""
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def download(url: str, path: Path, md5: str) -> None:
    """Fetch `url` to `path`, which appears only if its checksum is right."""
    import urllib.request

    with atomically(path) as partial:
        with urllib.request.urlopen(url, timeout=10) as response, partial.open("wb") as file:
            shutil.copyfileobj(response, file)
        if file_digest(partial, "md5") != md5:
            raise InputError(f"{url} arrived damaged (its checksum is wrong). Try again.")
