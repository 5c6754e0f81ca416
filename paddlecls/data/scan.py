"""One pass that decodes every picture before anything depends on it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from paddlecls.console import count, notice, progress
from paddlecls.data.decoding import Content, Picture, decode
from paddlecls.data.duplicates import THUMBNAIL_BYTES, thumbnail
from paddlecls.data.imageset import ImageSet
from paddlecls.data.stores import ContentCache, PixelStore, RowStore
from paddlecls.errors import InputError, PictureError
from paddlecls.parallel import ordered_map, spans

FACTS = np.dtype(
    [
        ("digest", "V16"),
        ("width", "i4"),
        ("height", "i4"),
        ("taken", "f8"),
        ("camera", "V8"),
        ("row", "i8"),
    ]
)
_WORTH_CACHING_BYTES = 100_000
_SIDE_WHEN_ONLY_LOOKING = 96


@dataclass(frozen=True)
class Scan:
    """The readable pictures of a set, and what was seen of each."""

    images: ImageSet
    facts: np.ndarray  # of dtype FACTS; `row` is the picture's place in `thumbnails`
    thumbnails: RowStore
    unreadable: list[PictureError]


def content_digest(content: Content) -> bytes:
    """Return 16 bytes that identify a picture's exact content."""
    if not isinstance(content, bytes):
        is_palette = isinstance(content, Image.Image) and content.mode == "P"
        array = np.asarray(content.convert("RGBA") if is_palette else content)  # type: ignore[union-attr]
        content = f"{array.shape}{array.dtype}".encode() + array.tobytes()
    return hashlib.sha256(content).digest()[:16]


def scan(images: ImageSet, stores: Sequence[PixelStore] = (), cached: bool = False) -> Scan:
    """Decode every picture on all cores, leaving resized pixels in `stores`.

    With `cached`, a large file that an earlier run has seen is only read, not decoded.
    """
    sides = [store.preprocess.decode_side for store in stores] or [_SIDE_WHEN_ONLY_LOOKING]
    cache = ContentCache(f"survey-1-{sides[0]}") if cached else None
    facts = np.zeros(len(images), FACTS)
    thumbnails = RowStore(len(images), (THUMBNAIL_BYTES,), np.uint8)

    def look(picture: Picture) -> bytes:
        content = picture.read()
        digest = content_digest(content)
        is_large = isinstance(content, bytes) and len(content) > _WORTH_CACHING_BYTES
        if cache and is_large and (known := cache.get(digest)):
            return known
        decoded = decode(content, picture.name, sides[0])
        for store, side in zip(stores, sides, strict=False):
            if not store.is_full:
                image = (
                    decoded.image if side == sides[0] else decode(content, picture.name, side).image
                )
                store.keep(picture, store.preprocess.resize(image))
        camera = hashlib.sha256(decoded.camera.encode(errors="replace")).digest()[:8]
        taken = np.nan if decoded.taken is None else decoded.taken
        record = np.array((digest, *decoded.size, taken, camera, 0), FACTS)
        seen = record.tobytes() + thumbnail(decoded)
        if cache and is_large:
            cache.put([(digest, seen)])
        return seen

    def look_at(span: slice) -> tuple[int, list[tuple[int, PictureError]]]:
        failures = []
        for row in range(span.start, span.stop):
            try:
                seen = look(images.pictures[row])
            except PictureError as error:
                failures.append((row, PictureError(error.name, error.reason)))  # without its frames
                continue
            facts[row] = np.frombuffer(seen, FACTS, count=1)[0]
            thumbnails.put([row], [np.frombuffer(seen, np.uint8, offset=FACTS.itemsize)])
        return span.stop - span.start, failures

    unreadable: dict[int, PictureError] = {}
    shares = spans(len(images), min(64, 1 + len(images) // 64))
    with progress("Reading pictures", len(images)) as advance:
        for done, failures in ordered_map(look_at, shares):
            unreadable.update(failures)
            advance(done)
    facts["row"] = np.arange(len(images))
    good = np.setdiff1d(facts["row"], list(unreadable))
    return Scan(images.take(good), facts[good], thumbnails, list(unreadable.values()))


def name_unreadable(errors: Sequence[PictureError], readable: int) -> None:
    """Name and count the files that are left out, and stop if none is left."""
    for error in errors:
        notice(f"Unreadable: {error}")
    if not readable:
        raise InputError("None of the pictures can be read. Check that they were copied whole.")
    if errors:
        notice(f"Left out {count(len(errors), 'unreadable file')}.")
