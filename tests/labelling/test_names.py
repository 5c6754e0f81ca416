import numpy as np
import pytest

import paddlecls
from paddlecls.data.sample import draw_animal
from paddlecls.inference.names import classifier_from_names, embed_texts, parse_names
from paddlecls.labelling.labeller import Labeller


def test_names_are_parted_at_any_comma():
    assert parse_names(" red  deer,fox，鹿、狐狸,fox,") == ["red deer", "fox", "鹿", "狐狸"]


def test_one_name_is_refused():
    with pytest.raises(paddlecls.InputError, match="two classes or more"):
        classifier_from_names("deer")


@pytest.mark.large
def test_the_text_tower_gives_what_transformers_does():
    found = embed_texts(["This is a photo of deer.", "这是一张大熊猫的照片。", "a long text " * 40])
    recorded = [[0.0019, 0.6295, 0.6145, -0.2007], [0.3393, 0.6360, 0.1384, 0.1735]]
    np.testing.assert_allclose(found[:2, :4], recorded, atol=2e-4)


@pytest.mark.large
def test_names_alone_classify_and_find(capfd, tmp_path):
    for name in ("panda", "Sika_Deer"):
        for number in range(2):
            draw_animal(name, number).save(tmp_path / f"{name}{number}.png")
    model = classifier_from_names("deer，大熊猫")
    assert "nobody has checked" in capfd.readouterr().err
    expected = ["deer", "deer", "大熊猫", "大熊猫"]
    assert [(p.label, p.unfamiliar) for p in model.predict(tmp_path)] == [
        (e, False) for e in expected
    ]
    with Labeller(tmp_path, model.classes) as labeller:
        assert [each.label for each in labeller.guesses()] == expected
        assert "panda" in labeller.search("大熊猫")[0].rpartition("/")[2]
