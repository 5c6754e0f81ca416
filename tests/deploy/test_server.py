import http.client
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from fastapi.testclient import TestClient

from paddlecls.data.decoding import Picture
from paddlecls.data.sample import draw_animal
from paddlecls.deploy.batching import Batcher
from paddlecls.deploy.server import create_app
from tests.helpers import HOSTILE_CLASSES, encoded, photo

JPEGS = [encoded(photo(seed, (120, 60), tint=seed)) for seed in range(12)]


@pytest.fixture(scope="module")
def address(default_model):
    command = [sys.executable, "-m", "paddlecls", "serve", "-m", default_model.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as server:
        yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        server.terminate()


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
        yield client


def test_concurrent_clients_each_get_their_own_answer(client, default_model):
    def ask(content):
        return client.post("/predict?top_k=2", files={"files": ("猫.jpg", content)})

    with ThreadPoolExecutor(8) as pool:
        broken, *responses = pool.map(ask, [JPEGS[0][:900], *JPEGS])
    assert broken.status_code == 422 and re.match("猫.jpg: .*truncated", broken.json()["detail"])
    for response, expected in zip(responses, default_model.predict(JPEGS, top_k=2), strict=True):
        [found] = response.json()
        assert (found["file_name"], found["label_names"]) == ("猫.jpg", expected.label_names)
        assert found["scores"] == pytest.approx(expected.scores, abs=1e-3)


def test_several_uploads_a_bare_body_health_and_openapi(client):
    answers = client.post(
        "/predict", files=[("any", (f"{n}.jpg", JPEGS[n])) for n in range(3)]
    ).json()
    assert [answer["file_name"] for answer in answers] == ["0.jpg", "1.jpg", "2.jpg"]
    assert client.post("/predict", content=JPEGS[1]).json()[0]["label"] == answers[1]["label"]
    assert client.get("/health").json()["classes"] == sorted(HOSTILE_CLASSES)
    assert (
        "multipart/form-data"
        in client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]["content"]
    )


def test_names_and_paths_are_never_opened(client, photos):
    path = str(photos / "red/000.jpg")
    assert client.post("/predict", json={"path": path}).status_code == 422
    assert client.post("/predict", files={"files": (path, b"")}).status_code == 422
    assert client.post("/predict", files={"files": (None, path)}).status_code == 400
    assert (
        client.post(
            "/predict", content=b"junk", headers={"Content-Type": "multipart/form-data; boundary=x"}
        ).status_code
        == 400
    )


def test_an_oversized_upload_is_refused_before_it_is_sent(address):
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=30)
    connection.request("POST", "/predict", headers={"Content-Length": str(10**10)})
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.parametrize(
    ("limit", "status"), [("UPLOAD_BYTES", 413), ("WAITING_BYTES", 503), ("WAITING_REQUESTS", 503)]
)
def test_limits_hold_for_uploads_of_unstated_length(small_model, monkeypatch, limit, status):
    client = TestClient(create_app(small_model))
    with monkeypatch.context() as patch:
        patch.setattr(f"paddlecls.limits.{limit}", 0)
        assert client.post("/predict", content=iter([JPEGS[0]])).status_code == status
    assert client.post("/predict", content=iter([JPEGS[0]])).status_code == 200


def test_requests_that_wait_are_run_together(small_model):
    sizes, release = [], threading.Event()

    def stream(pictures, top_k):
        sizes.append(len(pictures))
        release.wait(30)
        return small_model.stream(pictures, top_k)

    batcher = Batcher(SimpleNamespace(backend=small_model.backend, stream=stream))
    waiting = [batcher.submit([Picture(str(n), lambda: JPEGS[0])], 1) for n in range(6)]
    release.set()
    assert [each.result(60)[0].file_name for each in waiting] == list("012345")
    assert len(sizes) <= 2


def test_the_page_shows_bars_the_mark_and_errors(page, address):
    page.goto(address)
    uploads = {"<b>usual.jpg": JPEGS[0], "odd.jpg": encoded(draw_animal("panda", 0))}
    page.set_input_files(
        "input",
        [
            {"name": name, "mimeType": "image/jpeg", "buffer": data}
            for name, data in uploads.items()
        ],
    )
    page.wait_for_function("() => document.querySelectorAll('article h2').length == 2")
    assert (
        page.locator("article", has_text="<b>usual.jpg").locator("h2").inner_text()
        == HOSTILE_CLASSES[0]
    )
    assert page.locator("article", has_text="odd.jpg").locator(".unfamiliar").is_visible()
    assert page.locator(".bar").count() == 6
    assert page.problems == [] and all(address in url for url in page.requests)
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['text'], "
        "'notes.jpg')); return d; }"
    )
    page.dispatch_event("label", "drop", {"dataTransfer": dropped})
    assert "not a picture" in page.locator(".error").inner_text()
