import json
import os
import shutil
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import paddlecls
from paddlecls import hub, registry
from paddlecls.cli import main
from tests.helpers import HOSTILE_CLASSES, QUICK, ROOT, SMALL_WEIGHTS, make_classes, make_files

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
LARGE_REPOSITORIES = {published.repository for published in registry.PRETRAINED.values()}


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["PADDLECLS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PYTHONPATH"] = str(ROOT)
    os.environ["PYTHONIOENCODING"] = "utf-8"  # Windows would write pipes in its code page


@pytest.fixture(scope="session", autouse=True)
def skip_without_weights():
    """Hugging Face is blocked for many users. CI must never skip for that."""
    download = hub._download

    def download_or_skip(*arguments):
        try:
            return download(*arguments)
        except hub.DownloadError as error:
            pytest.skip(str(error))

    if not os.environ.get("CI"):
        hub._download = download_or_skip


@pytest.fixture(autouse=True)
def only_small_weights(request, monkeypatch):
    """To a test that is not marked `large`, other weights are out of reach."""
    small, fetch = [registry.PRETRAINED[name] for name in SMALL_WEIGHTS], hub.fetch

    def guarded(published):
        if published not in small and published.repository in LARGE_REPOSITORIES:
            raise hub.DownloadError(f"{published.repository} is for tests that are marked large.")
        return fetch(published)

    if not request.node.get_closest_marker("large"):
        monkeypatch.setattr(hub, "fetch", guarded)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refuses(self, *words):
        last = self.err.splitlines()[-1]
        return (
            self.status != 0
            and last.startswith("paddlecls: ")
            and all(word in last for word in words)
        )


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        return Result(main([str(each) for each in arguments]), *capfd.readouterr())

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes longer than the tiny runs of most tests do."""
    monkeypatch.setattr("paddlecls.pipeline.RunWriter._describe", lambda *_: None)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return make_classes(
        tmp_path_factory.mktemp("data") / "照片 café", {"red": 16, "green": 16, "blue": 16}
    )


@pytest.fixture(scope="session")
def new_photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("new")
    for tint, name in enumerate(("red", "green", "blue")):
        make_files(root, *(f"{name}/new{number}.jpg" for number in range(3)), tint=tint)
    return root


@pytest.fixture(scope="session")
def small_model(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "模型 one"
    return paddlecls.train(
        photos,
        config="animals",
        overrides={**QUICK, "train.epochs": 12, "train.learning_rate": 0.01},
        out=out,
    )


@pytest.fixture(scope="session")
def default_model(tmp_path_factory):
    """The default trainer, on classes with hostile names and one picture under the wrong one."""
    root = make_classes(tmp_path_factory.mktemp("hostile"), dict.fromkeys("abc", 12))
    paths = sorted(root.glob("*/*"))
    labels = [HOSTILE_CLASSES["abc".index(path.parent.name)] for path in paths]
    labels[0] = HOSTILE_CLASSES[1]
    overrides = {
        "train.effort": "low",
        "decision.recall": {HOSTILE_CLASSES[2]: 0.7, HOSTILE_CLASSES[0]: 0.99},
    }
    return paddlecls.train(
        paths, labels, overrides=overrides, out=tmp_path_factory.mktemp("runs") / "default"
    )


@pytest.fixture(scope="session")
def browser():
    chromium = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A page that notes its requests, and any error or dialog."""
    page = browser.new_page()
    page.requests, page.problems = [], []
    page.on("request", lambda request: page.requests.append(request.url))
    page.on(
        "console", lambda message: message.type == "error" and page.problems.append(message.text)
    )
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("dialog", lambda dialog: (page.problems.append("a dialog opened"), dialog.dismiss()))
    yield page
    page.close()
