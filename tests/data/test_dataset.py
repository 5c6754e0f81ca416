import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from paddlecls.data import ImageListDataset, stores
from paddlecls.data.decoding import Picture
from tests.helpers import encoded, make_classes, photo

TUTORIAL = {
    "Wild_Camel": 93,
    "Sika_Deer": 160,
    "panda": 98,
    "tiger": 160,
    "Taiwan_Macaque": 72,
    "Chinese_Merganser": 200,
    "Yellow-bellied_Tragopan": 106,
}


def test_the_tutorials_class_sizes_split_776_to_113(tmp_path):
    jpeg = encoded(photo(size=(8, 8)))
    for name, size in TUTORIAL.items():
        (tmp_path / "animals" / name).mkdir(parents=True)
        for number in range(size):
            (tmp_path / "animals" / name / f"{number:03}.jpg").write_bytes(jpeg)
    train, held_out = (
        path.read_text("utf-8").splitlines()
        for path in ImageListDataset.build_lists("animals", "lists")
    )
    assert (len(train), len(held_out)) == (776, 113)
    assert all(int(Path(line.split("\t")[0]).stem) % 8 == 0 for line in held_out)
    readme = json.loads(Path("lists/readme.json").read_bytes())
    assert readme["all_class_images"] == 889
    assert readme["class_detail"][0] == {
        "class_name": "Chinese_Merganser",
        "class_label": 0,
        "class_trainer_images": 175,
        "class_eval_images": 25,
    }


def test_a_dataloader_reads_a_zips_lists_without_decoding_again(tmp_path, monkeypatch):
    import paddle

    archive = shutil.make_archive(
        "animals", "zip", make_classes(tmp_path / "set", {"a": 1, "b": 9})
    )
    train, held_out = (
        ImageListDataset(path, 32) for path in ImageListDataset.build_lists(archive, "lists")
    )
    monkeypatch.delattr(Picture, "read")
    inputs, labels = next(iter(paddle.io.DataLoader(train, batch_size=100)))
    assert (inputs.shape, sorted(labels.tolist())) == ([8, 3, 32, 32], [0] + [1] * 7)
    assert [held_out[at][1] for at in range(len(held_out))] == [1, 1]


def test_the_input_is_paddles_own_resize_and_normalisation():
    from paddle.vision import transforms

    photo().save("a.png")
    Path("list.txt").write_text("a.png\t0\n", encoding="utf-8")
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = normalise(transforms.ToTensor()(transforms.Resize((64, 64))(photo())))
    np.testing.assert_allclose(ImageListDataset("list.txt")[0][0], expected, atol=1e-5)


@pytest.mark.parametrize("memory", [0, 10**6])
def test_rows_read_back_from_memory_and_from_disk(monkeypatch, memory):
    monkeypatch.setattr(stores, "MEMORY_BYTES", memory)
    values = np.random.default_rng(0).random((5, 2, 3), np.float32)
    store = stores.RowStore(5, (2, 3), np.float32)
    store.put([4, 0, 2], values[[4, 0, 2]])
    assert np.array_equal(store[np.array([2, 4, 2, 0])], values[[2, 4, 2, 0]])


@pytest.mark.skipif(sys.platform != "linux", reason="Paddle has workers only on Linux")
def test_a_dataloaders_workers_keep_pictures_and_labels_together(monkeypatch):
    import paddle

    monkeypatch.setattr(stores, "MEMORY_BYTES", 0)
    for label in range(200):
        Image.new("L", (8, 8), label).save(f"{label}.png")
    Path("list.txt").write_text("".join(f"{n}.png\t{n}\n" for n in range(200)) * 10)
    dataset = ImageListDataset("list.txt", 64)
    mean, std = dataset.preprocess.mean[0], dataset.preprocess.std[0]
    options = {"batch_size": 50, "shuffle": True, "num_workers": 4, "use_shared_memory": False}
    for inputs, labels in paddle.io.DataLoader(dataset, **options):
        assert np.array_equal(((inputs.numpy()[:, 0, -1, -1] * std + mean) * 255).round(), labels)
