"""Classifying by the classes' names alone (zero-shot), through SigLIP 2's text tower."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from paddlecls import hub
from paddlecls.arrays import unit_rows
from paddlecls.config import load_recipe
from paddlecls.console import progress, warn
from paddlecls.data.imageset import same_spelling
from paddlecls.data.readers.reading import refuse_two_spellings
from paddlecls.data.stores import ContentCache, content_digest
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError
from paddlecls.inference.card import Card
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.graphs import run_layer
from paddlecls.inference.io import Parts
from paddlecls.parallel import batched
from paddlecls.registry import PRETRAINED, Published
from paddlecls.runtime import resolve_device, using_paddle

PICTURE_TOWER = "siglip2_base"
_TEXT_TOWER = replace(
    PRETRAINED[PICTURE_TOWER],
    prefix="text_model.",
    part_sha256="3e2fd12b74a478617973c3176d10df9f22f1fe59af0b3b5ecc35297dd4e45d2d",
)
_TOKENIZER = Published(
    _TEXT_TOWER.repository,
    _TEXT_TOWER.revision,
    "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
    "tokenizer.json",
)
TEXT_FILES = (_TEXT_TOWER, _TOKENIZER)
LOGIT_SCALE = 112.67  # what SigLIP 2 learnt to multiply its cosines by
UNCHECKED = (
    "These answers come from the names alone, and nobody has checked them. They are often right "
    "for everyday things, and useless for special pictures such as X-rays or defects. "
    "To check and improve them, run: paddlecls label FOLDER --classes NAMES"
)
_CAPTIONS = ("this is a photo of {}.", "a photo of a {}.")
_CHINESE_CAPTIONS = ("这是一张{}的照片。", "a photo of a {}.")
_CHINESE = re.compile(r"[\u3400-\u9fff]")


def parse_names(names: str | Sequence[str]) -> list[str]:
    """Return class names from a list, or from text such as 'deer,fox' or '鹿，狐狸'."""
    given = re.split("[,，、;；]", names) if isinstance(names, str) else map(str, names)
    found = [same_spelling(" ".join(name.split())) for name in given if name.strip()]
    refuse_two_spellings("The list of classes", set(found))
    return list(dict.fromkeys(found))


def classifier_from_names(names: str | Sequence[str], device: str = "auto") -> Classifier:
    """Make a classifier with no training. Every answer is unsure, and none is unfamiliar.

    Args:
        names: Two or more classes, in English or Chinese, as a list or as "deer,fox".
        device: `auto`, `cpu`, `gpu` or `gpu:N`.

    Returns:
        The model.

    Example:
        >>> classifier_from_names("deer,fox").predict("card/")
    """
    classes = parse_names(names)
    if len(classes) < 2:
        raise InputError(
            'Name two classes or more, with commas between them, as in "deer,fox,empty".'
        )
    device = resolve_device(load_recipe(None, {"device": device}).device)

    from paddlecls.models import pretrained_backbone
    from paddlecls.models.probe import Probe, Tapped, View
    from paddlecls.models.scorer import Scorer
    from paddlecls.models.weights import fill

    vectors, view = name_vectors(classes, device), View(PICTURE_TOWER, (224, 224), ("last",))
    card = Card(
        description=f"{view}, unchecked",
        trained_on="the classes' names alone",
        classes=classes,
        preprocess=Preprocess(view.size),
        unfamiliar_below=-2,  # below any cosine
        unsure_below=2,  # no held-out picture has shown any answer to be sure
    )
    architecture = {"kind": "probe", "views": [view._asdict()], "widths": [vectors.shape[1]]}
    with using_paddle(device):
        tower = Tapped(view, pretrained_backbone(view.backbone, view.size, halved=True), view.size)
        probe = Probe([tower], architecture, card.task)
        fill(probe, {"head.weight": LOGIT_SCALE * vectors.T}, "The names", only_these=True)
        scorer = Scorer(probe, card.task, vectors.shape[1], references=1)
    warn(UNCHECKED)
    return Classifier(Parts(card, architecture, None, device, scorer))


def name_vectors(names: Sequence[str], device: str = "cpu") -> np.ndarray:
    """Return a unit vector for each name or phrase: the mean of a few captions that hold it."""
    captions = [
        caption.format(name.replace("_", " "))
        for name in names
        for caption in (_CHINESE_CAPTIONS if _CHINESE.search(name) else _CAPTIONS)
    ]
    vectors = unit_rows(embed_texts(captions, device))
    return unit_rows(vectors.reshape(len(names), len(_CAPTIONS), -1).mean(1))


def embed_texts(texts: Sequence[str], device: str = "cpu") -> np.ndarray:
    """Return the text tower's output for each text. It is loaded only for those not yet cached."""
    cache = ContentCache(f"texts-{_TEXT_TOWER.part_sha256[:16]}")
    keys = {text: content_digest(text.encode(errors="replace")) for text in texts}
    found = {text: stored for text, key in keys.items() if (stored := cache.get(key))}
    if new := [text for text in keys if text not in found]:
        vectors = _run_tower(new, resolve_device(device))
        found |= zip(new, (row.tobytes() for row in vectors), strict=True)
        cache.put((keys[text], found[text]) for text in new)
    return np.stack([np.frombuffer(found[text], np.float32) for text in texts])


def _run_tower(texts: list[str], device: str) -> np.ndarray:
    from tokenizers import Tokenizer

    from paddlecls.models.backbones import siglip_text

    weights, tokenizer = hub.fetch(_TEXT_TOWER), Tokenizer.from_file(str(hub.fetch(_TOKENIZER)))
    # Version 1.0 encodes only once compiled, and does not exist for Python 3.10.
    encode = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode
    with using_paddle(device):
        tower = siglip_text.pretrained_text_tower(weights)
    vectors = []
    with progress("Reading the names", len(texts)) as advance:
        for batch in batched(texts, 16):
            lowered = (text.lower().encode(errors="replace").decode() for text in batch)
            whole = (list(encode(text).ids) for text in lowered)
            ids = np.array([each[: siglip_text.TOKENS - 1] + each[-1:] for each in whole])
            vectors += run_layer(tower, siglip_text.token_vectors(weights, ids), device=device)
            advance(len(batch))
    return np.concatenate(vectors)
