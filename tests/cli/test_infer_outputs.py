import errno
import io
import os
import shutil
import sys
from pathlib import Path

import pytest

from paddlecls.cli import outputs, streams
from paddlecls.cli.output_files import OutputFile
from paddlecls.data.decoding import Picture
from paddlecls.deploy.sorting import Sorter
from paddlecls.inference.classifier import Prediction
from tests.helpers import make_files

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")


@pytest.fixture
def infer(cli, small_model):
    make_files(Path("in"), "a.jpg", "b.jpg", tint=0)
    return lambda *arguments: cli("infer", "-m", small_model.path, *arguments)


def refuse(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize("name", ["out.csv", "out.png", "out.jpg", "out.pdf", "out.svg"])
def test_an_output_is_replaced_until_it_is_edited(infer, name):
    path = Path("in", name)
    arguments = ("in", "--csv" if name == "out.csv" else "--plot", path)
    for _ in range(2):
        result = infer(*arguments)
        assert result.status == 0 and "2 pictures" in result.err and "Skipped" not in result.err
    edited = path.read_bytes() + b"my note"
    path.write_bytes(edited)
    assert infer(*arguments).refuses("already exists")
    assert path.read_bytes() == edited and len(os.listdir("in")) == 3


def test_earlier_results_outlive_a_typo_and_a_copy_is_the_users(infer):
    infer("in", "--csv", "out.csv")
    shutil.copy("out.csv", "kept.csv")
    assert infer("typo", "--csv", "out.csv").status == 1
    assert Path("out.csv").read_bytes() == Path("kept.csv").read_bytes()
    assert infer("in", "--csv", "kept.csv").refuses("already exists")


@pytest.mark.parametrize(
    "arguments",
    ["--csv in", "--csv in/a.jpg/x.csv", f"--plot {'x' * 300}.png", "--csv x.png --plot x.png"],
    ids=lambda text: text[:20],
)
def test_a_file_that_cannot_be_written_is_refused_before_the_work(infer, arguments):
    result = infer("in", *arguments.split())
    assert result.refuses(arguments.split()[0]) and "Model:" not in result.err + result.out


@pytest.mark.parametrize("meanwhile", ["edited", "locked"])
def test_the_work_is_kept_when_the_name_is_lost_meanwhile(monkeypatch, capfd, meanwhile):
    output = OutputFile("--csv", Path("out.csv"))
    with output.draft() as draft:
        draft.write_text("results")
        Path("out.csv").write_text("mine" if meanwhile == "edited" else "")
        if meanwhile == "locked":
            monkeypatch.setattr(Path, "replace", refuse(errno.EACCES))
    assert Path("out-2.csv").read_text() == "results" != Path("out.csv").read_text()
    assert "out-2.csv" in capfd.readouterr().err


def test_a_plot_that_fails_leaves_the_csv(infer, monkeypatch):
    monkeypatch.setattr("paddlecls.report.galleries.draw_predictions", refuse(errno.ENOSPC))
    assert infer("in", "--csv", "out.csv", "--plot", "out.png").refuses("out.png")
    assert "b.jpg" in Path("out.csv").read_text("utf-8")


@pytest.mark.parametrize("has_links", [True, False])
def test_a_full_disk_leaves_no_half_photo(infer, monkeypatch, has_links):
    def write_half(path, content, write=Path.write_bytes):
        write(path, content[:100])
        refuse(errno.ENOSPC)()

    if not has_links:
        monkeypatch.setattr(os, "link", refuse(errno.EPERM))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert infer("in", "--sort-into", "sorted").refuses("a.jpg", "space")
    assert os.listdir("sorted/red") == []
    assert infer("in", "--sort-into", "sorted").status == 0
    assert sorted(os.listdir("sorted/red")) == ["a.jpg", "b.jpg"]
    assert Path("sorted/red/a.jpg").read_bytes() == Path("in/a.jpg").read_bytes()


def test_videos_are_counted_and_named(infer):
    for name in ("in/night.MP4", "in/day.mp4", "clips/only.avi"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("video")
    for source in ("in", shutil.make_archive("trip", "zip", "in")):
        result = infer(source, "--json")
        assert result.status == 0 and len(result.json) == 2
        assert all(words in result.err for words in ("2 files", "2 .mp4", "night.MP4", "day.mp4"))
    result = infer("in", "clips")
    assert result.refuses("clips holds no pictures") and "only.avi" in result.err and not result.out


def test_a_broken_archive_does_not_cost_the_other_results(infer):
    Path("half.zip").write_text("PK")
    result = infer("in", "half.zip", "--csv", "out.csv")
    assert result.status == 1 and "half.zip" in result.err
    assert "b.jpg" in Path("out.csv").read_text("utf-8")
    assert infer("half.zip").refuses("not a whole archive")


@needs_links
def test_links_to_themselves(infer):
    Path("loop").symlink_to("loop")
    assert infer("in", "--sort-into", "loop").refuses("loop", "not a folder")
    Path("in/loop.jpg").symlink_to("loop.jpg")
    result = infer("in", "loop", "--sort-into", "sorted")
    assert "2 could not be read" in result.err and len(os.listdir("sorted/red")) == 2


def test_every_class_gets_a_folder_of_its_own_on_any_file_system():
    classes = ["a/b", "a%2Fb", "Cat", "cat", "\xe9", "e\u0301", "nul", "nul_", "aux.1"]
    classes += ["猫" * 300, "猫" * 301]
    sorter = Sorter(Path("sorted"), classes)
    for label in classes:
        sorter.sort(Picture("x.jpg", label.encode), Prediction("", [], [], [], label, 1, False))
    folders = {path.read_text("utf-8"): path.parent.name for path in Path("sorted").glob("*/*")}
    assert len({name.casefold() for name in folders.values()}) == len(classes)
    assert (folders["Cat"], folders["a%2Fb"], folders["aux.1"]) == ("Cat", "a%2Fb", "aux_.1")
    assert folders["e\u0301"] == "e\u0301" and folders["\xe9"].startswith("\xe9-")


def test_sorted_files_get_names_that_windows_takes():
    sorter = Sorter(Path("sorted"), ["x"])
    for name in ("12:30.jpg", "aux.1.jpg", "a%20b.jpg", "长" * 100 + ".jpg"):
        sorter.sort(
            Picture(f"trip.zip/{name}", lambda: b"photo"), Prediction("", [], [], [], "x", 1, False)
        )
    *short, long = sorted(os.listdir("sorted/x"))
    assert short == ["12%3A30.jpg", "a%20b.jpg", "aux_.1.jpg"]
    assert long.endswith(".jpg") and len(long.encode()) <= 255


def test_the_line_says_when_a_threshold_gave_the_answer():
    def line(label, probability):
        found = Prediction(
            "a.jpg", [0, 1], ["good", "defect"], [0.8, 0.2], label, probability, False
        )
        return outputs.line(found, {})

    assert line("defect", 0.2) == "a.jpg  defect 20.0% by its threshold  (good 80.0%)"
    assert line("good", 0.8) == "a.jpg  good 80.0%  (defect 20.0%)"


@pytest.mark.skipif(sys.flags.utf8_mode, reason="UTF-8 mode keeps every stream in UTF-8")
def test_a_windows_pipe_gets_the_consoles_code_page_and_a_file_utf8(monkeypatch):
    reading, writing = os.pipe()
    with (
        open(reading, "rb") as reader,
        io.TextIOWrapper(open(writing, "wb")) as pipe,
        open("log", "w") as file,
        monkeypatch.context() as patch,
    ):
        patch.setattr(streams, "_console_code_page", lambda: 936)
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", file)
        for name in ("PYTHONIOENCODING", "MSYSTEM"):
            patch.delenv(name, raising=False)
        streams.set_encodings()
        for stream in (pipe, file):
            print("熊猫🐼", end="", file=stream, flush=True)
        assert reader.read1().decode("gbk") == "熊猫\\U0001f43c"
    assert Path("log").read_text("utf-8") == "熊猫🐼"
