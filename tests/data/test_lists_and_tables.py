import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddlecls import InputError
from paddlecls.config import DataConfig
from paddlecls.data.readers.sources import read_source
from tests.helpers import make_files, rows

EXPECTED = [("a (1).jpg", "cat", 0), ("b.jpg", "大 狗", 0)]
WORDS = st.text("ab猫é 1(),;'-_", min_size=1, max_size=8).map(lambda word: f"x{word}y")
LABELS = WORDS.map(lambda word: " ".join(word.replace(",", "").replace(";", "").split()))
ENTRIES = st.dictionaries(WORDS, LABELS, min_size=2, max_size=6)
NEWLINES, ENCODINGS = st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"])


@pytest.fixture
def read(tmp_path):
    root = make_files(tmp_path / "set", "images/a (1).jpg", "images/b.jpg")

    def read(files, source=".", **options):
        for name, content in files.items():
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_source(DataConfig(**options), root / source)

    return read


def empty_pictures(folder, names):
    (folder / "in").mkdir()
    for name in names:
        (folder / "in" / f"{name}.jpg").touch()


@pytest.mark.parametrize(
    "lines",
    [
        "images/a (1).jpg\t0\nimages/b.jpg\t1\n",
        "\ufeffimages\\a (1).jpg 0\r\n\r\n.\\images\\b.jpg  1 \r\n",
        "a (1).jpg 0\nB.JPG 1",
        '"/home/aistudio/data/images/a (1).jpg" 0\nD:\\data\\images\\b.jpg 1\n',
    ],
)
@pytest.mark.parametrize("names", ["cat\n大 狗\n", "1 大 狗\r\n0 cat\r\n\r\n"])
def test_lists_and_label_files(read, lines, names):
    assert rows(read({"train_list.txt": lines, "label.txt": names})) == EXPECTED


def test_a_training_list_brings_its_fellows_and_the_label_files_order(read):
    images = read(
        {"train.txt": "a (1).jpg 0", "val.txt": "b.jpg 1", "labels.txt": "zebra\nant"}, "train.txt"
    )
    assert (images.classes, images.splits.tolist()) == (["zebra", "ant"], [0, 1])


@pytest.mark.parametrize(
    "line",
    ["images/b.jpg", "images/gone.jpg 1", "images/b.jpg 7", "images/b.jpg 1 0", "other/b.jpg 1"],
)
def test_a_bad_line_gets_its_file_and_number(read, line):
    with pytest.raises(InputError, match=r"train\.txt, line 4"):
        read({"train.txt": f"a (1).jpg 0\na (1).jpg 0\n\n{line}\n", "label.txt": "cat\ndog"})


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nimages/a (1).jpg,cat\nimages/b.jpg,大 狗\n",
        "\ufeffsep=;\r\nSurvey, spring;\r\n;\r\nImage ID;Class\r\na (1);cat\r\n;\r\nb; 大 狗 \r\n",
        "a (1).jpg,cat\nb.jpg,大 狗",
        ",species,photo,notes\n0,cat,a (1).jpg,\n1,大 狗,b.jpg,wet\nTotal,2\n",
        "文件名\t类别\na (1).jpg\tcat\nb.jpg\t大 狗\n",
    ],
)
@pytest.mark.parametrize("source", [".", "labels.csv"])
def test_tables_as_spreadsheets_save_them(read, table, source):
    assert rows(read({"labels.csv": table}, source)) == EXPECTED


def test_split_and_group_columns(read):
    images = read(
        {"a.csv": "file,label,Split,Camera\na (1).jpg,1.0,train,n\nb.jpg,2,Test,s"}, group="camera"
    )
    assert (images.classes, images.splits.tolist(), images.groups.tolist()) == (
        ["1", "2"],
        [0, 2],
        [0, 1],
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,size,colour\nb.jpg,big,red", "data.label_column"),
        ("file,label,camera\nb.jpg,,north", "has no labels"),
        ("id,label\ngone,cat\nb,dog", "line 2.*no picture 'gone'"),
        ("file,label\na (1).jpg,cat\nb.jpg,Cat", "both 'Cat' and 'cat'"),
        ("file,label\nb.jpg,big, red", "line 2 has more cells"),
    ],
)
def test_an_ambiguous_table_gets_its_cause(read, table, message):
    with pytest.raises(InputError, match=message):
        read({"a.csv": table}, "a.csv")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "a (1).jpg,cat\nb.jpg,大 狗"), ("a.txt", "a (1).jpg\tcat\nb.jpg\t大 狗")],
)
def test_other_encodings_need_the_option(read, name, text, encoding):
    with pytest.raises(InputError, match=r"data\.encoding"):
        read({name: text.encode(encoding)}, name)
    assert rows(read({}, name, encoding=encoding)) == EXPECTED


@given(ENTRIES, st.sampled_from(["\t", " "]), NEWLINES, ENCODINGS, st.sampled_from("/\\"))
def test_any_list_reads_back(entries, gap, newline, encoding, slash):
    with tempfile.TemporaryDirectory() as name:
        folder, classes = Path(name), sorted(set(entries.values()))
        empty_pictures(folder, entries)
        lines = [
            f"in{slash}{file}.jpg{gap}{classes.index(label)}" for file, label in entries.items()
        ]
        (folder / "train.txt").write_bytes(newline.join(lines).encode(encoding))
        (folder / "label.txt").write_bytes(newline.join(classes).encode(encoding))
        assert rows(read_source(DataConfig(), folder)) == sorted(
            (f"{f}.jpg", label, 0) for f, label in entries.items()
        )


@given(
    ENTRIES,
    st.sampled_from(",;\t"),
    NEWLINES,
    ENCODINGS,
    st.sampled_from([".jpg", ""]),
    st.booleans(),
)
def test_any_table_reads_back(entries, separator, newline, encoding, suffix, has_title):
    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name), io.StringIO()
        empty_pictures(folder, entries)
        writer = csv.writer(text, delimiter=separator, lineterminator=newline)
        writer.writerows(
            [["My photos"], []] * has_title
            + [["file", "label"]]
            + [[f + suffix, label] for f, label in entries.items()]
        )
        (folder / "a.csv").write_bytes(text.getvalue().encode(encoding))
        assert rows(read_source(DataConfig(), folder / "a.csv")) == sorted(
            (f"{f}.jpg", label, 0) for f, label in entries.items()
        )
