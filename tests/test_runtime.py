import os
import re

import pytest

from paddlecls import InputError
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
