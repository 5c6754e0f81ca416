"""Combining what a source's folders, lists and tables say, where they do not contradict."""

from collections import defaultdict
from dataclasses import replace

from paddlecls.config import DataConfig
from paddlecls.console import count
from paddlecls.data.imageset import (
    LabelSet,
    Row,
    Split,
    names_in,
    renamed,
    same_spelling,
    splits_named,
)
from paddlecls.data.readers.folders import BY_NAME
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.reading import Reading
from paddlecls.errors import InputError, some

USE_FOLDERS = "add -o data.class_level=1 to use the folders"


def combine(
    resolver: PathResolver, listed: list[Reading], layout: Reading | None, options: DataConfig
) -> Reading:
    """Give each picture the label, side and group that the files or the layout state."""
    if layout and not listed:
        return layout
    listed = sorted(listed, key=lambda each: each.rows[0].part if each.rows else 0)
    stated = _stated(listed)
    layout = layout and _weigh(resolver, layout, listed, stated, options)
    facts = dict(stated)
    for row in layout.rows if layout else ():
        said = stated.get(row.picture.name, row)
        facts[row.picture.name] = Row(
            row.picture, row.label or said.label, row.part, said.group or row.group
        )

    sided = [each for each in listed if each.has_sides]
    placed = dict.fromkeys((row.picture.name, row.part) for each in sided for row in each.rows)
    parts = [part for each in sided for part in {row.part for row in each.rows}]
    names = {name for name, _ in placed}
    if len(parts) > len(set(parts)) and len(names) < len(placed):
        raise InputError(
            f"In {resolver.root}, {some((each.form for each in sided), 6)} "
            "split the pictures in different ways. Keep one file for each side."
        )
    rows = [r if (r := facts[n]).part == part else r._replace(part=part) for n, part in placed]
    rest = [row for name, row in facts.items() if name not in names]
    rest = _placed_by_folder(resolver, rest, rows) if rest and not layout else rest
    rows += [row for row in rest if row.part not in parts]  # a side's list is the whole side

    warnings = [text for each in listed for text in each.warnings]
    for each in listed if sum(len(each.rows) for each in listed) > len(stated) else ():
        if repeats := len(each.rows) - len({(r.picture.name, r.label, r.part) for r in each.rows}):
            warnings.append(f"Left out {count(repeats, 'repeated line')} of {each.form}.")
    labelled = {name for name, row in stated.items() if row.label} if layout else set()
    uses_layout = layout and any(row.label and row.picture.name not in labelled for row in rows)
    return Reading(
        ", ".join([layout.form, *_forms(listed)] if layout and uses_layout else _forms(listed)),
        rows,
        order=next((each.order for each in listed if each.order), []),
        files={file for each in listed for file in each.files},
        warnings=warnings,
    )


def has_training_list(listed: list[Reading]) -> bool:
    """Tell whether a file names training pictures and labels them, and so is there to be used."""
    sided = (row for each in listed if each.has_sides for row in each.rows)
    return any(row.label and row.part == Split.TRAIN for row in sided)


def _stated(listed: list[Reading]) -> dict[str, Row]:
    """Return one row for each picture that the files name."""
    rows: dict[str, Row] = {}
    for each in listed:
        own = set()
        for row in each.rows:
            if (old := rows.setdefault(name := row.picture.name, row)) is row:
                own.add(name)
                continue
            label = old.label or row.label
            if old.label and row.label and old.label != row.label:
                if name not in own:
                    first = next(r for r in listed if any(w.picture.name == name for w in r.rows))
                    raise InputError(
                        f"{name} is '{old.label}' in {first.form}, but '{row.label}' in "
                        f"{each.form}. Correct one of them."
                    )
                label = LabelSet([*names_in(old.label), *names_in(row.label)])  # a row a label
            rows[name] = old._replace(label=label, group=old.group or row.group)
    return rows


def _weigh(
    resolver: PathResolver,
    layout: Reading,
    listed: list[Reading],
    stated: dict[str, Row],
    options: DataConfig,
) -> Reading | None:
    """Return the layout if the files agree with it, and none if they overrule it."""
    labelled = [each for each in listed if each.labels]
    if not labelled or (options.class_level and not any(each.order for each in labelled)):
        return layout
    if any(each.is_final for each in labelled):
        return None
    both = (
        (r.label, stated[r.picture.name].label) for r in layout.rows if r.picture.name in stated
    )
    pairs = {(str(folder), str(label)) for folder, label in both if folder and label}
    labels, numbers = set().union(*(each.labels for each in labelled)), dict(pairs)
    differing = [p for p in pairs if len({same_spelling(name).casefold() for name in p}) > 1]
    is_same = not differing and bool(pairs or labels & layout.labels)
    # The files may only number the folders, one to one.
    is_numbering = len(pairs) == len(set(numbers.values())) and set(numbers) == layout.labels
    is_numbering = is_numbering and len(pairs) == len(numbers) and all(map(str.isdecimal, labels))
    leads = options.label_column or has_training_list(labelled)
    if leads and (is_same or is_numbering) and len(pairs) == len(numbers):
        rows = [Row(p, renamed(c, numbers), part, group) for p, c, part, group in layout.rows]
        return replace(layout, rows=rows)
    if leads or (layout.form == BY_NAME and not is_same):
        return None
    if is_same or (is_numbering and not labels & layout.labels):
        folder_of = {label: folder for folder, label in pairs}
        for name, row in stated.items():
            stated[name] = row._replace(label=renamed(row.label, folder_of))
        return layout
    folder, label = min(differing, default=(min(layout.labels, default=""), min(labels)))
    raise InputError(
        f"In {resolver.root}, the folders and {some(each.form for each in labelled)} give "
        f"different classes, such as '{folder}' and '{label}'. Give that file as the source, or "
        f"name its column with -o data.label_column=NAME; or {USE_FOLDERS}."
    )


def _placed_by_folder(resolver: PathResolver, rows: list[Row], others: list[Row]) -> list[Row]:
    """Folders that give no classes may still give the split."""
    folders = {name for row in rows + others for name in resolver.folders(row.picture)}
    sides = splits_named(folders | {f.partition("/")[0] for f in resolver.files if "/" in f})
    if len(set(sides.values())) < 2:
        return rows
    found = ([sides[f] for f in resolver.folders(row.picture) if f in sides] for row in rows)
    return [
        row._replace(part=parts[-1] if parts else Split.TRAIN)
        for row, parts in zip(rows, found, strict=True)
    ]


def _forms(listed: list[Reading]) -> list[str]:
    files = defaultdict(list)
    for each in listed:
        files[each.kind, each.detail].append(each.form)
    return [
        f"{kind}{'s' * (len(names) > 1)} {some(names)}" + (detail and f" ({detail})")
        for (kind, detail), names in files.items()
    ]
