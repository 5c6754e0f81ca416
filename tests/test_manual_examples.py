"""The manual's commands and Python examples, as written. `pytest -m slow` runs every one."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import paddlecls
from tests.helpers import ROOT, make_classes, make_files, photo, python

PAGES = [ROOT / "README.md"] + [
    ROOT / "docs" / f"{name}.md" for name in ("data", "training", "report", "deploying", "python")
]
ABOUT_THE_MACHINE = ("pip ", "python -m venv ", "source ", "export ")
QUICK = ("paddlecls infer ", "paddlecls eval ", "paddlecls check ")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with everything that the manual names."""
    root = tmp_path_factory.mktemp("desk")
    make_classes(root / "photos", {"cat": 8, "dog": 8})
    make_classes(root / "parts", {"defect": 4, "good": 4})
    make_files(root, "new.jpg", "a.jpg", "b.jpg", "photo.jpg", "more/1.jpg", "more/2.jpg")
    make_files(root / "more_photos", "cat/new.jpg", "dog/new.jpg")
    shots = [f"{camera}/{kind}/{n}.jpg" for camera in "AB" for kind in ("fox", "owl") for n in "12"]
    make_files(root / "cameras", *shots)
    rows = [f"cameras/{shot},{shot[2:5]},{shot[0]}" for shot in shots]
    (root / "survey.csv").write_text("\n".join(["file,species,site", *rows]))
    for archive, folder in {"animals": "photos", "photos": "photos", "trip": "more"}.items():
        shutil.make_archive(root / archive, "zip", root / folder)
    for folder in ("tools", "configs", "samples"):
        shutil.copytree(ROOT / folder, root / folder)
    quickest = {"model.name": "mobilenet_v3", "data.size": 32}
    paddlecls.train(root / "photos", overrides=quickest, out=root / "runs/photos")
    return root


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(block):
    return [line for line in block.splitlines() if not line.startswith(ABOUT_THE_MACHINE)]


def run_command(line, cli, servers):
    program, *words = shlex.split(line, comments=True)
    if words[0] == "serve":
        command = [sys.executable, "-m", "paddlecls", *words]
        server = servers.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        servers.callback(server.terminate)
        assert server.stderr.readline().startswith("Serving"), line
    elif program == "curl":
        answer = subprocess.check_output([program, "--noproxy", "*", *words], text=True)
        assert "label_names" in answer
    elif program == "python":
        result = python(*words)
        assert result.returncode == 0, (line, result.stderr[-2000:])
    else:
        result = cli(*words)
        assert (program, result.status) == ("paddlecls", 0), (line, result.err)


def run_python(block):
    pictures = sorted(Path("photos").glob("*/*"))
    labels = [path.parent.name for path in pictures]
    given = {
        "paddlecls": paddlecls,
        "pil_image": photo(),
        "rgb_array": np.asarray(photo()),
        "paths_or_pictures": pictures,
        "labels": labels,
        "dataset": list(zip(pictures, labels, strict=True)),
    }
    file = Path(named[1] if (named := re.match(r"# (\w+\.py)", block)) else "example.py")
    file.write_text(block, "utf-8")
    runpy.run_path(file, given)


def test_the_quick_commands_run(desk, cli):
    shutil.copytree(desk, ".", dirs_exist_ok=True)
    lines = [line for page in PAGES for _, block in blocks(page) for line in commands(block)]
    quick = [line for line in lines if line.startswith(QUICK)]
    assert len(quick) > 10
    for line in quick:
        run_command(line, cli, None)


def test_the_chinese_readme_has_the_same_examples():
    english, chinese = (
        [re.sub(r" *#.*", "", block) for _, block in blocks(ROOT / name)]
        for name in ("README.md", "README.zh-CN.md")
    )
    assert english and english == chinese


@pytest.mark.slow
@pytest.mark.parametrize("page_path", PAGES, ids=lambda path: path.name)
def test_every_example_runs(desk, cli, page_path):
    shutil.copytree(desk, ".", dirs_exist_ok=True)
    if page_path.name == "README.md":  # which trains its own
        shutil.rmtree("runs")
    with ExitStack() as servers:
        for language, block in blocks(page_path):
            if language == "python":
                run_python(block)
            for line in commands(block) if language == "sh" else ():
                run_command(line, cli, servers)
