import hashlib
import logging
import os
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from paddlecls import files, hub
from paddlecls.errors import InputError
from paddlecls.hub import _download as never_skipping
from paddlecls.registry import PRETRAINED, Published
from paddlecls.weight_parts import part_of
from tests.file_server import serving

RNG = np.random.default_rng(0)
# safetensors orders by type, so the wanted arrays lie in two spans.
ARRAYS = {
    "eye.steps": np.arange(3),
    "ear.weight": RNG.random(400_000, np.float32),
    "eye.bias": RNG.random(7, np.float32),
    "eye.weight": RNG.random((300, 300), np.float32),
    "nose.weight": RNG.random(200_000, np.float32),
}
CONTENT = save(ARRAYS)
WHOLE = Published("maker/net", "0" * 40, hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "_download", never_skipping)
    monkeypatch.setattr("paddlecls.downloads._PAUSES_SECONDS", (0, 0))
    for name in ("HF_HUB_OFFLINE", "PADDLECLS_WEIGHTS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving({"model.safetensors": CONTENT}) as site:
        monkeypatch.setenv("HF_ENDPOINT", site.url + "/")
        yield site


@pytest.fixture
def part():
    Path("whole").write_bytes(CONTENT)
    digest = hashlib.sha256(b"".join(part_of(Path("whole"), "eye."))).hexdigest()
    return replace(WHOLE, prefix="eye.", part_sha256=digest)


def holds_the_eye(path):
    found = load_file(path)
    return sorted(found) == ["eye.bias", "eye.steps", "eye.weight"] and all(
        np.array_equal(found[name], ARRAYS[name]) for name in found
    )


def test_a_mirror_named_after_a_failure_is_used_and_the_host_is_left_alone(mirror, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("HF_ENDPOINT", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(hub.DownloadError, match=r"not be reached.*another mirror") as failure:
            hub.fetch(WHOLE)
    before = dict(os.environ), logging.getLogger("huggingface_hub").level
    assert hub.fetch(WHOLE).read_bytes() == hub.fetch(WHOLE).read_bytes() == CONTENT
    [(path, headers)] = mirror.requests
    assert path == f"/maker/net/resolve/{'0' * 40}/model.safetensors"
    assert "secret" not in f"{headers} {failure.value}"
    assert before == (dict(os.environ), logging.getLogger("huggingface_hub").level)


def test_offline_mode_and_a_missing_file(mirror, monkeypatch):
    with pytest.raises(hub.DownloadError, match="404"):
        hub.fetch(replace(WHOLE, file="tokenizer.json"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(hub.DownloadError, match="HF_HUB_OFFLINE"):
        hub.fetch(WHOLE)
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("endpoint", ["mirror", "https://", "http://[mirror"])
def test_an_endpoint_that_is_no_address(mirror, monkeypatch, endpoint):
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    with pytest.raises(InputError, match="should be an address"):
        hub.fetch(WHOLE)


def test_a_mirrors_redirect_is_followed_and_said(mirror, capfd):
    with serving(mirror.files) as store:
        mirror.redirect = store.url
        assert hub.fetch(WHOLE).read_bytes() == CONTENT
    assert f"on to 127.0.0.1:{store.server_port}" in "".join(capfd.readouterr())


@pytest.mark.parametrize("has_ranges", [True, False])
def test_only_the_needed_arrays_are_kept(mirror, part, has_ranges):
    mirror.has_ranges = has_ranges
    path = hub.fetch(part)
    assert holds_the_eye(path)
    assert mirror.sent < path.stat().st_size + 500 if has_ranges else len(mirror.requests) == 1


def test_a_line_that_keeps_breaking_still_delivers(mirror, part):
    mirror.breaks_after = 1 << 17
    assert holds_the_eye(hub.fetch(part))
    assert hub.fetch(WHOLE).read_bytes() == CONTENT
    assert mirror.sent < 1.2 * len(CONTENT)


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("is_part", [True, False])
def test_the_next_try_goes_on_where_the_last_stopped(mirror, part, is_part, has_ranges):
    wanted = part if is_part else WHOLE
    mirror.has_ranges, mirror.breaks_after = False, 1_800_000
    with pytest.raises(hub.DownloadError, match="broke off"):
        hub.fetch(wanted)
    assert not list(Path("hub").rglob("*.safetensors"))
    mirror.has_ranges, mirror.breaks_after, mirror.sent = has_ranges, None, 0
    path = hub.fetch(wanted)
    assert holds_the_eye(path) if is_part else path.read_bytes() == CONTENT
    assert not has_ranges or mirror.sent < 0.7 * path.stat().st_size


@pytest.mark.parametrize(
    "sent",
    [CONTENT[:1_700_000] + bytes(len(CONTENT) - 1_700_000), b"<html>Log in"],
    ids=["zeros", "page"],
)
def test_wrong_bytes_are_never_kept(mirror, part, sent):
    mirror.files["model.safetensors"] = sent
    for wanted in (part, WHOLE):
        with pytest.raises(hub.DownloadError, match=r"checksum|something else"):
            hub.fetch(wanted)
    assert not any(path.stat().st_size > 100 for path in Path("hub").rglob("*model*.*"))


@pytest.mark.parametrize("left", [CONTENT, CONTENT[:1000], b"rubbish"], ids=len)
def test_data_sets_go_on_from_whatever_was_left(mirror, left):
    Path(".set.partial").write_bytes(left)
    files.download(f"{mirror.url}/model.safetensors", Path("set"), hashlib.md5(CONTENT).hexdigest())
    assert Path("set").read_bytes() == CONTENT
    assert mirror.requests[0][1]["Range"] == f"bytes={len(left)}-"


def test_two_processes_download_once(mirror):
    asked, release = threading.Event(), threading.Event()
    mirror.before_answer = lambda: (asked.set(), release.wait(60))
    command = [sys.executable, "-c", f"from paddlecls.hub import *; fetch({WHOLE!r})"]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_DOWNLOAD_TIMEOUT": "60"}) as first:
        assert asked.wait(60)
        with subprocess.Popen(command, stderr=subprocess.PIPE) as second:
            said = second.stderr.readline()
            release.set()
    assert said.startswith(b"Waiting") and first.returncode == second.returncode == 0
    assert hub.fetch(WHOLE).read_bytes() == CONTENT and len(mirror.requests) == 1


def test_a_whole_file_is_used_and_only_its_part_is_carried(mirror, part, monkeypatch):
    whole = hub.fetch(WHOLE)
    assert whole == Path.cwd() / f"hub/models--maker--net/snapshots/{'0' * 40}/model.safetensors"
    assert hub.fetch(part) == whole
    monkeypatch.setitem(PRETRAINED, "net", part)
    hub.gather_weights(Path("stick"), ["net"])
    whole.unlink()
    monkeypatch.setenv("PADDLECLS_WEIGHTS", "stick")
    carried = hub.weights_file("net")
    assert holds_the_eye(carried)
    carried.write_bytes(CONTENT)
    assert hub.weights_file("net") == carried and len(mirror.requests) == 1
    carried.write_bytes(CONTENT[:-4])
    with pytest.raises(InputError, match="damaged"):
        hub.weights_file("net")


def test_every_published_part_is_pinned():
    assert all(bool(each.prefix) == bool(each.part_sha256) for each in PRETRAINED.values())


def test_two_writers_of_one_file_do_not_mix():
    with files.atomically(Path("a")) as first:
        first.write_text("first")
        files.write_text(Path("a"), "second")
    assert first.suffix == ".partial" and os.listdir() == ["a"] and Path("a").read_text() == "first"
