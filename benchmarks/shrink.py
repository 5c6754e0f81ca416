"""What `shrink` loses and gains, on test pictures that nothing else has seen.

python benchmarks/shrink.py LABELLED UNLABELLED TEST OUT
"""

import argparse
import time
from pathlib import Path

import paddlecls
from paddlecls.cli.compare import show_comparison
from paddlecls.comparison import compare
from paddlecls.shrinking import shrink


def main() -> None:
    """Train the default model and a plain MobileNetV3 head, shrink the first, and compare."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("labelled", "unlabelled", "test", "out"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    out = options.out
    large = paddlecls.train(options.labelled, out=out / "large", resume=True)
    keys = {"model.name": "mobilenet_v3"}
    plain = paddlecls.train(options.labelled, overrides=keys, out=out / "plain", resume=True)
    wall, cpu = time.monotonic(), time.process_time()
    small = shrink(large, options.unlabelled, out=out / "small")
    print(f"shrink: {time.monotonic() - wall:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
    print(*small.evaluate().notes, sep="\n")
    models = [large, plain, small, *(out / "small").glob("int8/model.onnx")]
    comparison = compare(models, options.test, out=out / "comparison")
    show_comparison(comparison)
    top, bottom, ours = comparison.results[:3]
    print(f"{top.ms / ours.ms:.1f} times as quick")
    if gap := top.accuracy - bottom.accuracy:
        print(f"{(ours.accuracy - bottom.accuracy) / gap:.0%} of the gap closed")


if __name__ == "__main__":
    main()
