"""Finds the batches and jobs in a results folder, and keeps the store in step with them."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from liftbench import __version__
from liftbench.errors import InputError, suggestion
from liftbench.evidence.job import is_job
from liftbench.history.collect import collect, is_batch, read_summary
from liftbench.history.model import Labels
from liftbench.history.store import Store
from liftbench.records import BATCHES, JOB_RECORD

PAUSE_SECONDS = 1.0
# However many results there are, looking for changes takes at most this share of one core.
BUSY_SHARE = 0.05


def choose_folder(results: Path, named: Path | None) -> Path:
    """The folder or batch id that was named, or else the batch that started last."""
    batches = {folder.name: folder for folder in _batch_folders(results)}
    if named is None:
        if not batches:
            raise InputError(f"{results / BATCHES}: no batch to upload; run one, or name a batch's or a job's folder")
        return max(batches.values(), key=lambda folder: read_summary(folder).started_at)
    if is_batch(named) or is_job(named):
        return named.resolve()
    if str(named) in batches:
        return batches[str(named)]
    fix = suggestion(str(named), batches) or f"; name a folder in {results / BATCHES}"
    raise InputError(f"{named}: neither a batch nor a Harbor job{fix}")


def _subfolders(folder: Path) -> list[Path]:
    try:
        return [Path(entry) for entry in os.scandir(folder) if entry.is_dir() and entry.name[0] not in "._"]
    except OSError:
        return []


def _batch_folders(results: Path) -> list[Path]:
    return [folder for folder in _subfolders(results / BATCHES) if is_batch(folder)]


def _job_folders(folder: Path, depth: int = 2) -> Iterator[Path]:
    if is_job(folder):
        yield folder
    elif depth:
        for child in _subfolders(folder):
            yield from _job_folders(child, depth - 1)


def _stamp(folder: Path) -> str:
    """Changes when a file directly in the folder does, or when another release would read it."""
    files = sorted((entry.name, entry.stat().st_mtime_ns) for entry in os.scandir(folder) if entry.is_file())
    return hashlib.sha256(repr((__version__, folder.stat().st_mtime_ns, files)).encode()).hexdigest()


def sources(results: Path) -> list[Path]:
    """Every batch, newest first, then the jobs that no batch here speaks for."""
    batches = sorted(_batch_folders(results), reverse=True)
    return [*batches, *(job for job in _job_folders(results) if not (batches and (job / JOB_RECORD).is_file()))]


def refresh(results: Path, store: Store, say: Callable[[str], None], stop: threading.Event) -> None:
    known = store.stamps()
    for folder in sources(results):
        if stop.is_set():
            return
        before, stamp = known.pop(str(folder), None), "unreadable"
        try:
            stamp = _stamp(folder)
            if stamp != before:
                store.mirror(str(folder), stamp, list(collect(folder, Labels())))
        except (InputError, OSError) as error:
            if stamp != before:
                say(f"Left out {folder}: {error}")
                store.mirror(str(folder), stamp, [])
    for vanished in known:
        store.forget(vanished)


@contextmanager
def watching(results: Path, store: Store, say: Callable[[str], None]) -> Iterator[None]:
    """Follow the folder in the background. A small one is read before this yields, and a large one fills in."""
    stop, read_once = threading.Event(), threading.Event()

    def follow() -> None:
        pause = 0.0
        while not stop.wait(pause):
            started = time.thread_time()
            try:
                refresh(results, store, say, stop)
            except (sqlite3.Error, OSError) as error:
                say(f"{store.path}: {error}; new results are not shown until this is fixed")
            # The first pass reads everything, so its length says nothing of the next.
            pause = max(PAUSE_SECONDS, (time.thread_time() - started) / BUSY_SHARE if read_once.is_set() else 0)
            read_once.set()

    threading.Thread(target=follow, daemon=True).start()
    try:
        read_once.wait(3 * PAUSE_SECONDS)
        yield
    finally:
        stop.set()
