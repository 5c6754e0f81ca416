import os
import re
import sys
import warnings
from unittest.mock import Mock

import pytest

from paddlecls import InputError, parallel, runtime
from paddlecls.runtime import check_wheels, mkl_cpu_type
from tests.helpers import ROOT, python

REPORT = (
    "import os; from paddlecls.parallel import cores; print(cores(), "
    "os.environ.get('OMP_NUM_THREADS'), os.environ.get('MKL_DEBUG_CPU_TYPE'))"
)


def test_faulty_installations_get_their_repair():
    check_wheels({"paddlepaddle-gpu": "3.3.1"})
    with pytest.raises(InputError, match="pip uninstall"):
        check_wheels({"paddlepaddle": "3.3.1", "paddlepaddle-gpu": "3.3.1"})
    with pytest.raises(InputError, match=r"paddlepaddle-gpu 3\.3 or newer"):
        check_wheels({"paddlepaddle-gpu": "2.6.2.post120"})


@pytest.mark.parametrize(
    ("cpu", "code"),
    [
        ("AuthenticAMD avx2 fma bmi2 avx512f avx512cd avx512bw avx512dq avx512vl", "7"),
        ("AuthenticAMD avx2 fma bmi2", "5"),
        ("AuthenticAMD avx", None),
        ("GenuineIntel avx2 fma bmi2", None),
        ("", None),
    ],
)
def test_mkl_is_told_only_of_instructions_that_the_cpu_has(cpu, code):
    assert mkl_cpu_type(cpu) == code


def test_the_users_settings_stand_and_paddle_starts_quietly():
    result = python(
        "-c",
        f"import paddlecls.models; {REPORT}",
        env=os.environ | {"OMP_NUM_THREADS": "3", "MKL_DEBUG_CPU_TYPE": "0"},
    )
    assert (result.stdout, result.stderr) == ("3 3 0\n", "")


def test_starting_paddle_leaves_logging_and_paddles_warnings_alone():
    code = (
        "import logging, warnings, paddlecls.models; print(logging.root.level, "
        "logging.root.handlers, 'ccache' in str(warnings.filters))"
    )
    assert python("-c", code).stdout == "30 [] False\n"


def test_paddle_may_be_imported_first():
    code = (
        "import paddle; from paddlecls.models import MyCNN; print(MyCNN(2, "
        f"32)(paddle.ones([2, 3, 32, 32])).shape[1]); {REPORT}"
    )
    unset = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert python("-c", code, env=unset).stdout.split()[:2] == [
        "2",
        python("-c", REPORT, env=unset).stdout.split()[0],
    ]


def test_a_containers_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(parallel, "_WANTED_THREADS", "")
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 3)
    assert parallel.cores.__wrapped__() == 3


def test_a_missing_windows_library_is_named(monkeypatch):
    def load(name):
        if name == "VCOMP140.DLL":
            raise FileNotFoundError(name)

    monkeypatch.setattr(runtime, "sys", Mock(platform="win32"))
    monkeypatch.setattr(runtime, "_keep_freed_memory", Mock())
    monkeypatch.setattr(runtime.ctypes, "CDLL", load)
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(InputError, match=r"needs VCOMP140\.DLL, from .* Redistributable"):
        runtime.start_paddle.__wrapped__()


def test_a_gpu_is_deterministic_while_it_is_held_and_then_all_is_as_before(monkeypatch):
    runtime.start_paddle()
    import paddle

    state = {"device": "gpu:0", "FLAGS_cudnn_deterministic": False}
    monkeypatch.setattr(paddle, "get_device", lambda: state["device"])
    monkeypatch.setattr(paddle, "set_device", lambda device: state.update(device=device))
    monkeypatch.setattr(paddle, "get_flags", lambda names: {name: state[name] for name in names})
    monkeypatch.setattr(paddle, "set_flags", state.update)
    monkeypatch.setattr(paddle.base.core, "globals", lambda: Mock(is_public=state.__contains__))
    filters = list(warnings.filters)
    with pytest.raises(ZeroDivisionError), runtime.using_paddle("gpu:1"):
        assert state == {"device": "gpu:1", "FLAGS_cudnn_deterministic": True}
        raise ZeroDivisionError
    assert state == {"device": "gpu:0", "FLAGS_cudnn_deterministic": False}
    assert warnings.filters == filters


def test_the_gpu_requirements_are_ours_without_paddle():
    block = re.search(
        r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text("utf-8"), re.M | re.S
    )[1]
    listed = [
        line
        for line in (ROOT / "requirements-gpu.txt").read_text("utf-8").splitlines()
        if not line.startswith("#")
    ]
    assert listed == [
        each for each in re.findall('"(.+)"', block) if not each.startswith("paddlepaddle")
    ]
