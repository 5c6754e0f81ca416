import http.client
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from fastapi.testclient import TestClient

from paddlecls.data.decoding import Picture
from paddlecls.data.sample import draw_animal
from paddlecls.deploy.batching import Batcher
from paddlecls.deploy.server import create_app
from tests.helpers import HOSTILE_CLASSES, encoded, make_files, photo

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

    def answer(names, pixels, top_k):
        sizes.append(len(names))
        release.wait(30)
        return small_model.answer(names, pixels, top_k=top_k)

    batcher = Batcher(SimpleNamespace(backend=small_model.backend, answer=answer))
    pixels = small_model.card.preprocess.pixels(Picture("", lambda: JPEGS[0]))
    waiting = [batcher.submit([str(n)], [pixels], 1) for n in range(6)]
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


def test_a_form_that_is_cut_short_is_refused(client):
    request = client.build_request("POST", "/predict", files=[("f", ("a", JPEGS[0]))] * 2)
    body, headers = request.read(), {"Content-Type": request.headers["Content-Type"]}
    for cut, status in ((len(body), 200), (-2, 200), (-4, 400), (body.rindex(b"\r\n--"), 400)):
        assert client.post("/predict", content=body[:cut], headers=headers).status_code == status


def test_a_request_of_several_batches_keeps_its_order(client, default_model):
    uploads = [("f", (str(n), JPEGS[n % 3])) for n in range(default_model.backend.batch_size + 2)]
    answers = client.post("/predict", files=uploads).json()
    labels = [each.label for each in default_model.predict(JPEGS[:3])]
    assert [(each["file_name"], each["label"]) for each in answers] == [
        (str(n), labels[n % 3]) for n in range(len(uploads))
    ]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example:8000"}, 403),
        ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, 403),
        ({"Host": "other.example:8000", "X-Forwarded-For": "192.0.2.1"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}, 403),
        # Proxies that keep Host, proxies that rewrite it, and a name that the user allowed.
        ({"Host": "lab.example", "Origin": "https://lab.example", "X-Forwarded-For": "::1"}, 200),
        ({"Origin": "https://lab.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://lab.example", "X-Requested-With": "paddlecls"}, 200),
        ({"Host": "named.example:8000", "Origin": "https://named.example"}, 200),
    ],
)
def test_other_sites_are_kept_out(small_model, monkeypatch, headers, status):
    monkeypatch.setenv("PADDLECLS_ALLOWED_HOSTS", "first.example, named.example")
    client = TestClient(create_app(small_model), "http://127.0.0.1:8000")
    assert client.post("/predict", content=JPEGS[0], headers=headers).status_code == status


def test_only_a_server_on_every_address_answers_to_any_name(small_model, client):
    assert client.get("/health", headers={"Host": "lab-pc:8000"}).status_code == 403
    public = TestClient(create_app(small_model, "0.0.0.0"), "http://127.0.0.1:8000")
    assert public.get("/health", headers={"Host": "lab-pc:8000"}).status_code == 200
    assert public.get("/health", headers={"Origin": "http://other.example"}).status_code == 403


def test_giants_take_turns_and_hold_up_nobody(small_model, monkeypatch):
    monkeypatch.setattr("paddlecls.limits.LARGE_PIXELS", 10_000)
    monkeypatch.setattr("paddlecls.limits.WAITING_LARGE_PICTURES", 6)
    preprocess = type(small_model.card.preprocess)
    giant, started, release = encoded(photo(size=(200, 200)), "PNG"), [], threading.Event()

    def pixels(self, picture, decode=preprocess.pixels):
        if picture.read() == giant:
            started.append(picture)
            release.wait(60)
        return decode(self, picture)

    monkeypatch.setattr(preprocess, "pixels", pixels)
    with TestClient(create_app(small_model)) as client, ThreadPoolExecutor(7) as pool:
        giants = [pool.submit(client.post, "/predict", content=giant) for _ in range(7)]
        try:
            assert next(as_completed(giants, 30)).result().status_code == 503
            assert client.post("/predict", content=JPEGS[0]).status_code == 200
            assert len(started) == 1
        finally:
            release.set()
        assert sorted(each.result().status_code for each in giants) == [200] * 6 + [503]


def test_the_page_takes_a_folder_in_order_and_shows_every_kind_of_picture(page, address):
    folder = make_files(Path("trip").absolute(), *(f"day/{n}.jpg" for n in range(1, 12)))
    photo().save(folder / "a.tif")
    (folder / "b.jpg").write_bytes(JPEGS[0][:900])
    (folder / "clip.mp4").write_text("video")
    page.goto(address)
    devtools = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
        devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 150, "data": data})
    page.get_by_text("12 of 13 photos classified, 1 failed").wait_for()
    names = ["a.tif", "b.jpg", *(f"day/{n}.jpg" for n in range(1, 12))]
    assert page.locator("article small").all_inner_texts() == [f"trip/{name}" for name in names]
    assert "trip/clip.mp4" in page.locator(".skipped").inner_text()
    assert page.locator(".error").inner_text().startswith("This picture is damaged")
    page.wait_for_function("() => document.querySelector('article img').naturalWidth > 0")


def test_the_page_shows_work_a_new_model_and_a_thresholds_answer(page, address, client):
    page.goto(address)
    page.get_by_text("=1+1").wait_for()
    other = client.get("/health").json() | {"classes": ["good", "defect"]}
    page.route("**/health", lambda route: route.fulfill(json=other))
    held = []
    page.route("**/predict", lambda route: held.append(route))
    with page.expect_request("**/predict"):
        page.set_input_files(
            "input", {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": JPEGS[0]}
        )
    assert "good, defect" in page.locator("#model").inner_text()
    assert page.locator(".working").is_visible() and page.locator("progress").is_visible()
    answer = {"label": "defect", "probability": 0.2, "label_names": ["good"], "scores": [0.8]}
    held[0].fulfill(json=[answer])
    assert page.locator("h2").inner_text() == "defect" and page.locator(".threshold").is_visible()
    assert "20.0%" in page.locator(".answer").inner_text()
