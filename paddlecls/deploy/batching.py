"""Gathering concurrent requests into batches for one model."""

import queue
import threading
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from paddlecls.inference.classifier import Classifier, Prediction

Results = list[Prediction]
_WAIT_FOR_COMPANY_SECONDS = 0.004


class _Job(NamedTuple):
    names: list[str]
    pixels: list[np.ndarray]
    top_k: int
    done: Future[Results]


class Batcher:
    """One thread that takes whatever is waiting and runs it through the model together."""

    def __init__(self, model: Classifier) -> None:
        self._model = model
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, names: list[str], pixels: list[np.ndarray], top_k: int) -> Future[Results]:
        """Queue pictures that are already decoded, so that a slow one holds up no batch."""
        job = _Job(names, pixels, top_k, Future())
        job.done.set_running_or_notify_cancel()  # a client that leaves must not upset the batch
        self._jobs.put(job)
        return job.done

    def _work(self) -> None:
        while True:
            self._run(self._gather())

    def _gather(self) -> list[_Job]:
        jobs = [self._jobs.get()]
        while sum(len(job.names) for job in jobs) < self._model.backend.batch_size:
            try:
                jobs.append(self._jobs.get(timeout=_WAIT_FOR_COMPANY_SECONDS))
            except queue.Empty:
                break
        return jobs

    def _run(self, jobs: list[_Job]) -> None:
        try:
            results = self._model.answer(
                [name for job in jobs for name in job.names],
                [pixels for job in jobs for pixels in job.pixels],
                top_k=max(job.top_k for job in jobs),
            )
        except Exception as error:  # the thread must outlive any one batch
            for job in jobs:
                job.done.set_exception(error)
            return
        for job in jobs:
            own, results = results[: len(job.names)], results[len(job.names) :]
            job.done.set_result([each.first(job.top_k) for each in own])
