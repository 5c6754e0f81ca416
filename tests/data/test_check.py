import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import paddlecls
from tests.helpers import SHARED, encoded, make_files, needs_shared, photo, python


def names(sets):
    return sorted(sorted(Path(file).stem for file in files) for files in sets)


@pytest.fixture
def flawed(tmp_path):
    root = make_files(
        tmp_path / "set", *(f"train/a/{n}.jpg" for n in range(12)), "train/b/b.jpg", "test/a/t.jpg"
    )
    shutil.copy(root / "train/a/0.jpg", root / "train/b/twin.jpg")
    Image.open(root / "train/a/1.jpg").resize((72, 54)).save(root / "test/a/small.jpg", quality=80)
    (root / "train/a/half.jpg").write_bytes(encoded(photo())[:900])
    return root


def test_each_kind_of_flaw_is_found_and_nothing_changes(cli, flawed, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    found = cli("check", flawed, "--json").json
    assert found["classes"] == {"a": {"train": 12, "test": 2}, "b": {"train": 2, "test": 0}}
    assert names(found["duplicates"]) == names(found["label_conflicts"]) == [["0", "twin"]]
    assert names(found["near_duplicates"]) == names(found["leaks"]) == [["1", "small"]]
    assert (Path(found["unreadable"][0]["file"]).name, found["imbalance"]) == ("half.jpg", 7)
    table = cli("check", flawed).out
    assert all(
        words in table for words in ("half.jpg", "two labels", "two splits", "Imbalance", "72×54")
    )
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


def test_a_set_with_nothing_readable_is_refused(cli, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.jpg").touch()
    assert cli("check", tmp_path).refuses("None of the pictures")


def test_check_does_not_import_paddle(flawed):
    assert (
        python(
            "-c",
            f"import sys, paddlecls; paddlecls.check({str(flawed)!r}); "
            "sys.exit('paddle' in sys.modules)",
        ).returncode
        == 0
    )


def test_a_small_change_on_a_fixed_background_is_no_copy():
    frames = []
    for step in range(40):
        frame = photo(5, (320, 240), tint=0)
        ImageDraw.Draw(frame).circle((20 + 7 * step, 40 + 37 * (step % 5)), 4, "white")
        frames.append(encoded(frame, quality=85))
    assert paddlecls.check(frames, [0, 1] * 20).near_duplicates == []


def test_the_same_brightness_in_another_colour_is_no_copy():
    grey = np.asarray(photo().convert("L"))[..., None] // 2
    pair = [(grey + np.array(shift)).astype(np.uint8) for shift in ((100, 0, 0), (0, 51, 0))]
    assert paddlecls.check(pair, [0, 1]).near_duplicates == []


def test_copies_are_found_among_more_pictures_than_one_leaf_holds():
    originals = [photo(seed, (64, 64)) for seed in range(1200)]
    copies = [encoded(image.resize((56, 56)), quality=85) for image in originals[:100]]
    found = paddlecls.check(originals + copies, [0] * 1300).near_duplicates
    assert 98 <= len(found) <= 100
    assert all(abs(int(a[9:-1]) - int(b[9:-1])) == 1200 for a, b in found)


@needs_shared
@pytest.mark.parametrize("name", ["animals", "birds", "scenes", "steel", "waste"])
def test_planted_copies_of_real_photos(name):
    rng = random.Random(0)
    paths = rng.sample(sorted((SHARED / "data" / name).rglob("*.jpg")), 200)
    copies = []
    for path in paths[:100]:
        image, scale = Image.open(path).convert("RGB"), rng.uniform(0.5, 1)
        copies.append(
            encoded(
                image.resize([round(side * scale) for side in image.size]),
                quality=rng.randint(50, 95),
            )
        )
    found = [set(files) for files in paddlecls.check(paths + copies, [0] * 300).near_duplicates]
    planted = [{str(path), f"<picture {200 + at}>"} for at, path in enumerate(paths[:100])]
    assert sum(pair in found for pair in planted) >= 95
    assert sum(files not in planted for files in found) <= 1


@pytest.mark.parametrize("options", [{"kind": "PNG"}, {"quality": 90}])
def test_a_fixed_cameras_frames_are_no_copies_but_their_copies_are(options):
    rng, scene, frames = np.random.default_rng(0), np.asarray(photo(5, (640, 640))), []
    for number in range(16):
        pixels = (scene + rng.normal(0, 2, (640, 640, 1))).clip(0, 255).astype(np.uint8)
        if number % 4 == 0:
            pixels[30 * number + 50, 100:165] = 255
        frames.append(Image.fromarray(pixels))
    files = [encoded(frame, **options) for frame in frames]
    files.append(encoded(frames[4].resize((480, 480)), quality=85))
    found = paddlecls.check(files, [number % 4 == 0 for number in range(17)])
    assert (found.near_duplicates, found.label_conflicts) == ([["<picture 4>", "<picture 16>"]], [])


def test_check_says_what_training_would_refuse(cli):
    make_files(Path("set"), "train/good/1.jpg", "test/good/2.jpg", "test/crack/3.jpg")
    printed = cli("check", "set").out
    assert "Training would stop" in printed and "'crack'" in printed and "Nothing is" not in printed
