import os
import sys
import tempfile
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest

from paddlecls import InputError
from paddlecls.inference import backends, graphs
from paddlecls.inference.backends import graph_backend, layer_backend, open_onnx
from paddlecls.inference.graphs import Predictor, run_layer, trace
from paddlecls.models import MyCNN
from paddlecls.runtime import using_paddle
from tests.helpers import python

import paddle  # isort: skip
from paddle import nn  # isort: skip

SHAPE = (3, 32, 32)
BATCH = np.random.default_rng(0).normal(size=(30, *SHAPE)).astype(np.float32)


class Own(nn.Layer):
    def __init__(self, finish):
        super().__init__()
        self.conv, self.finish = nn.Conv2D(3, 4, 3), finish

    def forward(self, x):
        return self.finish(self.conv(x))


def flat(x):
    return x.reshape([x.shape[0], -1])


def blanked(x):
    x[:, 0] = 0
    return x


def rectified(x):
    nn.functional.relu_(x)
    return x


def means(x):
    return x.mean([2, 3]) + x.mean(-1, keepdim=True).mean([2, 3])


def batch_mean(x):
    return x - x.mean()


@pytest.mark.parametrize("finish", [flat, blanked, means, batch_mean])
def test_a_users_graph_answers_as_their_layer_and_prints_nothing(finish, capfd):
    layer = Own(finish)
    found = Predictor(trace(layer, SHAPE))(BATCH)[0]
    np.testing.assert_allclose(found, run_layer(layer, BATCH, "cpu")[0], atol=1e-4)
    assert capfd.readouterr() == ("", "")
    assert layer.training and "forward" not in vars(layer)


def test_a_graph_that_would_answer_differently_is_refused():
    with pytest.raises(InputError, match="answers differently"):
        trace(Own(rectified), SHAPE)


def test_threads_that_trace_compile_and_predict_all_answer():
    layers = [MyCNN(3, 32) for _ in range(3)]
    expected = [run_layer(layer, BATCH, "cpu")[0] for layer in layers]
    shared, start = layer_backend(layers[0], SHAPE), threading.Barrier(4)

    def held():
        with using_paddle("cpu"):  # as a trainer does
            return shared(BATCH)[0]

    def eager():
        return np.concatenate([layer_backend(layers[1], SHAPE)(each[None])[0] for each in BATCH])

    def tracing():
        return [graph_backend(trace(layers[2], SHAPE), SHAPE, "", True)(BATCH) for _ in "ab"][1][0]

    def together(job):
        start.wait()
        return job()

    with ThreadPoolExecutor(4) as pool:
        found = pool.map(together, [held, lambda: shared(BATCH)[0], eager, tracing], timeout=120)
        for ours, theirs in zip(found, [expected[0], *expected], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


FORKING = """
import multiprocessing, threading, numpy as np
from paddlecls.inference.backends import layer_backend
from paddlecls.models import MyCNN
from paddlecls.runtime import using_paddle

shape, network = (3, 64, 64), MyCNN(3, 64)
batch = np.random.default_rng(0).normal(size=(30, *shape)).astype("float32")
compiled = layer_backend(network, shape)

def answers(_=None):
    fresh = layer_backend(network, shape)
    return np.concatenate([fresh(batch[:20])[0], fresh(batch)[0], compiled(batch)[0]])

def hold():
    with using_paddle("cpu"):
        held.set()
        done.wait()

expected, held, done = answers(), threading.Event(), threading.Event()
threading.Thread(target=hold, daemon=True).start()
held.wait()
pool = multiprocessing.get_context("fork").Pool(1)
try:
    print(np.allclose(pool.apply_async(answers).get(40), expected, atol=1e-4))
except multiprocessing.TimeoutError:
    multiprocessing.active_children()[0].kill()
    raise
done.set()
pool.close()
pool.join()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_forked_worker_answers_after_its_parent_did():
    result = python("-c", FORKING)
    assert result.stdout == "True\n", result.stderr


def test_the_process_is_left_as_it_was(monkeypatch):
    def state():
        flags = paddle.base.core.globals()
        public = {name: flags[name] for name in flags.keys() if flags.is_public(name)}  # noqa: SIM118
        tracer = paddle.base.framework._dygraph_tracer()
        return public, list(warnings.filters), dict(os.environ), tracer._train_mode

    Path("张三").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("张三").absolute()))
    layer = MyCNN(3, 32)
    layer.train()
    before = state()
    with monkeypatch.context() as patch:
        for name in ("chdir", "dup2"):
            patch.delattr(os, name)
        assert layer_backend(layer, SHAPE)(BATCH)[0].shape == (30, 3)
    assert state() == before and layer.training and not os.listdir("张三")


def test_windows_paddle_gets_an_ascii_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(graphs, "sys", Mock(platform="win32"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "张三"))
    if not str(tmp_path).isascii():
        tmp_path = Path(os.environ["PUBLIC"])
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path / "absent"))
    monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
    with graphs.ascii_scratch() as folder:
        assert folder.parent == tmp_path and folder.is_dir()
    assert not folder.exists()
    monkeypatch.delenv("PROGRAMDATA")
    monkeypatch.delenv("PUBLIC", raising=False)
    with pytest.raises(InputError, match="English letters"):
        trace(MyCNN(3, 32), SHAPE)


@pytest.mark.parametrize("suffix", [".json", ".pdiparams"])
def test_a_graph_cut_short_by_a_full_disk_gets_one_line(suffix, monkeypatch):
    def save(static, path, whole=paddle.jit.save):
        whole(static, path)
        os.truncate(path + suffix, os.path.getsize(path + suffix) - 1)

    monkeypatch.setattr(paddle.jit, "save", save)
    with pytest.raises(InputError, match=r"could not be written in .* Free some space"):
        trace(MyCNN(3, 32), SHAPE)


def test_each_backend_runs_on_the_gpu_that_it_was_given(monkeypatch):
    layer = MyCNN(3, 32)
    graph, held = trace(layer, SHAPE), Mock(side_effect=lambda _: nullcontext())
    for module in (graphs, backends):
        monkeypatch.setattr(module, "using_paddle", held)
    monkeypatch.setattr(paddle, "inference", inference := MagicMock())
    layer_backend(layer, SHAPE, "gpu:1")(BATCH)
    inference.create_predictor.assert_not_called()
    graph_backend(graph, SHAPE, "a file", True, "gpu:1")(BATCH)
    assert inference.Config().enable_use_gpu.call_args.args[1] == 1
    inference.Config().enable_mkldnn.assert_not_called()
    assert {call.args for call in held.call_args_list} == {("gpu:1",)}


@pytest.mark.parametrize("available", [["CUDAExecutionProvider"], []])
def test_onnx_runs_on_the_gpu_or_says_why_not(available, monkeypatch, caplog):
    runtime = Mock(get_available_providers=lambda: available)
    runtime.InferenceSession().get_providers = lambda: available
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
    open_onnx(b"", "model.onnx", "gpu:1")
    first = runtime.InferenceSession.call_args.args[2][0]
    assert first[1]["device_id"] == 1 if available else "runs on the CPU" in caplog.text
