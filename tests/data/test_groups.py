import numpy as np
from PIL import Image

from paddlecls.config import DataConfig
from paddlecls.data.groups import joined
from paddlecls.data.memory import read_memory
from paddlecls.data.scanned import ScannedSet
from tests.helpers import encoded, photo


def shot(image, seconds):
    exif = Image.Exif()
    if seconds is not None:
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:{seconds // 60:02}:{seconds % 60:02}"
    return encoded(image, exif=exif)


def groups_of(images, times, labels=None, groups=None):
    files = list(map(shot, images, times))
    source = read_memory(files, labels or [0] * len(files), groups=groups)
    return ScannedSet.of(source, DataConfig()).groups.tolist()


def with_animal(scene, step):
    image = photo(scene)
    image.paste("white", (4 * step, 20, 4 * step + 20, 45))
    return image


def test_a_burst_is_shots_seconds_apart():
    times = [100, 900, 102, None, 101, None]
    assert groups_of(map(photo, range(6)), times) == [0, 1, 0, 2, 0, 3]


def test_different_things_shot_quickly_are_no_burst():
    for gap in (1, 3):
        assert groups_of(map(photo, range(40)), range(0, 40 * gap, gap)) == list(range(40))


def test_a_long_visit_to_one_scene_is_a_burst():
    visits = [(scene, step) for scene in range(5) for step in range(12)]
    times = [300 * scene + 3 * step for scene, step in visits]
    assert groups_of([with_animal(*each) for each in visits], times) == [s for s, _ in visits]


def test_a_stopped_clock_is_no_burst():
    assert len(set(groups_of(map(photo, range(50)), [0] * 50))) == 50


def test_a_burst_never_joins_two_of_the_users_groups():
    cameras = [0, 1, 2] * 4
    times = [600 * (at // 3) for at in range(12)]
    assert groups_of(map(photo, range(12)), times, groups=cameras) == cameras


def test_numberings_are_joined_through_each_other():
    assert joined(np.array([5, 5, -1, -1, 7]), np.array([0, 1, 1, 2, 3])).tolist() == [
        0,
        0,
        0,
        1,
        2,
    ]
