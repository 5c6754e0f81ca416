import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import paddlecls
from tests.helpers import QUICK, ROOT, as_arguments, python

pytestmark = [
    pytest.mark.usefixtures("no_report"),
    pytest.mark.skipif(sys.platform != "linux", reason="Paddle's CPU collectives need Linux"),
]
LAUNCH = ("-m", "paddle.distributed.launch", "--nproc_per_node", "2", "--host", "127.0.0.1")
LEARNING = {"train.batch_size": 9, "train.learning_rate": 0.01}


def command(photos, overrides, out):
    return [*LAUNCH, ROOT / "tools/train.py", photos, *as_arguments(overrides), "--out", out]


def train_in_two(*arguments):
    result = python(*arguments, env=os.environ | {"PADDLECLS_CACHE": str(Path("cache").absolute())})
    assert result.returncode == 0, result.stdout[-3000:]
    return result.stdout


@pytest.mark.parametrize(
    "overrides",
    [
        LEARNING | {"model.name": "mlp", "data.size": 16, "train.epochs": 3},
        {"model.name": "mobilenet_v3", "data.size": 48},
    ],
    ids=["gradient", "features"],
)
def test_two_processes_give_one_processs_result(photos, new_photos, overrides):
    train_in_two(*command(photos, overrides, "two"))
    one, two = paddlecls.train(photos, overrides=overrides, out="one"), paddlecls.load("two")
    assert two.evaluate().predictions.names == one.evaluate().predictions.names
    np.testing.assert_allclose(
        two.predict_proba(new_photos), one.predict_proba(new_photos), atol=1e-3
    )


def test_a_killed_process_ends_the_job_and_the_run_resumes(photos, new_photos):
    overrides = QUICK | LEARNING | {"train.epochs": 40, "train.checkpoint_every": 1}
    arguments = command(photos, overrides, "run")
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None and not Path("run/checkpoint.safetensors").exists():
            psutil.wait_procs([psutil.Process(job.pid)], timeout=0.02)
        ranks = psutil.Process(job.pid).children()
        next(each for each in ranks if each.environ()["PADDLE_TRAINER_ID"] == "1").kill()
        assert job.wait(60) != 0
    assert not psutil.wait_procs(ranks, timeout=10)[1]
    assert not Path("run/model.safetensors").exists()

    assert "Resuming after epoch" in train_in_two(*arguments, "--resume")
    figures = json.loads(Path("run/metrics.json").read_bytes())
    assert [row["epoch"] for row in figures["history"]] == list(range(1, 41))
    # Each process has BatchNorm statistics of its own, which must have been merged in the model.
    model = paddlecls.load("run")
    assert model.evaluate("run/eval.txt").loss == pytest.approx(figures["loss"], abs=1e-4)
    assert model.evaluate(new_photos).accuracy == 1
