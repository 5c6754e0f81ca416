"""SigLIP 2's text tower, whose vectors lie beside those of the pictures that a text describes."""

from pathlib import Path

import numpy as np
import paddle
from paddle import Tensor, nn
from safetensors import SafetensorError, safe_open

from paddlecls.errors import InputError
from paddlecls.models.backbones.siglip import block, renamed
from paddlecls.models.backbones.transformers import DEPTH
from paddlecls.models.weights import fill

TOKENS = 64  # it was trained on texts padded to this length, and has no mask
_WIDTH = 768
_TABLE = "text_model.embeddings.token_embedding.weight"


class SiglipText(nn.Layer):
    """The tower, without its table of tokens: that is 786 MB, of which a text needs a few rows."""

    def __init__(self) -> None:
        super().__init__()
        self.position_embedding = nn.Embedding(TOKENS, _WIDTH)
        self.layers = nn.LayerList([block(_WIDTH) for _ in range(DEPTH)])
        self.final_layer_norm = nn.LayerNorm(_WIDTH, epsilon=1e-6)
        self.head = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.position_embedding.weight
        for depth, layer in enumerate(self.layers, 1):
            tokens = layer(tokens, slice(TOKENS - 1, TOKENS) if depth == DEPTH else None)
        return self.head(self.final_layer_norm(tokens[:, 0]))


def pretrained_text_tower(path: Path) -> SiglipText:
    """Build the tower with the published weights in `path`."""
    with paddle.LazyGuard():
        tower = SiglipText()
    try:
        with safe_open(path, "numpy") as file:
            names = [n for n in list(file.keys()) if n.startswith("text_model.") and n != _TABLE]
            fill(tower, renamed({name: file.get_tensor(name) for name in names}), path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and try again.") from error
    return tower


def token_vectors(path: Path, ids: np.ndarray) -> np.ndarray:
    """Look tokens up in the table on disk."""
    distinct, which = np.unique(ids, return_inverse=True)
    with safe_open(path, "numpy") as file:
        table = file.get_slice(_TABLE)
        rows = np.concatenate([table[each : each + 1] for each in distinct.tolist()])
    return rows[which.reshape(ids.shape)]
