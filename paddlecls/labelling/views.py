"""What the page is shown, as plain values. It knows a photo only by its key, never by a path."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from paddlecls.errors import InputError
from paddlecls.labelling.labeller import AUDIT_SIZE, Labeller
from paddlecls.labelling.review import folder_labels, run_suspects

Plain = dict[str, Any]
GRID = 36
_MOST_GROUPS, _MOST_LISTED, _MOST_SHOTS = 60, 240, 11


class Views:
    """Call every method while holding the labeller's lock."""

    def __init__(self, labeller: Labeller) -> None:
        self._labeller, photos = labeller, labeller.photos
        self._rows = {key: row for row, key in enumerate(photos.keys)}
        self._of_folders = folder_labels(photos)
        self._of_run = run_suspects(photos, labeller.model_path)
        self.reviewed: set[int] = set()  # rows whose labels a person has given a second time

    def rows(self, keys: Iterable[str]) -> list[int]:
        """Find photos by their keys."""
        try:
            return [self._rows[key] for key in keys]
        except KeyError:
            raise InputError("That photo has changed or gone. Load the page again.") from None

    def paths(self, keys: Iterable[str]) -> list[str]:
        """The same, as paths."""
        return [self._labeller.photos.paths[row] for row in self.rows(keys)]

    def state(self) -> Plain:
        """Return the classes, the counts and the estimate."""
        labeller = self._labeller
        beliefs, store, reader = labeller.beliefs(), labeller.store, labeller.reader
        given = Counter(name for each in store.answers.values() for name in each.labels or ())
        guessed = beliefs.guessed_counts() if beliefs else {}
        left_out = sum(each.is_left_out for each in store.answers.values())
        estimate, offered = labeller.estimate(), set(self.offered().values())
        is_offered = not store.answers or offered <= set(labeller.classes)
        return {
            "folder": labeller.photos.root.name or str(labeller.photos.root),
            "file": str(store.path),
            "photos": len(labeller.photos),
            "read": reader.done,
            "ready": len(reader.space or ()),
            "reading": labeller.is_reading,
            "unreadable": len(reader.unreadable),
            "labelled": len(store.answers) - left_out,
            "left_out": left_out,
            "classes": [
                {"name": name, "given": given[name], "guessed": guessed.get(name, 0)}
                for name in labeller.classes
            ],
            "several": labeller.several,
            "guessing": bool(beliefs and beliefs.fit.knows),
            "audit_size": AUDIT_SIZE,
            "estimate": estimate
            and {
                **estimate.right.as_dict("right"),
                "count": estimate.right.total,
                "since": estimate.answers_since,
            },
            "new_groups": len(beliefs.new_groups()) if beliefs else 0,
            "folder_labels": sorted(offered) if is_offered else [],
            "problem": labeller.failure or store.problem,
            "waiting": store.is_behind,
        }

    def offered(self) -> dict[str, str]:
        """Return the labels that the folders give to photos with no answer."""
        paths, answers = self._labeller.photos.paths, self._labeller.store.answers
        return {paths[row]: label for row, label in self._of_folders.items() if row not in answers}

    def photos(self, paths: Sequence[str], with_bursts: bool = False) -> list[Plain]:
        """Describe photos."""
        return self._described([self._labeller.photos.rows[path] for path in paths], with_bursts)

    def groups(self, are_new: bool) -> list[Plain]:
        """Return groups of like photos, with a grid of each."""
        if not (beliefs := self._labeller.beliefs()):
            return []
        return [
            {"size": len(rows), "guess": labels, "photos": self._described(rows[:GRID])}
            for rows, labels in (beliefs.new_groups() if are_new else beliefs.groups())[
                :_MOST_GROUPS
            ]
        ]

    def of_class(self, name: str | None) -> list[Plain]:
        """Return the photos that a person gave to a class, or else left out, the latest first."""
        store = self._labeller.store
        store.sync()
        rows = [
            row
            for row, answer in store.answers.items()
            if (answer.is_left_out if name is None else name in (answer.labels or ()))
        ]
        rows.sort(key=lambda row: -store.table.numbers.get(row, 0))
        return self._described(rows[:_MOST_LISTED])

    def suspects(self) -> list[Plain]:
        """Return the labels worth a second look, each with what was said and a suggestion."""
        beliefs, store = self._labeller.beliefs(), self._labeller.store
        answers, renamed = store.answers, store.settings.renamed
        found: dict[int, tuple[Any, Any]] = {}
        for row, (label, suggested) in self._of_run.items():
            if row not in answers or answers[row].labels == label:
                found[row] = label, [renamed.get(name, name) for name in suggested]
        found |= {row: (old, old) for row, old in store.table.former.items() if row not in answers}
        for row, suggested in beliefs.suspects() if beliefs else ():
            found.setdefault(row, (answers[row].labels, suggested))
        rows = [row for row in found if row not in self.reviewed][:_MOST_LISTED]
        return [
            photo | {"said": found[row][0], "guess": found[row][1], "confidence": None}
            for row, photo in zip(rows, self._described(rows), strict=True)
        ]

    def _described(self, rows: Sequence[int], with_bursts: bool = False) -> list[Plain]:
        labeller = self._labeller
        beliefs, photos, found = labeller.beliefs(), labeller.photos, []
        for row in rows:
            answer = labeller.store.answers.get(row)
            guess = beliefs.guess(row) if beliefs and not answer else None
            shots = beliefs.burst(row) if beliefs and with_bursts else []
            found.append(
                {
                    "key": photos.keys[row],
                    "name": photos.names[row],
                    "labels": answer and answer.labels,
                    "left_out": bool(answer and answer.is_left_out),
                    "guess": guess and guess[0],
                    "confidence": guess and guess[1],
                    "burst": [photos.keys[each] for each in shots[:_MOST_SHOTS]],
                }
            )
        return found
