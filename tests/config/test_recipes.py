from pathlib import Path

import pytest

from paddlecls import InputError
from paddlecls.config import dump_recipe, load_recipe, shipped_recipes

CLEAN = (
    "data:\n  source: 熊猫\nmodel:\n  name: my_cnn\ntrain:\n  learning_rate: 0.002\n  epochs: 3\n"
)


def read(content):
    Path("recipe.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_recipe("recipe.yaml")


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_load_and_survive_being_written(name):
    assert read(dump_recipe(load_recipe(name))) == load_recipe(name)


def test_the_animals_recipe_is_the_tutorials():
    config = load_recipe("configs/animals.yaml")
    train = config.train
    assert (config.model.name, config.input_size, config.data.split) == (
        "dense_cnn",
        (64, 64),
        "tutorial",
    )
    assert (train.optimizer, train.learning_rate, train.batch_size, train.epochs) == (
        "sgd",
        0.001,
        100,
        50,
    )


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("0.002", "2e-3"),
        CLEAN + "  optimizer: SGD",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("3\n", "'3'\naugment:\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "data.source: 熊猫\nmodel.name: my_cnn\ntrain: {learning_rate: .002, epochs: 3}",
    ],
)
def test_ways_of_saving_give_the_same_recipe(saved):
    assert read(saved) == read(CLEAN)


def test_text_that_looks_like_something_else_stays_text():
    config = read("data:\n  source: 010\ndecision:\n  recall: {no: 0.9, 1.10: 0.8}")
    assert (config.data.source, config.decision.recall) == ("010", {"no": 0.9, "1.10": 0.8})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean 'train.epochs'"),
        ("trian.epochs=3", "Did you mean 'train.epochs'"),
        ("epochs=3", "Did you mean 'train.epochs'"),
        ("model.name=dens_cnn", "Did you mean 'dense_cnn'"),
        ("train.epochs=many", "train.epochs should be a valid integer"),
        ("train.epochs=true", "train.epochs should be a valid integer"),
        ("train.epochs=0", "greater than or equal to 1"),
        ("train.learning_rate=nan", "finite"),
        ("train=3", "section"),
        ("data.encoding=klingon", "no encoding"),
        ("data.group=(a", "pattern"),
        ("device=tpu", "auto, cpu"),
        ("model.freeze=true", "no effect"),
        ("train.epochs", "key=value"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("animals", [override])


def test_a_key_that_the_default_trainer_would_ignore_is_refused():
    with pytest.raises(InputError, match="-c finetune"):
        load_recipe(None, ["train.epochs=5"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("train:\n\tepochs: 3", "line 2"),
        (CLEAN.encode("gbk"), "UTF-8"),
        ("extends: recipe.yaml", "extends itself"),
        ("just words", "key: value"),
    ],
)
def test_faulty_files_are_named(content, message):
    with pytest.raises(InputError, match=message):
        read(content)
