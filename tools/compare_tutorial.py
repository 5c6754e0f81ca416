"""The rare-animals tutorial's comparison: train its three networks, show their layers, compare.

python tools/compare_tutorial.py [SOURCE] [-o KEY=VALUE]...
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import paddlecls
from paddlecls.cli.compare import show_comparison
from paddlecls.cli.streams import set_encodings
from paddlecls.comparison import compare

RECIPES = ("animals_my_cnn", "animals_multi_scale_fusion", "animals")  # the last is DenseCNN


def main() -> None:
    """Each network becomes an ordinary run under runs/."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", help="a folder or zip (default: sample drawings)")
    parser.add_argument("-o", dest="keys", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    models = [paddlecls.train(options.source, config=r, overrides=options.keys) for r in RECIPES]

    import paddle  # after paddlecls has tuned it

    for model in models:
        print(model.title)
        paddle.summary(model.layer.network, (1, *model.card.preprocess.shape))
    comparison = compare(models)
    show_comparison(comparison)
    print(f"Report    {comparison.page}")


if __name__ == "__main__":
    set_encodings()
    try:
        main()
    except paddlecls.InputError as error:
        sys.exit(f"paddlecls: {error}")
