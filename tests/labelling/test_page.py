"""The whole job in a browser."""

import re
import subprocess
import sys
from contextlib import contextmanager

import openpyxl
import psutil
import pytest
from fastapi.testclient import TestClient

from paddlecls.labelling.server import create_app
from tests.labelling.conftest import COLOURS, colour_of, fill_card, lines_of

expect = pytest.importorskip("playwright.sync_api").expect
# The command itself, on the smallest backbone.
COMMAND = """
import functools, sys
from paddlecls.cli import label, main
label.Labeller = functools.partial(label.Labeller, backbones=["mobilenet_v3"])
quick = ["-o", "model.name=mobilenet_v3", "-o", "data.size=64", "-o", "report.heat_maps=false"]
label.create_app = functools.partial(label.create_app, training_arguments=quick)
sys.exit(main())
"""


@contextmanager
def serving(card, *arguments):
    command = [sys.executable, "-c", COMMAND, "label", str(card), "--no-browser", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            process.address = next(
                found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))
            )
            yield process
        finally:
            process.kill()


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)


def shown(page):
    settled(page)
    return page.locator(".single img").get_attribute("alt")


def saved(card):
    lines = lines_of(card / "labels.csv")
    return {line["file"]: line["label"] for line in lines if line["label"].strip("?")}


def test_by_keyboard_from_nothing_to_a_report_across_a_kill(page, card, tmp_path):
    def press_its_key():
        page.keyboard.press(str(1 + COLOURS.index(colour_of(shown(page)))))

    with serving(card) as server:
        page.goto(address := server.address)
        page.get_by_label("Add classes").fill(", ".join(COLOURS))
        page.keyboard.press("Enter")
        for _ in range(9):
            press_its_key()
        mistaken = shown(page)
        page.keyboard.press("x")
        settled(page)
    unsaved = shown(page)
    press_its_key()
    expect(page.locator("#problem")).to_contain_text("not answering")
    assert shown(page) == unsaved and len(saved(card)) == 9

    with serving(card, "--port", address.rpartition(":")[2]):
        page.keyboard.press("u")
        assert shown(page) == mistaken
        page.keyboard.press("z")
        expect(page.locator("#zoom img")).to_have_js_property("naturalWidth", 96)
        page.keyboard.press("Escape")
        page.keyboard.press("d")
        for _ in range(30):
            press_its_key()
        expect(page.locator("#verdict")).to_contain_text("from 30 random photos")
        page.keyboard.press("g")
        settled(page)
        size = page.locator(".tile").count()
        for key in ("ArrowRight", "Space", "Enter"):
            page.keyboard.press(key)
        settled(page)
        assert len(saved(card)) == 39 + size - 1
        with page.expect_popup() as popup:
            page.keyboard.press("t")
        expect(popup.value.locator(".figures")).to_contain_text("%", timeout=60_000)
    assert (tmp_path / "runs" / card.name / "model.safetensors").is_file()
    assert all(url.startswith(address) for url in page.requests)
    assert [problem for problem in page.problems if "ERR_CONNECTION" not in problem] == []


def test_by_mouse_on_a_phone(page, card):
    hostile = "<img src=x onerror=alert(1)>"
    page.set_viewport_size({"width": 380, "height": 740})
    with serving(card) as server:
        page.goto(server.address)
        page.get_by_role("button", name="Groups").click()
        page.locator(".tile").first.click()
        size = page.locator(".tile").count()
        page.get_by_label("Label as").fill(hostile)
        page.keyboard.press("Enter")
        settled(page)
        assert list(saved(card).values()) == [hostile] * (size - 1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380

        page.get_by_label(f"Rename {hostile}").click()
        page.get_by_label("New name").fill("鹿")
        page.locator("#rename .primary").click()
        page.get_by_label("Add classes").fill("snow")
        page.keyboard.press("Enter")
        page.get_by_label("Several labels a photo").click()
        page.get_by_role("button", name="Similar").click()
        expect(page.locator("#title")).to_have_text("Similar photos")
        page.locator(".tile").first.click()
        name = page.locator(".tile").first.get_attribute("title")
        for choice in page.locator("#choices button").all():
            choice.click()
        page.locator("#confirm").click()
        settled(page)
        assert saved(card)[name] == "鹿;snow" and hostile not in saved(card).values()
        page.get_by_role("button", name="Undo").click()
        settled(page)
        assert "鹿;snow" not in saved(card).values()
        with page.expect_download() as download:
            page.get_by_role("link", name="Spreadsheet").click()
        with open(download.value.path(), "rb") as file:
            assert openpyxl.load_workbook(file)["photos"].max_row == 73
    assert page.problems == []


def test_labelling_starts_at_once_and_a_kill_leaves_no_process(page, tmp_path):
    with serving(fill_card(tmp_path / "new", range(6))) as server:
        page.goto(server.address)
        assert shown(page).startswith("DCIM/")
        children = psutil.Process(server.pid).children()
        server.kill()
        server.stderr.read()  # it ends only when the worker, which shares it, has ended too
    assert children


def test_the_server_keeps_other_sites_and_other_files_out(start):
    client = TestClient(create_app(start()), "http://127.0.0.1:8000")
    key = client.post("/next", json={}).json()["photos"][0]["key"]
    assert client.get(f"/photo/small/{key}").headers["content-type"] == "image/jpeg"
    told = {"keys": [key], "labels": ["fox"]}
    assert client.post("/tell", json=told, headers={"Origin": "http://a.test"}).status_code == 403
    assert client.get("/state", headers={"Host": "a.test:8000"}).status_code == 403
    for name in ("..%2Flabels.csv", "labels.csv", "IMG_0000.jpg"):
        assert client.get(f"/photo/full/{name}").status_code in (400, 404)
    assert client.get("/state").json()["state"]["labelled"] == 0


def test_class_folders_are_offered_and_a_wrong_label_is_found(start, photos, tmp_path):
    labeller = start(photos, labels=tmp_path / "mine.csv")
    client = TestClient(create_app(labeller), "http://127.0.0.1:8000")
    state = client.get("/state").json()["state"]
    assert state["folder_labels"] == sorted(COLOURS) and state["labelled"] == 0
    assert client.post("/folder-labels").json()["state"]["labelled"] == 48
    labeller.tell({"red/003.jpg": "blue"})
    suspect = client.get("/suspects").json()["photos"][0]
    assert (suspect["name"], suspect["said"], suspect["guess"]) == (
        "red/003.jpg",
        ["blue"],
        ["red"],
    )
    client.post("/tell", json={"keys": [suspect["key"]], "labels": ["blue"]})
    assert suspect not in client.get("/suspects").json()["photos"]
