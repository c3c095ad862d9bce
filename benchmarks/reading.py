"""The CPU time that reading a training sample from a store takes, and how much of it falls to other threads.

    python benchmarks/prepare.py make grib --spacing 0.25 --dates 12 && tcw prepare grib --out store.zarr
    python benchmarks/reading.py store.zarr

With PYTHONPATH at the `src` of another checkout, it measures that one.
"""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tcw_plugin.api.training import open_dataset
from tcw_plugin.base.times import HOUR
from tcw_plugin.config.reading import read_config
from tcw_plugin.data.sampling import Sample
from tcw_plugin.training.batches import read_batch

READS = 12


def thread_seconds() -> dict[int, float]:
    return {thread.id: thread.user_time + thread.system_time for thread in psutil.Process().threads()}


def main(store: str) -> None:
    os.environ["TCW_MEMORY"] = "0"
    dataset = open_dataset(read_config({"training": {"max_steps": 1, "timesteps": "6h"}}), [store])
    starts = dataset.training.times[1:-1].tolist()
    # Three different dates each, and never one that the sample before has left in memory.
    samples = [Sample(starts[4 * number % len(starts)], 6 * HOUR, (6 * HOUR,)) for number in range(READS + 1)]
    with ThreadPoolExecutor(1) as reader:  # as in training
        reader.submit(read_batch, dataset, samples[:1]).result()
        own, before, began = reader.submit(threading.get_native_id).result(), thread_seconds(), time.process_time()
        for sample in samples[1:]:
            reader.submit(lambda one: len(read_batch(dataset, [one]).samples), sample).result()
        seconds, after = time.process_time() - began, thread_seconds()
    others = {thread.native_id: thread.name for thread in threading.enumerate() if thread.native_id != own}
    print(f"{1000 * seconds / READS:.0f} ms of CPU for a sample of {dataset.source.grid.size} points.")
    for number, name in others.items():
        print(f"  {(after[number] - before.get(number, 0)) / seconds:.1%} in the thread {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
