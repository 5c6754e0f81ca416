import json
import os
import pickle
import socket
from pathlib import Path

import numpy as np
import pytest

from paddlecls import InputError
from paddlecls.models import pretrained_backbone

import paddle  # isort: skip
from tests.helpers import SMALL_WEIGHTS, python  # isort: skip

# Written by tests/models/record_reference.py, from timm and transformers.
REFERENCE = json.loads(Path(__file__).with_name("reference_outputs.json").read_bytes())


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.large] * (n.split()[0] not in SMALL_WEIGHTS))
        for n in REFERENCE
    ],
)
def test_outputs_match_the_source(name):
    backbone, side = name.split()
    x = (
        np.sin(np.arange(3 * int(side) ** 2) / 97, dtype=np.float64)
        .astype(np.float32)
        .reshape(1, 3, int(side), -1)
    )
    network = pretrained_backbone(backbone, x.shape[2:])
    network.eval()
    with paddle.no_grad():
        found = network(paddle.to_tensor(x)).numpy().mean((2, 3))[0]
    np.testing.assert_allclose(found[:: len(found) // 32], REFERENCE[name], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "maker"), [("resnet18", "resnet18"), ("mobilenet_v3", "mobilenet_v3_large")]
)
def test_a_local_pdparams_file(name, maker):
    theirs = getattr(paddle.vision.models, maker)(num_classes=0, with_pool=False)
    paddle.save(theirs.state_dict(), "own.pdparams")
    ours, x = pretrained_backbone(name, file=Path("own.pdparams")), paddle.randn([1, 3, 64, 64])
    ours.eval()
    theirs.eval()
    np.testing.assert_allclose(ours(x), theirs(x), atol=1e-4 * float(theirs(x).abs().max()))
    with pytest.raises(InputError, match="does not fit"):
        pretrained_backbone("resnet34", file=Path("own.pdparams"))


def test_a_pdparams_file_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("trap.pdparams").write_bytes(pickle.dumps({"weight": Trap()}))
    with pytest.raises(InputError, match="asks to run"):
        pretrained_backbone("resnet18", file=Path("trap.pdparams"))
    assert not Path("sprung").exists()


def test_with_no_network_the_message_says_what_to_do_and_a_carried_folder_works(
    cli, photos, tmp_path
):
    assert cli("weights", "carried", "mobilenet_v3").status == 0
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = os.environ | {
            "HF_HUB_CACHE": str(tmp_path / "empty"),
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }
        refused = python("-m", "paddlecls", "train", photos, env=offline)
        assert (
            refused.returncode == 1
            and "Traceback" not in refused.stderr
            and not Path("runs").exists()
        )
        assert all(
            word in refused.stderr.splitlines()[-1] for word in ("HF_ENDPOINT", "paddlecls weights")
        )
        found = python(
            "-c",
            "from paddlecls.hub import *; print(weights_file('mobilenet_v3'))",
            env=offline | {"PADDLECLS_WEIGHTS": "carried"},
        )
    assert Path(found.stdout.strip()).stat().st_size > 2e7
