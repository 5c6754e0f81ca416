"""Finding published files: in a carried folder, in Hugging Face's cache, or by download.

Hugging Face's variables are read at each call, so that a notebook can set one and try again.
"""

import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import quote

from paddlecls.console import notice, progress
from paddlecls.errors import InputError, suggest
from paddlecls.files import atomically, file_digest
from paddlecls.registry import PRETRAINED, Published

_HUGGING_FACE = "https://huggingface.co"
_CARRY = (
    "run 'paddlecls weights FOLDER' where there is a network, carry that folder here, "
    "and set PADDLECLS_WEIGHTS to its path."
)


class DownloadError(InputError):
    """A published file is not on this machine, and could not be downloaded."""


def weights_file(name: str) -> Path:
    """Return the published weights of a backbone, downloading them the first time."""
    return fetch(_published(name))


def fetch(published: Published) -> Path:
    """Return a file with all that `published` needs: the whole, or only its prefix's arrays."""
    carried = os.environ.get("PADDLECLS_WEIGHTS")
    if carried and (path := Path(carried) / _carried_name(published)).is_file():
        status = path.stat()
        if _digest(path, status.st_size, status.st_mtime_ns) not in _checksums(published):
            raise InputError(
                f"{path} is damaged, or is not the file of {published.repository} that this "
                "paddlecls uses. Copy it again, or gather it anew with 'paddlecls weights FOLDER'."
            )
        return path
    folder = _snapshot(published)
    if (whole := folder / published.file).is_file():
        return whole
    path = folder / _kept_name(published)
    return path if path.is_file() else _download(published, path)


def gather_weights(folder: Path, names: Iterable[str]) -> None:
    """Put weights in one folder, to carry to a machine with no network."""
    for published in [_published(name) for name in names]:
        gather(folder, published)


def gather(folder: Path, published: Published) -> None:
    """Put one file in such a folder: only the part that is needed, where that is pinned."""
    from paddlecls.weight_parts import part_of

    folder.mkdir(parents=True, exist_ok=True)
    source = fetch(published)
    damaged = InputError(f"{source} is damaged. Delete it, and try again.")
    with atomically(folder / _carried_name(published)) as partial:
        if published.part_sha256:
            try:
                with partial.open("wb") as file:
                    file.writelines(part_of(source, published.prefix))
            except ValueError as error:
                raise damaged from error
        else:
            shutil.copyfile(source, partial)
        if not _is_right(published, partial):
            raise damaged


def _published(name: str) -> Published:
    if name not in PRETRAINED:
        raise InputError(
            f"There are no pretrained weights for '{name}'. {suggest(name, PRETRAINED)}"
        )
    return PRETRAINED[name]


def _kept_name(published: Published) -> str:
    return published.prefix * bool(published.part_sha256) + published.file


def _carried_name(published: Published) -> str:
    for name, weights in PRETRAINED.items():
        if weights == published:
            return f"{name}.safetensors"
    return f"{published.repository}/{_kept_name(published)}".replace("/", "--")


def _checksums(published: Published) -> tuple[str, str]:
    return published.sha256, published.part_sha256


def _is_right(published: Published, path: Path) -> bool:
    return file_digest(path, "sha256") == (published.part_sha256 or published.sha256)


@cache
def _digest(path: Path, *_version: int) -> str:
    return file_digest(path, "sha256")


def _snapshot(published: Published) -> Path:
    """The folder in which Hugging Face's own library keeps this revision."""
    get = os.environ.get
    home = get("HF_HOME") or os.path.join(get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    hub = get("HF_HUB_CACHE") or get("HUGGINGFACE_HUB_CACHE") or os.path.join(home, "hub")
    return Path(
        os.path.expandvars(os.path.expanduser(hub)),
        f"models--{published.repository.replace('/', '--')}",
        "snapshots",
        published.revision,
    )


def _download(published: Published, path: Path) -> Path:
    what = f"{published.file} of {published.repository}"
    if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
        raise DownloadError(
            f"{what} is not on this machine, and HF_HUB_OFFLINE is set. Unset it; or {_CARRY}"
        )
    from paddlecls.downloads import WHOLE, Layout, Read, Remote, TransferError, download
    from paddlecls.weight_parts import part_layout

    endpoint = os.environ.get("HF_ENDPOINT", "").strip().rstrip("/") or _HUGGING_FACE
    if not re.fullmatch(r"(?i)https?://([^\[\]\s]+|\[[0-9a-f:]+\]\S*)", endpoint):
        raise InputError("HF_ENDPOINT should be an address that starts with https://. Correct it.")
    is_mirror = endpoint != _HUGGING_FACE
    patience = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    # A plain request, so never Xet. Redirects are the mirror's own choice, and are followed aloud.
    remote = Remote(
        f"{endpoint}/{published.repository}/resolve/{published.revision}/{quote(published.file)}",
        int(patience) if patience.isdecimal() and int(patience) else 15,
        notice if is_mirror else lambda _: None,
    )

    def lay_out(read: Read) -> Layout:
        notice(f"Downloading {what} from {remote.host}, this once.")
        try:
            return part_layout(read, published.prefix) if published.part_sha256 else WHOLE
        except ValueError as error:
            raise TransferError(f"{remote.host} sent something else than the file") from error

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        download(remote, path, lambda got: _is_right(published, got), lay_out, progress, notice)
    except TransferError as error:
        setting = '$env:HF_ENDPOINT="{}"' if os.name == "nt" else "export HF_ENDPOINT={}"
        mirror = (
            "name another mirror in HF_ENDPOINT"
            if is_mirror
            else f"use a mirror ({setting.format('https://hf-mirror.com')})"
        )
        raise DownloadError(
            f"{what} could not be downloaded: {error}. "
            f"Try again, which goes on where it stopped; or {mirror}; or {_CARRY}"
        ) from error
    except OSError as error:
        raise DownloadError(
            f"{what} could not be saved in {path.parent} ({error.strerror or error}). "
            "Make room there, or set HF_HOME to a folder that you can write to."
        ) from error
    return path
