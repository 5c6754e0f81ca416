"""Cutting some arrays out of a safetensors file, without reading the others."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from paddlecls.downloads import Layout, Read, Span

_LONGEST_HEADER = 100 * 10**6  # the format's own limit


def part_layout(read: Read, prefix: str) -> Layout:
    """Lay out a file of the arrays whose names start with `prefix`. Bad input raises ValueError.

    The registry pins the checksums of these files, so their bytes must never change.
    """
    length = int.from_bytes(b"".join(read(0, 8)), "little")
    if not 0 < length <= _LONGEST_HEADER:
        raise ValueError("it has no safetensors header")
    header = json.loads(b"".join(read(8, 8 + length)))
    kept, size = {}, 0
    spans: list[Span] = []
    try:
        names = [name for name in header if name.startswith(prefix) and name != "__metadata__"]
        for name in sorted(names, key=lambda name: header[name]["data_offsets"]):
            start, stop = (8 + length + offset for offset in header[name]["data_offsets"])
            kept[name] = {
                "dtype": header[name]["dtype"],
                "shape": header[name]["shape"],
                "data_offsets": [size, size + stop - start],
            }
            size += stop - start
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("its header is not that of safetensors") from error
    text = json.dumps(kept, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return Layout(len(text).to_bytes(8, "little") + text, spans)


def part_of(path: Path, prefix: str) -> Iterator[bytes]:
    """Yield the bytes of that file, for a whole file on disk."""
    read = partial(_read, path)
    return part_layout(read, prefix).chunks(read)


def _read(path: Path, start: int, stop: int | None) -> Iterator[bytes]:
    stop = path.stat().st_size if stop is None else stop
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(1 << 20, stop - file.tell())):
            yield chunk
