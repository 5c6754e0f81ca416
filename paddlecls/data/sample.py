"""A small set of drawn animals, so that the tutorial's recipe runs with nothing downloaded."""

import colorsys
import random
import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw

from paddlecls.files import cache_folder

PER_CLASS = 24
_SIDE = 128
_CANVAS = 300
_COLOURS = {
    "black": (30, 28, 30),
    "white": (240, 238, 230),
    "sand": (205, 170, 110),
    "brown": (140, 80, 40),
    "orange": (240, 130, 25),
    "grey": (125, 120, 115),
    "pink": (235, 150, 150),
    "green": (20, 75, 60),
    "red": (200, 40, 35),
    "yellow": (245, 215, 70),
    "water": (70, 130, 200),
}
# Each animal, back to front on a grid of 100: ovals by their box, lines by width and points.
_LEGS = (
    "line {0} 6 28 60 26 90; line {0} 6 38 62 39 90; line {0} 6 58 62 57 90; line {0} 6 66 58 69 90"
)
_ANIMALS = {
    "Chinese_Merganser": "oval water 2 62 98 92; oval white 18 48 76 76; oval black 14 46 60 62; "
    "line green 10 68 54 72 32; oval green 62 20 84 38; line green 3 66 24 50 18; "
    "line red 4 82 30 98 33; oval white 75 25 78 28",
    "Sika_Deer": f"{_LEGS.format('brown')}; oval brown 20 40 74 68; line brown 10 66 50 77 28; "
    "oval brown 70 20 94 34; line black 2 76 22 70 4; line black 2 73 12 82 4; "
    "oval white 30 47 34 51; oval white 42 45 46 49; oval white 54 48 58 52; "
    "oval white 37 56 41 60; oval white 49 56 53 60; oval black 82 24 85 27",
    "Taiwan_Macaque": "line grey 4 34 82 12 78 8 56; oval grey 28 38 72 90; "
    "line grey 8 64 50 78 86; "
    "oval grey 34 8 72 46; oval pink 42 17 66 43; oval black 47 24 51 28; oval black 57 24 61 28",
    "Wild_Camel": f"{_LEGS.format('sand')}; oval sand 18 38 74 68; oval sand 24 22 44 52; "
    "oval sand 46 22 66 52; line sand 10 68 56 82 48 83 24; oval sand 76 14 98 28; "
    "oval black 85 18 88 21",
    "Yellow-bellied_Tragopan": "line pink 3 44 72 42 92; line pink 3 56 72 58 92; "
    "line red 12 28 54 4 66; "
    "oval yellow 22 38 78 80; oval red 20 32 66 58; line red 12 66 46 72 26; "
    "oval black 64 14 84 32; "
    "line orange 3 82 24 93 27; oval white 34 41 38 45; oval white 48 39 52 43",
    "panda": "oval black 18 66 44 94; oval black 56 66 82 94; oval white 24 40 76 88; "
    "line black 14 28 50 18 70; line black 14 72 50 82 70; oval black 26 4 42 20; "
    "oval black 58 4 74 20; "
    "oval white 28 8 72 50; oval black 36 22 46 34; oval black 54 22 64 34; oval black 47 36 53 41",
    "tiger": f"line orange 4 18 50 4 30; {_LEGS.format('orange')}; oval orange 14 36 76 72; "
    "oval orange 64 24 96 56; line black 3 26 41 28 62; line black 3 37 37 39 64; "
    "line black 3 48 37 49 64; line black 3 59 39 59 62; oval white 78 42 96 55; "
    "oval black 81 33 85 37",
}
CLASSES = tuple(_ANIMALS)


def draw_animal(name: str, number: int) -> Image.Image:
    """Draw one animal. Its place, size, colour and background follow from `number`."""
    rng = random.Random(f"{name} {number}")
    animal = Image.new("RGBA", (_CANVAS, _CANVAS))
    pen = ImageDraw.Draw(animal)
    tint = [rng.uniform(0.88, 1.1) for _ in range(3)]
    for shape in _ANIMALS[name].split(";"):
        kind, colour, *numbers = shape.split()
        fill = tuple(
            min(255, round(level * t)) for level, t in zip(_COLOURS[colour], tint, strict=True)
        )
        points = [int(value) * _CANVAS // 100 for value in numbers]
        if kind == "oval":
            pen.ellipse(points, fill)
        else:
            pen.line(points[1:], fill, points[0], joint="curve")
    size = round(_SIDE * rng.uniform(0.7, 0.95))
    animal = animal.rotate(rng.uniform(-10, 10)).resize((size, size), Image.Resampling.LANCZOS)
    scene = _background(rng)
    scene.paste(animal, (rng.randint(0, _SIDE - size), rng.randint(0, _SIDE - size)), animal)
    return scene


def _background(rng: random.Random) -> Image.Image:
    def shade(low_hue: float, high_hue: float, brightness: float) -> tuple[int, ...]:
        hue, saturation = rng.uniform(low_hue, high_hue), rng.uniform(0.1, 0.35)
        levels = colorsys.hsv_to_rgb(hue, saturation, brightness + rng.uniform(-0.08, 0.08))
        return tuple(round(255 * level) for level in levels)

    scene = Image.new("RGB", (_SIDE, _SIDE), shade(0.45, 0.65, 0.78))
    pen = ImageDraw.Draw(scene)
    horizon = rng.randint(_SIDE // 3, 3 * _SIDE // 4)
    for _ in range(3):
        x, radius = rng.randint(0, _SIDE), rng.randint(8, 26)
        pen.circle((x, horizon), radius, shade(0.25, 0.45, 0.55))
    pen.rectangle((0, horizon, _SIDE, _SIDE), shade(0.15, 0.4, 0.62))
    return scene


def sample_folder() -> Path:
    """Return the sample as class folders in the cache, drawing it if it is not whole."""
    from filelock import FileLock

    folder = cache_folder("sample") / "animals"
    with FileLock(folder.with_suffix(".lock")):  # several processes may start at once
        if sum(1 for _ in folder.glob("*/*.png")) != PER_CLASS * len(CLASSES):
            drawn = Path(tempfile.mkdtemp(dir=folder.parent))
            for name in CLASSES:
                (drawn / name).mkdir()
                for number in range(PER_CLASS):
                    draw_animal(name, number).save(drawn / name / f"{number:02}.png")
            shutil.rmtree(folder, ignore_errors=True)
            drawn.rename(folder)
    return folder
