"""Folders and archives as one thing: a sorted list of files. Archives are read where they lie."""

import lzma
import os
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

from paddlecls import limits
from paddlecls.console import warn
from paddlecls.data.decoding import Picture, check_file_size, is_picture_name
from paddlecls.errors import InputError, PictureError
from paddlecls.files import scratch_folder

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_JUNK = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_ZIP_UTF8_FLAG = 0x800
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
# Every run's folder holds this file, which keeps its plots from being taken for photos.
RUN_MARK = ".paddlecls-run"

Members = dict[str, Callable[[], bytes]]


@dataclass(frozen=True)
class Tree:
    """The files under `root`, as relative paths with forward slashes."""

    root: Path
    files: list[str]
    members: Members | None = field(default=None, repr=False)  # set for an archive

    def picture(self, file: str) -> Picture:
        """Return one of the files. In an archive, its name is a path through the archive."""
        return Picture(self.name(file), self.members[file] if self.members else None)

    def name(self, file: str) -> str:
        """Return a file's whole path."""
        return self._prefix + file.replace("/", os.sep)

    @cached_property
    def _prefix(self) -> str:
        return os.path.join(self.root, "")

    @cached_property
    def picture_files(self) -> list[str]:
        """The files that are named like pictures."""
        return list(filter(is_picture_name, self.files))

    def read(self, file: str) -> bytes:
        """Return one file's bytes."""
        return self.members[file]() if self.members else (self.root / file).read_bytes()

    def unwrapped(self) -> "Tree":
        """Step into folders that hold nothing but one folder, which has lists or tables in it."""
        common = os.path.commonprefix(self.files).rpartition("/")[0]
        if not common:
            return self
        files = [file[len(common) + 1 :] for file in self.files]
        members = self.members and {file: self.members[f"{common}/{file}"] for file in files}
        return Tree(self.root / common, files, members)


def is_archive(path: Path) -> bool:
    """Tell whether `path` is a zip or tar file."""
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES) and path.is_file()


def stem(file: str) -> str:
    """Return a file's name without its folders and extension, faster than pathlib does."""
    return file.rpartition("/")[2].rpartition(".")[0]


def open_tree(path: Path, encoding: str | None = None) -> Tree:
    """List a folder or an archive."""
    if path.is_dir():
        return Tree(path, list(walk(path)))
    with _readable(path):
        members = (_zip_members if path.suffix.lower() == ".zip" else _tar_members)(path, encoding)
    return Tree(path, sorted(members, key=lambda file: file.split("/")), members)


def walk(root: Path) -> Iterator[str]:
    """Yield the files under a folder in sorted order, following links but never round a loop."""
    for number, file in enumerate(_walk(os.fspath(root), "", (os.path.realpath(root),))):
        _check_count(root, number)
        yield file


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    if prefix and any(entry.name == RUN_MARK for entry in entries):
        return
    for entry in entries:
        if _is_junk(entry.name):
            continue
        if entry.is_symlink() and not os.path.exists(entry.path):
            yield prefix + entry.name  # a dangling picture is reported when it is read
        elif entry.is_dir():
            real = os.path.realpath(entry.path)
            if not any(
                (outer + os.sep).startswith(real.rstrip(os.sep) + os.sep) for outer in above
            ):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif entry.is_file():
            yield prefix + entry.name


def _is_junk(name: str) -> bool:
    return name.startswith(".") or name in _JUNK or name.lower() in ("thumbs.db", "desktop.ini")


def _zip_members(path: Path, encoding: str | None) -> Members:
    archive = zipfile.ZipFile(path)
    _check_count(path, len(archive.filelist))
    _check_unpacked_size(path, sum(info.file_size for info in archive.filelist))
    members: Members = {}
    for info in archive.filelist:
        if info.flag_bits & 1:
            raise InputError(f"{path} has a password. Unpack it and give the folder.")
        if info.compress_type not in _ZIP_METHODS:
            method = "Deflate64" if info.compress_type == 9 else f"method {info.compress_type}"
            raise InputError(
                f"{path} is compressed with {method}, which Python "
                "cannot read. Unpack it (in Windows, 'Extract All') and give the folder."
            )
        name = info.filename
        if not info.flag_bits & _ZIP_UTF8_FLAG and name == info.orig_filename.replace(os.sep, "/"):
            name = _decode_name(path, info.orig_filename.encode("cp437"), encoding)
        is_link = info.external_attr >> 28 == 0o12
        if not is_link and not name.endswith(("/", "\\")) and (file := _inside(path, name)):
            members[file] = partial(_read_zipped, archive, info, f"{path}/{file}")
    return members


def _read_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str) -> bytes:
    check_file_size(name, info.file_size)
    try:
        with archive.open(info) as member:
            return member.read(info.file_size)
    except (*_DAMAGE, NotImplementedError) as error:
        raise PictureError(name, f"it cannot be unpacked ({error})") from error


def _tar_members(path: Path, encoding: str | None) -> Members:
    """Copy the members into one nameless file, as a compressed tar can only be read in order."""
    spool = tempfile.TemporaryFile(dir=scratch_folder())  # noqa: SIM115
    lock = threading.Lock()

    def read(name: str, start: int, size: int) -> bytes:
        check_file_size(name, size)
        with lock:
            spool.seek(start)
            return spool.read(size)

    members: Members = {}
    unpacked = 0
    with tarfile.open(path, encoding=encoding or "utf-8", errors="surrogateescape") as archive:
        for number, info in enumerate(archive):
            unpacked += info.size
            _check_count(path, number)
            _check_unpacked_size(path, unpacked)
            name = _decode_name(path, info.name.encode("utf-8", "surrogateescape"), None)
            if not (info.isreg() or info.islnk()) or not (file := _inside(path, name)):
                continue
            if info.islnk():  # tar stores a second name of one file as a link to the first
                if (first := _inside(path, info.linkname)) in members:
                    members[file] = members[first]
            elif content := archive.extractfile(info):
                members[file] = partial(read, f"{path}/{file}", spool.tell(), info.size)
                shutil.copyfileobj(content, spool)
    return members


def _decode_name(archive: Path, name: bytes, encoding: str | None) -> str:
    try:
        return name.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        raise InputError(
            f"The names in {archive} are not {encoding or 'UTF-8'}. Name their encoding: "
            "-o data.encoding=gbk for an archive made on Chinese Windows."
        ) from error


def _inside(archive: Path, name: str) -> str:
    """Return a member's clean path, or nothing if it is junk or points outside the archive."""
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts or PureWindowsPath(name).root:
        warn(f"Skipped {name} in {archive}: it points outside the archive.")
        return ""
    return "" if any(map(_is_junk, parts)) else "/".join(parts)


def _check_count(path: Path, count: int) -> None:
    if count > limits.FILES:
        raise InputError(f"{path} holds more than the limit of {limits.FILES:,} files. Split it.")


def _check_unpacked_size(path: Path, size: int) -> None:
    allowed = max(limits.FILE_BYTES, limits.ARCHIVE_RATIO * path.stat().st_size)
    if size > min(allowed, limits.ARCHIVE_BYTES):
        raise InputError(
            f"{path} unpacks to {size / 1e9:,.1f} GB or more. The limit is "
            f"{limits.ARCHIVE_BYTES // 10**9} GB, and {limits.ARCHIVE_RATIO} times the archive's "
            "own size. If you trust it, unpack it and give the folder."
        )


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, UnicodeDecodeError, NotImplementedError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{path} is not a whole archive ({cause}). Copy it again.") from error
