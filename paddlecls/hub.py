"""Finding pretrained weights: in a carried folder, in Hugging Face's cache, or by download."""

import logging
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from paddlecls.console import notice
from paddlecls.errors import InputError, suggest
from paddlecls.files import atomically, file_digest
from paddlecls.registry import PRETRAINED, Published

_FILE = "model.safetensors"


def weights_file(name: str) -> Path:
    """Return the published weights of a backbone, downloading them the first time."""
    if name not in PRETRAINED:
        raise InputError(
            f"There are no pretrained weights for '{name}'. {suggest(name, PRETRAINED)}"
        )
    carried = os.environ.get("PADDLECLS_WEIGHTS")
    if carried and (path := Path(carried) / f"{name}.safetensors").is_file():
        return path

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import try_to_load_from_cache

    published = PRETRAINED[name]
    cached = try_to_load_from_cache(published.repository, _FILE, revision=published.revision)
    return Path(cached) if isinstance(cached, str) else _download(name, published)


def gather_weights(folder: Path, names: Iterable[str]) -> None:
    """Put weights in one folder, to carry to a machine with no network."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        with atomically(folder / f"{name}.safetensors") as partial:
            shutil.copyfile(weights_file(name), partial)


def _download(name: str, published: Published) -> Path:
    import huggingface_hub as hub

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # One short request first: the download itself retries for a long time.
        url = hub.hf_hub_url(published.repository, _FILE, revision=published.revision)
        size = hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT).size or 0
        notice(f"Downloading {published.repository} ({size / 1e6:.0f} MB), this once.")
        path = Path(hub.hf_hub_download(published.repository, _FILE, revision=published.revision))
    except Exception as error:  # the HTTP library, and so its errors, differ between releases
        setting = '$env:HF_ENDPOINT="{}"' if os.name == "nt" else "export HF_ENDPOINT={}"
        raise InputError(
            f"The {name} weights could not be downloaded from {hub.constants.ENDPOINT} "
            f"({type(error).__name__}). Use a mirror: {setting.format('https://hf-mirror.com')} "
            "; or run 'paddlecls weights FOLDER' where there is a network, carry that folder here, "
            "and set PADDLECLS_WEIGHTS to its path."
        ) from error
    if file_digest(path, "sha256") != published.sha256:
        path.resolve().unlink()
        path.unlink(missing_ok=True)
        raise InputError(f"The {name} weights arrived damaged. Try again, or change HF_ENDPOINT.")
    return path
