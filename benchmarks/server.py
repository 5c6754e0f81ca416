"""Sixteen clients on loopback, bad uploads among them: every answer, the memory, the throughput."""

import http.client
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from timing import PADDLECLS, header, parser, pictures_in, row, serving, timed

arguments = parser(__doc__, with_peers=False)
arguments.add_argument("model")
arguments.add_argument("photos", type=Path, help="a folder of photos")
arguments.add_argument("--seconds", type=int, default=60)
options = arguments.parse_args()

paths = pictures_in(options.photos)
start_up = timed(*PADDLECLS, "infer", "-m", options.model, *paths[:32], "--json")
whole = timed(*PADDLECLS, "infer", "-m", options.model, options.photos, "--json")
expected = {Path(each["file_name"]): each for each in json.loads(whole.output)}
infer_rate = (len(paths) - 32) / (whole.seconds - start_up.seconds)  # without its start-up


def client(seed: int) -> tuple[int, int, int]:
    """Return how many photos and bad uploads were answered rightly, and how many were not."""
    chance, good, bad, wrong = random.Random(seed), 0, 0, 0
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    while time.monotonic() < end:
        path, is_bad = chance.choice(paths), chance.random() < 0.05
        content = path.read_bytes()
        head = b'--edge\r\nContent-Disposition: form-data; name="files"; filename="a.jpg"\r\n\r\n'
        body = head + (content[: len(content) // 2] if is_bad else content) + b"\r\n--edge--\r\n"
        connection.request(
            "POST", "/predict", body, {"Content-Type": "multipart/form-data; boundary=edge"}
        )
        response = connection.getresponse()
        answer = json.loads(response.read())
        if is_bad and response.status == 422:
            bad += 1
        elif not is_bad and response.status == 200 and is_same(answer[0], expected[path]):
            good += 1
        else:
            wrong += 1
    return good, bad, wrong


def is_same(answer: dict, wanted: dict) -> bool:
    return (
        answer["label"] == wanted["label"]
        and abs(answer["probability"] - wanted["probability"]) < 1e-3
    )


with serving(options.model) as (process, port):
    end, memory = time.monotonic() + options.seconds, []
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(client, range(16))
        for _ in range(4):
            time.sleep(options.seconds / 4)
            memory.append(f"{psutil.Process(process).memory_info().rss / 1e9:.2f}")
    good, bad, wrong = map(sum, zip(*results, strict=True))
rate = good / options.seconds
header("photos", "bad uploads", "wrong answers", "photos a second", "infer", "GB at each quarter")
row(
    good,
    bad,
    wrong,
    f"{rate:.0f} ({rate / infer_rate:.0%} of infer)",
    f"{infer_rate:.0f}",
    ", ".join(memory),
)
