"""The page's Train button: `paddlecls train` on labels.csv, in a process of its own."""

import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from paddlecls.console import notice
from paddlecls.errors import InputError
from paddlecls.files import numbered, safe_name
from paddlecls.labelling.labeller import Labeller
from paddlecls.labelling.store import elsewhere
from paddlecls.labelling.worker import start_python
from paddlecls.runs import RUNS


class Training:
    """One run, going on in the background.

    Attributes:
        state: `running`, `done` or `failed`.
        message: The last line that it printed.
    """

    def __init__(self, labeller: Labeller, arguments: Sequence[str] = ()) -> None:
        labeller.save()
        root, store = labeller.photos.root, labeller.store
        if store.is_behind:
            raise InputError(store.problem or f"{store.path} is being saved. Try again.")
        if len({each.labels for each in store.answers.values()} - {None}) < 2:
            raise InputError("Label photos of two classes first.")
        runs = elsewhere() / RUNS if Path.cwd().is_relative_to(root.resolve()) else RUNS.absolute()
        self.folder = next(p for p in numbered(runs / safe_name(root.name)) if not p.exists())
        self.state, self.message = "running", "Starting."
        self._process = start_python(
            *("paddlecls", "train", str(store.path), "--out", str(self.folder), *arguments),
            *("-o", f"data.multi_label={str(store.several).lower()}"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        )
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def report(self) -> Path:
        """Where the report will be."""
        return self.folder / "report.html"

    @property
    def has_report(self) -> bool:
        """Whether it is there."""
        return self.state == "done" and self.report.is_file()

    def stop(self) -> None:
        """End it, if it is still running."""
        self._process.kill()

    def _follow(self) -> None:
        with self._process as process:
            for line in process.stdout or ():
                if text := line.decode(errors="replace").rstrip():
                    notice(text)
                    self.message = text.removeprefix("paddlecls: ")
        self.state = "failed" if process.returncode else "done"
