"""Recipes: typed, validated, and free of Paddle and numpy so that a refusal is instant."""

from paddlecls.config.data_keys import NAMED_SOURCES, SAMPLE_SOURCE, DataConfig
from paddlecls.config.model_keys import ModelConfig
from paddlecls.config.recipes import dump_recipe, load_recipe, recipe_name, shipped_recipes
from paddlecls.config.schema import READING_KEYS, Config
from paddlecls.config.train_keys import AugmentConfig, TrainConfig

__all__ = [
    "NAMED_SOURCES",
    "READING_KEYS",
    "SAMPLE_SOURCE",
    "AugmentConfig",
    "Config",
    "DataConfig",
    "ModelConfig",
    "TrainConfig",
    "dump_recipe",
    "load_recipe",
    "recipe_name",
    "shipped_recipes",
]
