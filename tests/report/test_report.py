import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image
from visualdl import LogReader

from paddlecls.report import canvas
from paddlecls.report.galleries import Shown, draw_predictions
from paddlecls.report.visualdl_log import view_command
from tests.helpers import HOSTILE_CLASSES, photo


@pytest.mark.parametrize("width", [1280, 375])
def test_the_report_stands_alone_and_its_cells_open(page, default_model, width):
    address = default_model.path.with_name("report.html").as_uri()
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(address)
    assert page.locator("h1").inner_text().startswith("Right about 9")
    assert page.locator(".matrix tbody th").all_inner_texts() == sorted(HOSTILE_CLASSES)
    assert "taken for" in page.locator(".cell:visible h3").inner_text()
    page.locator(".matrix button.right").last.click()
    assert (
        page.locator(".cell:visible h3").inner_text().startswith(f"{HOSTILE_CLASSES[2]}, rightly")
    )
    assert page.locator(".cell:visible img").count() == 8
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.problems == []
    assert [url for url in page.requests if not url.startswith("data:")] == [address]


def test_the_tutorials_pictures_are_kept_as_png(small_model):
    assert {"samples", "curves", "predictions", "features", "confusion"} <= {
        path.stem for path in small_model.path.parent.glob("plots/*.png")
    }


def test_eval_writes_a_report_with_heat_maps_on_request(cli, small_model, new_photos):
    Path("wrong.csv").write_text(
        "".join(f"{path},blue\n" for path in new_photos.glob("red/*")), encoding="utf-8"
    )
    assert (
        cli(
            "eval",
            "-m",
            small_model.path,
            "wrong.csv",
            "--report",
            "-o",
            "report.heat_maps=true",
            "--out",
            "out",
        ).status
        == 0
    )
    assert "Where it looked" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(("truth", "has_red"), [("a", False), ("b", True)])
def test_bars_are_red_only_where_wrong(truth, has_red):
    draw_predictions(
        Path("a.png"), [Shown(Image.new("RGB", (9, 9)), "x", [("a", 0.7), ("b", 0.3)], truth)], ""
    )
    colours = {
        "#{:02x}{:02x}{:02x}".format(*colour)
        for _, colour in Image.open("a.png").convert("RGB").getcolors(10**6)
    }
    assert canvas.BLUE in colours and (canvas.RED in colours) == has_red


@pytest.mark.skipif(len(canvas._fonts()) < 2, reason="no Chinese font is installed")
def test_chinese_names_are_drawn_not_boxed():
    for name in "猫狗":
        draw_predictions(Path(f"{name}.png"), [Shown(photo(), "x", [(name, 1)])], "")
    assert not np.array_equal(Image.open("猫.png"), Image.open("狗.png"))


def test_visualdl_gets_the_default_trainers_results(default_model):
    tags = LogReader(file_path=str(next(default_model.path.parent.glob("visualdl/*")))).get_tags()
    assert {"final/confusion", "final/mistakes"} <= set(tags["image"])
    assert {"embeddings", "hyper_parameters"} <= tags.keys()


def test_the_printed_command_serves_the_curves(small_model):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    printed = view_command(small_model.path.with_name("visualdl"))
    program, *arguments = (w.strip('"') for w in shlex.split(printed, posix=os.name != "nt"))
    assert "--disable-telemetry" in arguments
    if os.name == "nt" and not shutil.which(program):
        pytest.skip("VisualDL was installed without its launcher, as under Wine")
    command = [program, *arguments, "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}/app/api/", trust_env=False, timeout=60
        )
        for _ in range(300):
            with contextlib.suppress(httpx.ConnectError):
                found = client.get("scalar/tags").json()["data"]
                break
            time.sleep(0.2)
        assert {"train/loss", "train/accuracy", "train/learning_rate", "eval/accuracy"} <= set(
            found["tags"][0]
        )
        assert (
            len(
                client.get(
                    "scalar/list", params={"run": found["runs"][0], "tag": "train/loss"}
                ).json()["data"]
            )
            == 12
        )
    finally:
        for process in (*psutil.Process(server.pid).children(recursive=True), server):
            process.kill()
