import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.readers.sources import read_source
from tests.helpers import encoded, make_files, photo, rows

JPEG = encoded(photo())


def read(path, **options):
    return read_source(DataConfig(**options), path)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("listed", [False, True])
def test_an_archive_is_its_folder(tmp_path, kind, listed):
    folder = make_files(
        tmp_path / "top", "set/train/猫/1.jpg", "set/train/b/2.jpg", "set/val/b/3.jpg"
    )
    if listed:
        (folder / "set/train.txt").write_text("train/猫/1.jpg 0\nval/b/3.jpg 1\n", encoding="utf-8")
    packed, plain = read(shutil.make_archive("packed", kind, folder)), read(folder)
    assert rows(packed) == rows(plain)
    assert [each.read() for each in packed.pictures] == [each.read() for each in plain.pictures]


def test_a_zip_from_chinese_windows():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("AAAA/1.jpg", JPEG)
        archive.writestr("BBBB/1.jpg", JPEG)
    Path("a.zip").write_bytes(
        Path("a.zip")
        .read_bytes()
        .replace(b"AAAA/", "熊猫/".encode("gbk"))
        .replace(b"BBBB/", "老虎/".encode("gbk"))
    )
    with pytest.raises(InputError, match=r"data\.encoding=gbk"):
        read("a.zip")
    assert set(read("a.zip", encoding="gbk").classes) == {"熊猫", "老虎"}


def test_members_that_point_outside_are_skipped(tmp_path):
    make_files(tmp_path, "secret.jpg")
    with tarfile.open("a.tar", "w") as archive:
        for name in ("a/1.jpg", "b/2.jpg", "../escaped.jpg", f"{tmp_path}/absolute.jpg"):
            info = tarfile.TarInfo(name)
            info.size = len(JPEG)
            archive.addfile(info, io.BytesIO(JPEG))
        link = tarfile.TarInfo("a/link.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret.jpg")
        archive.addfile(link)
    assert rows(read("a.tar")) == [("1.jpg", "a", 0), ("2.jpg", "b", 0)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "secret.jpg"]
    assert not (tmp_path.parent / "escaped.jpg").exists()


def test_an_archive_that_unpacks_to_terabytes():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a/1.jpg", JPEG)
        archive.filelist[0].file_size = 10**13
    info = tarfile.TarInfo("a/1.jpg")
    info.size = 10**13
    Path("a.tar").write_bytes(info.tobuf() + bytes(1024))
    for name in ("a.zip", "a.tar"):
        with pytest.raises(InputError, match="limit is 200 GB"):
            read(name)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_half_an_archive(tmp_path, kind):
    path = Path(shutil.make_archive("a", kind, make_files(tmp_path / "set", "a/1.jpg", "b/2.jpg")))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a whole archive"):
        read(path)
