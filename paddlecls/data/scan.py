"""One pass that decodes every picture before anything depends on it. It needs no labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from paddlecls.console import count, notice, progress, warn
from paddlecls.data.decoding import Picture, decoding
from paddlecls.data.levels import ORDINARY, Extent, Levels, settle
from paddlecls.data.stores import ContentCache, PixelStore, RowStore, content_digest
from paddlecls.data.thumbnails import THUMBNAIL_BYTES, thumbnail
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError, PictureError
from paddlecls.parallel import ordered_map, spans

FACTS = np.dtype(
    [
        ("digest", "V16"),
        ("width", "i4"),
        ("height", "i4"),
        ("taken", "f8"),
        ("camera", "V8"),
        ("compression", "u4"),
    ]
)
_WORTH_CACHING_BYTES = 8_000
_SIDE_WHEN_ONLY_LOOKING = 96


@dataclass(frozen=True)
class Scan:
    """The readable ones of some pictures, and what was seen of each."""

    pictures: list[Picture]
    readable: np.ndarray  # their positions among those that were scanned
    facts: np.ndarray  # of dtype FACTS
    levels: Levels
    unreadable: list[PictureError]
    _thumbnails: RowStore
    _stores: list[PixelStore]

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def preprocess(self) -> Preprocess:
        """How the first store's pixels were made."""
        return self._stores[0].preprocess

    def resized(self, size: tuple[int, int]) -> "Scan":
        """Return the same scan with pixels of another size, which are decoded when asked for."""
        return replace(self, _stores=[self._stores[0].resized(size)])

    def thumbnails(self, rows: np.ndarray) -> np.ndarray:
        """Return some pictures' thumbnails."""
        return self._thumbnails[self.readable[rows]]

    def pixels(self, rows: np.ndarray, store: int = 0) -> np.ndarray:
        """Return some resized pictures, as bytes of shape (N, height, width, 3)."""
        return self._stores[store][self.readable[rows]]

    def decoded_digests(self, rows: np.ndarray) -> np.ndarray:
        """Return the digests of the bytes that `pixels` last decoded."""
        return self._stores[0].digests[self.readable[rows]]

    def name_unreadable(self) -> None:
        """Name and count the files that are left out, and stop if none is left."""
        for error in self.unreadable:
            warn(f"Unreadable: {error}")
        if not self.pictures:
            raise InputError("None of the pictures can be read. Check that they were copied whole.")
        if self.unreadable:
            warn(f"Left out {count(len(self.unreadable), 'unreadable file')}.")


def scan(
    pictures: Sequence[Picture],
    preprocesses: Sequence[Preprocess] = (),
    levels: Levels | None = None,
    settling: np.ndarray | None = None,
    one_pass: bool = False,
) -> Scan:
    """Decode every picture on all cores, and keep its pixels under each of `preprocesses`.

    Without `levels`, they are measured on the pictures where `settling` is true, or on all.
    With `one_pass` the pixels are wanted once at most: none goes to disk, and a large file that an
    earlier run has seen is only read.
    """
    scanner = Scanner(pictures, preprocesses, one_pass)
    scanner.look_at(np.arange(len(pictures)), levels)
    if levels is None:
        extents = scanner.extents
        levels = settle(extents.values()) | settle(
            extent for row, extent in extents.items() if settling is None or settling[row]
        )
        for kind, (low, high) in levels.items():
            if (low, high) not in ORDINARY:
                notice(
                    f"In {kind} pictures, {low:g} is taken as black and {high:g} as white. "
                    "-o data.levels=[LOW,HIGH] sets another range."
                )
        scanner.look_at(np.array(sorted(extents), int), levels)
    readable = np.setdiff1d(np.arange(len(pictures)), list(scanner.errors))
    return Scan(
        [pictures[row] for row in readable],
        readable,
        scanner.facts[readable],
        levels,
        [scanner.errors[row] for row in sorted(scanner.errors)],
        scanner.thumbnails,
        scanner.stores,
    )


class Scanner:
    def __init__(
        self, pictures: Sequence[Picture], preprocesses: Sequence[Preprocess], one_pass: bool
    ) -> None:
        self._pictures = pictures
        self.stores = [PixelStore(each, pictures, not one_pass) for each in preprocesses]
        self._side = preprocesses[0].decode_side if preprocesses else _SIDE_WHEN_ONLY_LOOKING
        self._cache = ContentCache(f"scan-{self._side}") if one_pass else None
        self.facts = np.zeros(len(pictures), FACTS)
        self.thumbnails = RowStore(len(pictures), (THUMBNAIL_BYTES,), np.uint8)
        self.extents: dict[int, Extent] = {}
        self.errors: dict[int, PictureError] = {}

    def look_at(self, rows: np.ndarray, levels: Levels | None) -> None:
        for store in self.stores:
            store.preprocess = replace(store.preprocess, levels=dict(levels or {}))

        def look_at_some(span: slice) -> int:
            for row in rows[span].tolist():
                try:
                    seen = self._look(row, levels)
                except PictureError as error:
                    self.errors[row] = PictureError(error.name, error.reason)  # without its frames
                    continue
                self.facts[row] = np.frombuffer(seen, FACTS, count=1)[0]
                self.thumbnails.put([row], [np.frombuffer(seen, np.uint8, offset=FACTS.itemsize)])
            return span.stop - span.start

        with progress("Reading pictures", len(rows)) as advance:
            for done in ordered_map(look_at_some, spans(len(rows), min(64, 1 + len(rows) // 64))):
                advance(done)

    def _look(self, row: int, levels: Levels | None) -> bytes:
        """Return the picture's facts and thumbnail."""
        picture = self._pictures[row]
        content = picture.read()
        digest = content_digest(content)
        is_large = isinstance(content, bytes) and len(content) > _WORTH_CACHING_BYTES
        if self._cache and is_large and (known := self._cache.get(digest)):
            return known
        with decoding(content, picture.name, self._side, levels) as decoded:
            for store in self.stores:
                if row < store.capacity and store.preprocess.decode_side == self._side:
                    store.keep(row, store.preprocess.resize(decoded.image), digest)
            camera = hashlib.sha256(decoded.camera.encode(errors="replace")).digest()[:8]
            taken = np.nan if decoded.taken is None else decoded.taken
            facts = np.array((digest, *decoded.size, taken, camera, decoded.compression), FACTS)
            seen = facts.tobytes() + thumbnail(decoded)
        if decoded.extent:  # its thumbnail depends on the set's levels, so it is never cached
            self.extents[row] = decoded.extent
        elif self._cache and is_large:
            self._cache.put([(digest, seen)])
        return seen
