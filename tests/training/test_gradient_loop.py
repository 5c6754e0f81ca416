import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import paddlecls
from paddlecls import InputError
from paddlecls.arrays import read_arrays
from paddlecls.config import TrainConfig
from paddlecls.models import MyCNN, pretrained_backbone
from paddlecls.training.optimizers import Precision, learning_rate
from paddlecls.training.sgd import GradientTrainer
from tests.helpers import QUICK, ROOT, as_arguments, make_files

pytestmark = pytest.mark.usefixtures("no_report")
EVERYTHING = {
    "train.epochs": 4,
    "train.optimizer": "adamw",
    "train.schedule": "cosine",
    "train.warmup": 0.2,
    "train.average": 0.9,
    "train.balance": True,
    "train.patience": 3,
    "train.checkpoint_every": 1,
    "augment": {
        "crop": 0.5,
        "flip": True,
        "policy": "rand",
        "erase": 0.3,
        "mixup": 0.2,
        "cutmix": 1,
    },
}


def train(source, overrides=None, config="animals", **options):
    return paddlecls.train(source, config=config, overrides=QUICK | (overrides or {}), **options)


def same_weights(first, second):
    a, b = (read_arrays(Path(path))[0] for path in (first, second))
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def stop_at(monkeypatch, epoch):
    train_epoch = GradientTrainer._train_epoch

    def interrupted(self, number, advance):
        row = train_epoch(self, number, advance)
        if number == epoch:
            raise KeyboardInterrupt
        return row

    monkeypatch.setattr(GradientTrainer, "_train_epoch", interrupted)


def test_it_learns_and_leaves_a_whole_run(small_model, new_photos):
    run = small_model.path.parent
    assert small_model.evaluate(new_photos).accuracy == 1
    assert {
        "config.yaml",
        "train.txt",
        "eval.txt",
        "readme.json",
        "report.html",
        "checkpoint.safetensors",
    } <= set(os.listdir(run))
    again, last = (
        small_model.evaluate(run / "eval.txt"),
        json.loads((run / "metrics.json").read_bytes())["history"][-1],
    )
    assert (
        again.loss
        == pytest.approx(small_model.evaluate().loss, abs=1e-4)
        == pytest.approx(last["eval_loss"], abs=1e-4)
    )


def test_the_seed_decides_the_run_and_no_run_overwrites_another(photos):
    paths = [train(photos, {"seed": seed}).path for seed in (0, 0, 1)]
    assert [path.parent.name for path in paths] == ["animals", "animals-2", "animals-3"]
    assert same_weights(*paths[:2]) and not same_weights(*paths[1:])
    with pytest.raises(InputError, match="already exists"):
        train(photos, out="runs/animals")


def test_resuming_after_kill_9_ends_with_the_same_weights(photos):
    overrides = QUICK | {"train.epochs": 12, "train.checkpoint_every": 1}
    command = [
        sys.executable,
        ROOT / "tools/train.py",
        "-c",
        "animals",
        photos,
        *as_arguments(overrides),
        "--out",
        "killed",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        assert any(line.startswith("Epoch  2/") for line in process.stderr)
        process.kill()
    assert not Path("killed/model.safetensors").exists()
    assert same_weights(
        paddlecls.train(out="killed", resume=True).path, train(photos, overrides).path
    )


@pytest.mark.parametrize("epoch", [1, 3])
def test_resuming_restores_everything_that_a_strong_recipe_keeps(photos, monkeypatch, epoch):
    unbroken = train(photos, EVERYTHING)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, epoch)
        train(photos, EVERYTHING)
    resumed = train(photos, EVERYTHING, resume=True)
    assert resumed.path.parent.name == "animals-2"
    assert same_weights(unbroken.path, resumed.path)
    assert "also chose the epoch" in resumed.evaluate().notes[0]
    assert "also chose the epoch" in resumed.evaluate(resumed.path.with_name("eval.txt")).notes[0]


def test_a_full_disk_leaves_the_last_checkpoint_whole(photos, monkeypatch):
    from safetensors.numpy import save_file

    def fills_up(arrays, path, metadata):
        if Path("run/checkpoint.safetensors").exists():
            path.write_bytes(b"half")
            raise OSError(28, "No space left on device")
        save_file(arrays, path, metadata)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("paddlecls.arrays.save_file", fills_up)
        train(photos, out="run")
    assert same_weights(train(photos, out="run", resume=True).path, train(photos).path)


def test_resuming_a_changed_run_says_what_changed(photos, monkeypatch):
    shutil.copytree(photos, "set")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(patch, 2)
        train("set")
    with pytest.raises(InputError, match=r"train.learning_rate was 0.001 and is 0.1"):
        train("set", {"train.learning_rate": 0.1}, resume=True)
    make_files(Path("set"), "red/extra.jpg")
    with pytest.raises(InputError, match=r"added .*extra\.jpg"):
        train("set", resume=True)


