"""The one decoder: any ordinary picture becomes upright 8-bit RGB."""

import io
import os
import re
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from paddlecls import limits
from paddlecls.data.levels import Extent, Levels, extent_of, to_bytes
from paddlecls.errors import PictureError
from paddlecls.parallel import spans

Content = bytes | Image.Image | np.ndarray
Box = tuple[float, float, float, float]

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
    | {".avif", ".heic", ".heif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"}
)
# A list, because Pillow hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_BEHIND_TRANSPARENCY = (128, 128, 128, 255)  # black and white drawings both show on grey
_TOO_LARGE = f"the limit is {limits.PIXELS // 10**6} megapixels; make it smaller"
_SIXTEEN_BIT_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
LOSSLESS, UNKNOWN_COMPRESSION = 0, 1


class _Room:
    """Lets very large pictures be decoded only while their pixels together stay in the limit."""

    def __init__(self) -> None:
        self._taken = 0
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, pixels: int) -> Iterator[None]:
        pixels = pixels if pixels > limits.LARGE_PIXELS else 0
        with self._changed:
            self._changed.wait_for(lambda: self._taken + pixels <= limits.PIXELS)
            self._taken += pixels
        try:
            yield
        finally:
            with self._changed:
                self._taken -= pixels
                self._changed.notify_all()


_room = _Room()


@dataclass(frozen=True, slots=True)
class Picture:
    """A picture that has not been read yet. Without `fetch`, its name is its path."""

    name: str
    fetch: Callable[[], Content] | None = None

    def read(self) -> Content:
        """Return the file's bytes, or the picture held in memory."""
        try:
            if self.fetch:
                return self.fetch()
            check_file_size(self.name, os.stat(self.name).st_size)
            with open(self.name, "rb") as file:
                return file.read()
        except OSError as error:
            raise PictureError(self.name, error.strerror or str(error)) from error

    def preview(self, side: int, levels: Levels | None = None) -> Image.Image:
        """Return it for showing, with its longer side at `side`."""
        with decoding(self.read(), self.name, (side + 1) // 2, levels) as decoded:
            image = decoded.image
            width, height = (max(1, round(each * side / max(image.size))) for each in image.size)
            return image.resize((width, height), Image.Resampling.BILINEAR)


@dataclass(frozen=True, slots=True)
class Decoded:
    """A picture, with what its file says about it."""

    image: Image.Image
    frame: Box  # the part of `image` that is the picture: a reduced JPEG is rounded up
    size: tuple[int, int]  # upright width and height, before any reduction
    taken: float | None  # in seconds
    camera: str
    compression: int  # the same for two JPEGs of the same quality
    extent: Extent | None  # of a picture that is not 8-bit


def is_picture_name(name: str) -> bool:
    """Tell whether a file is named like a picture."""
    return name[name.rfind(".") :].lower() in SUFFIXES


def check_file_size(name: str, size: int) -> None:
    """Refuse a file too large to be one picture."""
    if size > limits.FILE_BYTES:
        raise PictureError(name, f"it is larger than the limit of {limits.FILE_BYTES >> 30} GB")


@contextmanager
def decoding(
    content: Content, name: str, side: int | None = None, levels: Levels | None = None
) -> Iterator[Decoded]:
    """Decode a picture, which counts against the pixels in flight until the block ends.

    A JPEG wanted at `side` pixels is decoded at no less than twice that.
    """
    with _explained(name, content):
        image, extent = _open(content, levels)
        size = image.size
        if size[0] * size[1] > limits.PIXELS:
            raise ValueError(f"it has {size[0]}×{size[1]} pixels and {_TOO_LARGE}")
        reduced = side and isinstance(content, bytes) and image.draft(None, (2 * side, 2 * side))
        excess = (image.width - reduced[1][2], image.height - reduced[1][3]) if reduced else (0, 0)
    with _room.taken(image.width * image.height):
        with _explained(name, content):
            values = _deep_values(image, content)
            orientation, taken, camera = _exif(image)
            compression = _compression(image)
            if image.format == "TIFF":  # Pillow turns these itself while loading
                orientation, size = 1, image.size
            if values is not None:
                image, extent = _from_values(values, levels)
            image = _to_rgb(image)
        if orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[orientation])
            size = size[::-1] if orientation > 4 else size
        frame = _frame(image, excess, orientation)
        yield Decoded(image, frame, size, taken, camera, compression, extent)


