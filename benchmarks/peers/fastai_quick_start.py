"""fastai's quick start: a pretrained ResNet-34 at 224 px and fine_tune(3).

usage: fastai_quick_start.py TRAIN TEST. It reports the time it took to score TEST, to be deducted.
"""

import json
import sys
import time
from pathlib import Path

from fastai.vision import all as fastai

fastai.set_seed(0)
data = fastai.ImageDataLoaders.from_folder(
    sys.argv[1], valid_pct=1 / 8, seed=0, item_tfms=fastai.Resize(224), bs=32, num_workers=0
)
learner = fastai.vision_learner(data, "resnet34.tv_in1k")
paths = sorted(Path(sys.argv[2]).glob("*/*"))
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    start = time.perf_counter()
    guesses = learner.get_preds(dl=data.test_dl(paths))[0].argmax(1).tolist()
errors = sum(
    data.vocab[guess] != path.parent.name for guess, path in zip(guesses, paths, strict=True)
)
print(json.dumps({"errors": errors, "scoring_seconds": time.perf_counter() - start}))