def test_a_loss_that_turns_nan_stops_and_keeps_the_last_good_checkpoint(photos, monkeypatch):
    monkeypatch.setattr(
        "paddlecls.training.sgd.learning_rate",
        lambda _, step, steps: 1e-3 if step < steps else 1e30,
    )
    with pytest.raises(InputError, match="NaN or infinite in epoch 2"):
        train(photos, out="run")
    arrays, header = read_arrays(Path("run", "checkpoint.safetensors"))
    assert len(header["history"]) == 1 and all(
        np.isfinite(value).all() for value in arrays.values()
    )


@pytest.mark.parametrize(("batch_size", "expected"), [(41, [42]), (100, [42]), (20, [20, 20, 2])])
def test_no_batch_holds_one_picture(photos, monkeypatch, batch_size, expected):
    sizes, backpropagate = [], GradientTrainer._backpropagate
    monkeypatch.setattr(
        GradientTrainer,
        "_backpropagate",
        lambda *given: sizes.append(len(given[2])) or backpropagate(*given),
    )
    train(photos, {"train.batch_size": batch_size, "train.epochs": 1})
    assert sizes == expected


def test_test_pictures_never_choose(photos, new_photos):
    shutil.copytree(photos, "set/train")
    shutil.copytree(new_photos, "set/test")
    overrides = {"train.patience": 1, "train.calibrate": True, "train.epochs": 4}
    first = train("set", overrides)
    Path("set/test/red").rename("set/test/was")
    Path("set/test/blue").rename("set/test/red")
    Path("set/test/was").rename("set/test/blue")
    assert same_weights(first.path, train("set", overrides).path)
    assert first.evaluate().basis == "test pictures"


def test_early_stopping_keeps_the_best_epoch(tmp_path):
    noise = make_files(tmp_path / "set", *(f"{name}/{n}.jpg" for name in "ab" for n in range(24)))
    model = train(noise, {"train.patience": 2, "train.epochs": 40, "train.optimizer": "adam"})
    losses = [
        row["eval_loss"]
        for row in json.loads(model.path.with_name("metrics.json").read_bytes())["history"]
    ]
    assert len(losses) == np.argmin(losses) + 3
    assert model.evaluate().loss == pytest.approx(min(losses), abs=1e-4)


@pytest.mark.large
def test_frozen_stages_keep_their_weights_and_statistics(photos):
    model = train(
        photos, {"model.name": "resnet18", "model.freeze": 0.6, "train.epochs": 1}, "finetune"
    )
    before, after = (
        pretrained_backbone("resnet18").state_dict(),
        model.layer.network.learner[0][0].state_dict(),
    )
    moved = {name.split(".")[1] for name in before if not np.array_equal(before[name], after[name])}
    assert moved == {"layer3", "layer4"}


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("scratch", {"model.name": "small_resnet", "augment.resize": 40, "train.epochs": 12}),
        (
            "finetune",
            {
                "model.name": "dinov2_small",
                "data.size": 42,
                "augment.policy": "off",
                "train.epochs": 6,
            },
        ),
        ("peach", {"model.name": "mlp", "train.epochs": 6}),
    ],
)
def test_recipes_learn(photos, new_photos, recipe, overrides):
    assert (
        train(photos, overrides | ({"data.split": 0.2} if recipe == "peach" else {}), recipe)
        .evaluate(new_photos)
        .accuracy
        > 0.7
    )


def test_schedules():
    def rates(**options):
        return [
            learning_rate(TrainConfig(learning_rate=1, epochs=5, **options), step, 2)
            for step in range(10)
        ]

    assert rates() == [1] * 10
    assert rates(schedule="step", step_epochs=2) == pytest.approx([1] * 4 + [0.1] * 4 + [0.01] * 2)
    cosine = rates(schedule="cosine", warmup=0.2)
    assert cosine[:3] == [0.5, 1, 1] and cosine[6] == pytest.approx(0.5) and cosine[9] < 0.05


def test_mixed_precision_casts_the_forward_pass_and_keeps_float32_weights(
    photos, monkeypatch, caplog
):
    """Paddle's auto_cast does nothing on a CPU, so a stand-in rounds the logits to bfloat16."""
    import paddle

    plain = train(photos, {"train.precision": "bfloat16"})
    assert "only on a GPU" in caplog.text
    asked, make = [], Precision.__init__
    monkeypatch.setattr(Precision, "__init__", lambda self, wanted, _: make(self, wanted, "gpu:0"))

    @contextmanager
    def auto_cast(dtype):
        asked.append(dtype)
        with monkeypatch.context() as patch:
            forward = MyCNN.forward
            patch.setattr(MyCNN, "forward", lambda self, x: forward(self, x).astype(dtype))
            yield

    monkeypatch.setattr(paddle.amp, "auto_cast", auto_cast)
    mixed = train(photos, {"train.precision": "bfloat16"})
    gap = np.abs(mixed.predict_proba(photos) - plain.predict_proba(photos)).max()
    assert set(asked) == {"bfloat16"} and 0 < gap < 0.05
    assert {each.dtype for each in mixed.layer.parameters()} == {paddle.float32}