def decode(
    content: Content, name: str, side: int | None = None, levels: Levels | None = None
) -> Decoded:
    """Decode one picture to keep."""
    with decoding(content, name, side, levels) as decoded:
        return decoded


@contextmanager
def _explained(name: str, content: Content) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise PictureError(name, "it is not a picture" if content else "it is empty") from error
    except Image.DecompressionBombError as error:
        raise PictureError(
            name, "it has too many pixels for its format; make it smaller"
        ) from error
    except Exception as error:  # damaged files make decoders raise nearly anything
        raise PictureError(name, str(error) or type(error).__name__) from error


def _frame(upright: Image.Image, excess: tuple[float, float], orientation: int) -> Box:
    """The excess lay at the right and the bottom before the picture was turned."""
    across, down = excess[::-1] if orientation > 4 else excess
    left = across if orientation in (2, 3, 6, 7) else 0
    top = down if orientation in (3, 4, 7, 8) else 0
    return (
        left,
        top,
        min(upright.width, upright.width - across + left),
        min(upright.height, upright.height - down + top),
    )


def _open(content: Content, levels: Levels | None) -> tuple[Image.Image, Extent | None]:
    if isinstance(content, np.ndarray):
        return _from_array(content, levels)
    return content if isinstance(content, Image.Image) else open_file(content), None


def open_file(content: bytes) -> Image.Image:
    """Ask the plug-ins directly: Image.open applies a pixel limit that is the host's to set."""
    if content[4:8] == b"ftyp" and b"avif" not in content[8:32]:
        return _heif_plugin()(io.BytesIO(content), "")
    for kind in _FORMATS:
        if kind not in Image.OPEN:
            Image.preinit() if kind in _FORMATS[:5] else Image.init()
        plugin, accepts = Image.OPEN[kind]
        if accepts and accepts(content[:16]) is True:
            try:
                return plugin(io.BytesIO(content), "")
            except (SyntaxError, IndexError, TypeError, struct.error):
                break
            except Image.DecompressionBombError:
                if kind != "JPEG":
                    raise
                return _open_large_jpeg(content, plugin)
    raise UnidentifiedImageError


def _open_large_jpeg(content: bytes, plugin: Any) -> Image.Image:
    """A 200-megapixel phone's photo passes Pillow's limit, so its header is shown one pixel."""
    at = 2
    while content[at + 1] not in (0xC0, 0xC1, 0xC2):  # the segment that gives the size
        at += 2 + int.from_bytes(content[at + 2 : at + 4], "big")
    size = struct.unpack_from(">HH", content, at + 5)[::-1]
    image = plugin(io.BytesIO(content[: at + 5] + b"\0\1\0\1" + content[at + 9 :]), "")
    image._size, image.fp = size, io.BytesIO(content)
    image.tile = [tile._replace(extents=(0, 0, *size)) for tile in image.tile]
    return image


@cache
def _heif_plugin() -> Callable[[io.BytesIO, str], Image.Image]:
    from pi_heif import HeifImageFile

    return HeifImageFile


def _from_array(array: np.ndarray, levels: Levels | None) -> tuple[Image.Image, Extent | None]:
    array = channels_last(array)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"an array of shape {array.shape} is not one grey, RGB or RGBA picture")
    image, extent = _from_values(array, levels)
    expects_negatives = levels and levels.get("float", (0, 0))[0] < 0
    if extent and extent.low < -0.1 and extent.high < 10 and not expects_negatives:
        raise ValueError("it has negative values; pass pixels that are not normalised")
    return image, extent


