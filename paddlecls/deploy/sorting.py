"""Copying pictures into a folder a class."""

import hashlib
import io
from itertools import chain
from pathlib import Path

from paddlecls.data.decoding import Picture
from paddlecls.files import numbered, safe_name


def copy_into_class_folder(picture: Picture, label: str, destination: Path) -> None:
    """Copy under a free name, unless the same picture is already there."""
    content, name = picture.read(), Path(picture.name).name
    if not isinstance(content, bytes):  # from a data file such as CIFAR-10's
        buffer = io.BytesIO()
        picture.decode().save(buffer, "PNG")
        content, name = buffer.getvalue(), f"{name}.png"
    wanted = destination / safe_name(label) / name
    wanted.parent.mkdir(parents=True, exist_ok=True)
    # A digest, not a count, tells namesakes apart, so that a million files called 1.jpg stay quick.
    renamed = wanted.with_stem(f"{wanted.stem}-{hashlib.sha256(content).hexdigest()[:8]}")
    for path in chain([wanted], numbered(renamed, keep_suffix=True)):
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            if not path.is_file() or path.read_bytes() != content:
                continue
        return
