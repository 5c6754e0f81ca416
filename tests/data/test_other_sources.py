import gzip
import hashlib
import io
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.decoding import decode
from paddlecls.data.readers import published
from paddlecls.data.readers.sources import read_source
from paddlecls.data.sample import CLASSES, PER_CLASS, draw_animal
from tests.file_server import serving
from tests.helpers import ROOT, photo

PLANES = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)


def cifar_archive(path, batch):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
            info, data = tarfile.TarInfo(f"cifar-10-batches-py/{name}"), pickle.dumps(batch, 2)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving({}) as site:
        monkeypatch.setattr(published, "HOST", site.url)
        yield site


def test_cifar_by_name_is_checked_and_cached(tmp_path, monkeypatch, host):
    archive = cifar_archive(
        tmp_path / "host/cifar-10-python.tar.gz", {"data": PLANES, "labels": [3, 9]}
    )
    monkeypatch.setenv("PADDLECLS_CACHE", str(tmp_path / "cache"))
    host.files[archive.name] = archive.read_bytes()
    monkeypatch.setitem(published.DOWNLOADS, "cifar10", {archive.name: "0" * 32})
    options = DataConfig(source="cifar10")
    with pytest.raises(InputError, match="not on this machine"):
        read_source(options, may_download=False)
    with pytest.raises(InputError, match="checksum"):
        read_source(options)
    published.DOWNLOADS["cifar10"][archive.name] = hashlib.md5(archive.read_bytes()).hexdigest()
    read_source(options)
    host.files.clear()
    images = read_source(options)
    assert (images.classes, images.describe_split()) == (["cat", "truck"], "10 train + 2 test")
    assert np.array_equal(
        decode(images.pictures[1].read(), "").image, PLANES[1].reshape(3, 32, 32).transpose(1, 2, 0)
    )


def test_a_batch_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    with pytest.raises(InputError, match="asks to run"):
        read_source(DataConfig(), cifar_archive(tmp_path / "a.tar.gz", Trap()))
    assert not Path("sprung").exists()


@pytest.mark.parametrize(("labels", "first"), [([9, 0, 0, 3], "Ankle boot"), ([5, 0, 4, 1], "5")])
def test_idx_files(tmp_path, labels, first):
    for side in ("train", "t10k"):
        for kind, values in (
            ("images-idx3", np.zeros((4, 28, 28))),
            ("labels-idx1", np.array(labels)),
        ):
            head = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (tmp_path / f"{side}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(head + values.astype(np.uint8).tobytes())
            )
    images = read_source(DataConfig(), tmp_path)
    assert (images.classes[images.labels[0]], decode(images.pictures[0].read(), "").size) == (
        first,
        (28, 28),
    )


@pytest.mark.skipif(
    os.name == "nt" or not published.DEBIAN_FASHION.is_dir(),
    reason="dataset-fashion-mnist is not installed",
)
def test_the_real_fashion_mnist():
    assert (
        read_source(DataConfig(source="fashion-mnist"), may_download=False).describe_split()
        == "60,000 train + 10,000 test"
    )


def test_pictures_from_python(tmp_path):
    import paddle

    pictures = [photo(0), photo(1), photo(2)]
    arrays = np.stack(pictures)

    class Pairs(paddle.io.Dataset):
        def __len__(self):
            return 3

        def __getitem__(self, at):
            return paddle.to_tensor(arrays[at].transpose(2, 0, 1) / 255), np.array([at % 2])

    for at, picture in enumerate(pictures):
        picture.save(f"{at}.png")
    labels = [0, 1, 0]
    forms = [
        (pictures, labels),
        (arrays, np.array(labels)),
        ((arrays, labels), None),
        (Pairs(), None),
    ]
    for source, given in [*forms, ([(f"{at}.png", at % 2) for at in range(3)], None)]:
        images = read_source(DataConfig(), source, given)
        assert (images.classes, images.labels.tolist()) == (["0", "1"], labels)
        assert np.array_equal(decode(images.pictures[2].read(), "").image, arrays[2])
    with pytest.raises(InputError, match="3 pictures but 2 labels"):
        read_source(DataConfig(), pictures, [0, 1])


def test_the_sample_is_drawn_and_says_so(capsys):
    images = read_source(DataConfig(source="sample:animals"))
    assert (images.classes, len(images)) == (list(CLASSES), 7 * PER_CLASS)
    assert "drawings" in capsys.readouterr().err


@pytest.mark.parametrize("name", CLASSES)
def test_the_kept_samples_are_further_drawings(name):
    kept = np.asarray(Image.open(ROOT / "samples" / f"{name}.png"), float)
    assert np.abs(kept - draw_animal(name, PER_CLASS)).mean() < 1
