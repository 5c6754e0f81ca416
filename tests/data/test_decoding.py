import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from paddlecls.data.decoding import decode
from paddlecls.errors import PictureError
from tests.helpers import SHARED, encoded, needs_shared, photo, python

PHOTO = photo()
GREY = np.asarray(PHOTO.convert("L"))
STORED_AS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 2, 6, 4)), strict=True))


def distance(content, reference):
    found = np.asarray(decode(content, "x").image, float)
    return np.abs(found - np.asarray(reference.convert("RGB"))).mean()


def png(width, height, depth, rows):
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF", "PPM")]
    + [("CMYK", "JPEG"), ("RGBA", "PNG"), ("L", "JPEG"), ("LA", "PNG"), ("P", "PNG")],
)
def test_formats_and_modes(mode, kind):
    assert distance(encoded(PHOTO.convert(mode), kind), PHOTO.convert(mode)) < 9


def test_heic(tmp_path):
    pillow_heif.from_pillow(PHOTO).save(tmp_path / "a.heic", quality=90)
    assert distance((tmp_path / "a.heic").read_bytes(), PHOTO) < 7


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_sideways_photos_come_upright(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(PHOTO.transpose(STORED_AS[orientation]), kind, exif=exif)
    assert distance(content, PHOTO) < 7
    assert decode(content, "x").size == PHOTO.size


def test_malformed_exif_is_ignored():
    assert distance(encoded(PHOTO, exif=b"Exif\0\0nonsense", dpi=(72, 72)), PHOTO) < 7


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 16, "PNG"),
        (GREY.astype(np.float32) / 255, "TIFF"),
        (GREY.astype(np.float32), "TIFF"),
    ],
)
def test_deep_grey_pictures_keep_their_brightness(values, kind):
    assert distance(encoded(Image.fromarray(values), kind), Image.fromarray(GREY)) < 2


def test_twelve_bit_colour_stays_visible():
    rows = b"".join(
        b"\0" + (row.astype(int) * 16).astype(">u2").tobytes() for row in np.asarray(PHOTO)
    )
    assert distance(png(*PHOTO.size, 16, rows), PHOTO) < 1


@pytest.mark.parametrize("ink", [0, 255])
def test_black_and_white_drawings_both_show_on_transparency(ink):
    drawing = Image.new("RGBA", (8, 8), (ink, ink, ink, 0))
    drawing.putpixel((4, 4), (ink, ink, ink, 255))
    assert np.ptp(decode(encoded(drawing, "PNG"), "x").image) > 100


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "not a picture"),
        (encoded(PHOTO)[:-600], "truncated"),
        (encoded(PHOTO, "PNG")[:2000], "truncated"),
        (png(60_000, 60_000, 8, bytes(64)), "200 megapixels"),
    ],
    ids=range(5),
)
def test_broken_files_are_refused(content, reason):
    with pytest.raises(PictureError, match=f"a.jpg: .*{reason}"):
        decode(content, "a.jpg")


def test_a_large_jpeg_is_decoded_small():
    decoded = decode(encoded(Image.new("RGB", (8000, 6000), "teal")), "x", side=224)
    assert (decoded.image.size, decoded.size) == ((1000, 750), (8000, 6000))


def test_arrays_in_their_usual_forms():
    array = np.asarray(PHOTO)
    for form in (array, array / 255, array.transpose(2, 0, 1), array.astype(np.int64)):
        assert distance(form, PHOTO) == 0
    with pytest.raises(PictureError, match="normalised"):
        decode(array / 100 - 1, "x")


@needs_shared
def test_every_odd_form_of_a_real_photo(tmp_path):
    assert (
        python(SHARED / "odd_images.py", SHARED / "data/exif/Landscape_1.jpg", tmp_path).returncode
        == 0
    )
    for path in [*tmp_path.glob("same/*"), *tmp_path.glob("grey/*")]:
        assert distance(path.read_bytes(), Image.open(path.with_name("reference.png"))) <= 8, path
    for path in tmp_path.glob("broken/*"):
        with pytest.raises(PictureError):
            decode(path.read_bytes(), path.name)


def test_pillows_own_pixel_limit_is_neither_obeyed_nor_changed(monkeypatch):
    content = encoded(PHOTO)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert decode(content, "x").size == PHOTO.size
    assert Image.MAX_IMAGE_PIXELS == 10
