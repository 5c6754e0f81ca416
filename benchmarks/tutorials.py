"""Run rows of the table in docs/tutorials.md. A row resumes, and a finished one is only printed."""

import json
import subprocess
import sys
import time
from pathlib import Path

from timing import PADDLECLS, header, metrics, parser, row

# Each row is a recipe's name, but for these.
SPECIAL_ROWS = {
    "animals_scratch": "scratch -o data.split=tutorial -o data.keep_together=[]",
    "dogs_cats_resnet34_frozen": "dogs_cats_resnet34 -o model.freeze=true",
    "dogs_cats_joined_frozen": "dogs_cats_joined -o model.freeze=true",
    "peach_slower": "peach -o train.learning_rate=0.0001",
    "intel_cnn_short": "intel_cnn -o data.size=72 -o train.epochs=5",
}


def run(name: str, folder: Path, *arguments: object) -> None:
    """Train, adding up the time over interruptions, and print the row."""
    clock = folder.with_name(f"{folder.name}.seconds")
    seconds = json.loads(clock.read_bytes()) if clock.exists() else 0
    if not (folder / "metrics.json").exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        try:
            subprocess.run(
                [*PADDLECLS, "train", *map(str, arguments), "--out", folder, "--resume"],
                stdout=sys.stderr,
                check=True,
            )
        finally:
            seconds += time.perf_counter() - start
            clock.write_text(json.dumps(seconds), encoding="utf-8")
    figures = metrics(folder)
    low, high = figures["accuracy_interval"]
    row(
        name,
        f"{figures['accuracy']:.2%} ({low:.1%}–{high:.1%})",
        f"{figures['count']:,} {figures['basis']}",
        f"{seconds:.0f} s",
    )


arguments = parser(__doc__, with_peers=False)
arguments.add_argument("row", help=f"a recipe's name, or one of {', '.join(SPECIAL_ROWS)}")
arguments.add_argument("source", help="the pictures")
arguments.add_argument(
    "--default", action="store_true", help="also run plain `paddlecls train` on the same split"
)
arguments.add_argument("--runs", type=Path, default=Path("runs/tutorials"))
options = arguments.parse_args()

header("row", "accuracy (95% interval)", "scored on", "time")
folder = options.runs / options.row
run(options.row, folder, "-c", *SPECIAL_ROWS.get(options.row, options.row).split(), options.source)
if options.default:
    # The source's own test pictures if it has them, and else the lists that the recipe wrote.
    has_test = metrics(folder)["basis"] == "test pictures"
    run(
        "paddlecls train",
        options.runs / f"{options.row}-default",
        options.source if has_test else folder / "train.txt",
    )
