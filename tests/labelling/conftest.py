import csv
import shutil

import pytest

from paddlecls.files import cache_folder
from paddlecls.labelling.labeller import Labeller
from tests.helpers import make_files

COLOURS = ("red", "green", "blue")
SMALL = ["mobilenet_v3"]


def colour_of(path):
    """A camera's numbering, which gives no class away to the readers."""
    return COLOURS[int(str(path)[-8:-4]) % 3]


def fill_card(root, numbers):
    for number in numbers:
        make_files(root, f"DCIM/IMG_{number:04}.jpg", tint=number)
    return root


def lines_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def read_card(tmp_path_factory):
    """It is read once, so that each test's Labeller starts from the cache."""
    root = fill_card(tmp_path_factory.mktemp("cards") / "卡 one", range(72))
    Labeller(root, backbones=SMALL).close()
    return root


@pytest.fixture
def card(read_card):
    yield read_card
    (read_card / "labels.csv").unlink(missing_ok=True)
    shutil.rmtree(cache_folder("labels"))


@pytest.fixture
def start(card):
    started = []

    def start(folder=card, *arguments, **options):
        started.append(Labeller(folder, *arguments, **{"backbones": SMALL, **options}))
        return started[-1]

    yield start
    for each in started:
        each.close()
