"""Labels from elsewhere, for a person to accept or correct: folders' names and a run's suspects."""

import csv
from pathlib import Path

from paddlecls.config import DataConfig
from paddlecls.data.readers.folders import read_folders
from paddlecls.errors import InputError
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.table import unquoted
from paddlecls.runs import Run

Labels = tuple[str, ...]


def folder_labels(photos: Photos) -> dict[int, str]:
    """Return the labels that `train` would take from the folders' or the files' names.

    They are only ever offered: a camera's 100CANON and 101CANON look like class folders too.
    """
    try:
        rows = read_folders(photos.tree, DataConfig()).rows
    except InputError:
        return {}
    return {photos.rows[row.picture.name]: str(row.label) for row in rows if row.label}


def run_suspects(photos: Photos, model: Path | None) -> dict[int, tuple[Labels, Labels]]:
    """Return the label and the suggestion for each of these photos that the model's run doubted."""
    run = Run.around(model)
    if not (run and (path := run.folder / "suspects.csv").is_file()):
        return {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return {
            row: (_labels(line.get("label")), _labels(line.get("suggested")))
            for line in csv.DictReader(file)
            if (row := photos.rows.get(line.get("file_name", ""))) is not None
        }


def _labels(cell: str | None) -> Labels:
    return tuple(name for name in unquoted(cell or "").split(";") if name not in ("", "[]"))
