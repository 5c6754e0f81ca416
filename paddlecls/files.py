"""Writing files safely, and where the cache lives."""

import csv
import hashlib
import json
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

if TYPE_CHECKING:
    from paddlecls.downloads import Progress

# File systems allow 255 bytes, and a namesake needs room for its mark.
_LONGEST_NAME_BYTES = 240
_WINDOWS_DEVICE = re.compile(
    r"(?i)^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³])(?= *(\.|$))"
)


def cache_folder(name: str) -> Path:
    """Return a folder of the cache, which is safe to delete between runs."""
    folder = Path(os.environ.get("PADDLECLS_CACHE") or user_cache_path("paddlecls")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def scratch_folder() -> Path:
    """Return where large nameless files go: the cache, unless nothing can be written there."""
    with suppress(OSError):
        if os.access(folder := cache_folder("scratch"), os.W_OK):
            return folder
    return Path(tempfile.gettempdir())


@contextmanager
def draft_of(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yield a hidden name beside `path` that no other writer has, and remove what is left there."""
    draft = path.with_name(f".{secrets.token_hex(6)}.partial{suffix}")
    try:
        yield draft
    except OSError as error:
        if error.errno and str(error.filename or draft) == str(draft):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a path to write; it replaces `path` only once it is whole and on disk."""
    with draft_of(path) as partial:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def claim(draft: Path, path: Path) -> bool:
    """Give a finished draft the name `path`, unless that is taken. Tell whether it was free."""
    try:
        os.link(draft, path)  # unlike renaming, this never replaces a file
    except FileExistsError:
        return False
    except OSError:  # memory cards and some network drives have no links
        if os.path.lexists(path):
            return False
        draft.rename(path)
    return True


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
    """Return a file name for any text. What a file system would obey or refuse becomes %XX."""
    escaped = re.sub(
        r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$', lambda found: f"%{ord(found[0]):02X}", name
    )
    escaped = _WINDOWS_DEVICE.sub(r"\g<0>_", escaped) or "_"
    if len(_name_bytes(escaped)) <= _LONGEST_NAME_BYTES:
        return escaped
    suffix = re.search(r"(\.[A-Za-z0-9]{1,5})?$", escaped)
    end = f"-{short_digest(name)}{suffix[0] if suffix else ''}"
    return _name_bytes(escaped)[: _LONGEST_NAME_BYTES - len(end)].decode(errors="ignore") + end


def short_digest(content: str | bytes) -> str:
    """Return eight characters that tell namesakes apart."""
    data = _name_bytes(content) if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:8]


def _name_bytes(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def file_digest(path: Path, algorithm: str) -> str:
    """Return a file's checksum in hexadecimal."""
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def download(url: str, path: Path, md5: str, progress: "Progress | None" = None) -> None:
    """Fetch `url` to `path`, which appears only if its checksum is right. Raises OSError."""
    from paddlecls import downloads

    def is_right(got: Path) -> bool:
        return file_digest(got, "md5") == md5

    downloads.download(downloads.Remote(url), path, is_right, progress=progress)
