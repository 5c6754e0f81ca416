"""The one decoder: any ordinary picture becomes upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from paddlecls import limits
from paddlecls.errors import PictureError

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

# Pillow refuses at twice its setting, and only warns below that.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or limits.PIXELS, limits.PIXELS // 2)
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin|JpegImagePlugin)$")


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

    def decode(self, side: int | None = None) -> Image.Image:
        """Read and decode it."""
        return decode(self.read(), self.name, side).image


@dataclass(frozen=True, slots=True)
class Decoded:
    """A picture, with what its file says about it."""

    image: Image.Image
    frame: Box  # the part of `image` that is the picture: a reduced JPEG is rounded up
    size: tuple[int, int]  # upright width and height, before any reduction
    taken: float | None  # in seconds
    camera: str


def is_picture_name(name: str) -> bool:
    """Tell whether a file is named like a picture."""
    return name[name.rfind(".") :].lower() in SUFFIXES


def check_file_size(name: str, size: int) -> None:
    """Refuse a file too large to be one picture."""
    if size > limits.FILE_BYTES:
        raise PictureError(name, f"it is larger than the limit of {limits.FILE_BYTES >> 30} GB")


def decode(content: Content, name: str, side: int | None = None) -> Decoded:
    """Decode a picture. A JPEG wanted at `side` pixels is decoded at no less than twice that."""
    try:
        image = _open(content)
        width, height = image.size
        if width * height > limits.PIXELS:
            raise ValueError(f"it has {width}×{height} pixels and {_TOO_LARGE}")
        reduced = side and isinstance(content, bytes) and image.draft(None, (2 * side, 2 * side))
        excess = (image.width - reduced[1][2], image.height - reduced[1][3]) if reduced else (0, 0)
        wide_colour = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
        image.load()
        orientation, taken, camera = _exif(image)
        if image.format == "TIFF":  # Pillow turns these itself while loading
            orientation, (width, height) = 1, image.size
        image = _to_rgb(image, wide_colour)
    except UnidentifiedImageError as error:
        raise PictureError(name, "it is not a picture" if content else "it is empty") from error
    except Image.DecompressionBombError as error:
        raise PictureError(name, f"it has too many pixels: {_TOO_LARGE}") from error
    except Exception as error:  # damaged files make decoders raise nearly anything
        raise PictureError(name, str(error) or type(error).__name__) from error
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        width, height = (height, width) if orientation > 4 else (width, height)
    return Decoded(image, _frame(image, excess, orientation), (width, height), taken, camera)


def fitted(image: Image.Image, side: int) -> Image.Image:
    """Resize for showing, so that the longer side is `side`."""
    width, height = (max(1, round(each * side / max(image.size))) for each in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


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


def _open(content: Content) -> Image.Image:
    if isinstance(content, Image.Image):
        return content
    if isinstance(content, np.ndarray):
        return _from_array(content)
    is_heif = content[4:8] == b"ftyp" and b"avif" not in content[8:32]
    return Image.open(io.BytesIO(content), formats=_heif() if is_heif else _FORMATS)


@cache
def _heif() -> tuple[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    return ("HEIF",)


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"an array of shape {array.shape} is not one grey, RGB or RGBA picture")
    if array.dtype.kind == "f" and array.min() < -0.01:
        raise ValueError("it has negative values; pass pixels that are not normalised")
    return Image.fromarray(_to_bytes(array))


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


def _to_rgb(image: Image.Image, wide_colour: bool) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    elif wide_colour and image.mode == "RGB" and np.asarray(image).max() < 16:
        image = image.point(lambda level: level * 17)  # 12-bit data, of which Pillow kept 4 bits
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, _BEHIND_TRANSPARENCY)
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale by the narrowest usual range that holds the values, or else by their own range."""
    if values.dtype == np.uint8:
        return values
    usual_tops = (255, 4095, 65535) if values.dtype.kind in "iu" else (1, 255)
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    fitting = [top for top in usual_tops if low >= -0.01 and high <= top + 0.01]
    if fitting:
        low, high = 0, fitting[0]
    return ((values - low) * (255 / (high - low or 1))).round().clip(0, 255).astype(np.uint8)