def channels_last(array: np.ndarray) -> np.ndarray:
    """Turn one picture of shape (channels, height, width) round; leave any other as it is."""
    is_planar = array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4
    return array.transpose(1, 2, 0) if is_planar else array


def _from_values(values: np.ndarray, levels: Levels | None) -> tuple[Image.Image, Extent | None]:
    if values.dtype in (np.uint8, np.bool_):
        return Image.fromarray(values), None
    extent = extent_of(values[..., :3] if values.ndim == 3 else values)
    pixels = to_bytes(values, extent, levels)
    if values.shape[2:] == (4,):  # opacity has a scale of its own
        pixels[..., 3] = to_bytes(values[..., 3], extent_of(values[..., 3]), None)
    return Image.fromarray(pixels), extent


def _deep_values(image: Image.Image, content: Content) -> np.ndarray | None:
    """Load the picture, and return its values if they have more than 8 bits."""
    for codec, _, offset, arguments in getattr(image, "tile", ()):
        if (
            codec == "ppm"
            and image.mode == "RGB"
            and arguments[1] > 255
            and isinstance(content, bytes)
        ):
            values = np.frombuffer(content, ">u2", 3 * image.width * image.height, offset)
            full = values * (65535 / arguments[1])  # as Pillow scales a grey one
            return full.round().astype(np.uint16).reshape(image.height, image.width, 3)
    is_deep_colour = any(
        _SIXTEEN_BIT_COLOUR.search(str(t.args)) for t in getattr(image, "tile", ())
    )
    image.load()
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        return np.asarray(image)
    if not (is_deep_colour and isinstance(content, bytes)):
        return None

    # Pillow keeps only each value's high byte. Told the other byte order, it keeps the low one.
    def swapped(mode: str) -> str:
        return _SIXTEEN_BIT_COLOUR.sub(lambda m: m[1] + ("L" if m[2] == "B" else "B"), mode)

    again = open_file(content)
    again.tile = [  # type: ignore[attr-defined]
        tile._replace(
            args=swapped(tile.args)
            if isinstance(tile.args, str)
            else (swapped(tile.args[0]), *tile.args[1:])
        )
        for tile in again.tile  # type: ignore[attr-defined]
    ]
    return np.asarray(image, np.uint16) << 8 | np.asarray(again)


def _compression(image: Image.Image) -> int:
    if tables := getattr(image, "quantization", None):
        return zlib.crc32(str(sorted(tables.items())).encode())
    return UNKNOWN_COMPRESSION if image.format in ("WEBP", "AVIF", "HEIF", "GIF") else LOSSLESS


def _exif(image: Image.Image) -> tuple[int, float | None, str]:
    orientation, taken, camera = 1, None, ""
    try:
        if exif := image.getexif():
            orientation = int(exif.get(ExifTags.Base.Orientation, 1))
            details = exif.get_ifd(ExifTags.IFD.Exif)
            camera = (
                f"{exif.get(ExifTags.Base.Model)} {details.get(ExifTags.Base.BodySerialNumber)}"
            )
            stamp = details[ExifTags.Base.DateTimeOriginal][:19].replace(":", "-", 2)
            taken = (datetime.fromisoformat(stamp) - datetime(1970, 1, 1)).total_seconds()
    except Exception:  # malformed EXIF says nothing, and the picture itself is fine
        pass
    return orientation, taken, camera


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        opaque = Image.new("RGB", image.size)
        # In strips: compositing holds the GIL, and would need three copies of the whole.
        for rows in spans(image.height, 256):
            strip = image.crop((0, rows.start, image.width, rows.stop)).convert("RGBA")
            ground = Image.new("RGBA", strip.size, _BEHIND_TRANSPARENCY)
            opaque.paste(Image.alpha_composite(ground, strip), (0, rows.start))
        return opaque
    return image if image.mode == "RGB" else image.convert("RGB")
