"""Checkpoint reads beside fsspec and safetensors: python -m tests.benchmarks.storage

Remote reads go to a loopback server, in its own process, that takes 30 ms a request. Each peer is
tried at several settings and its best time counts. Every result is compared with the saved
arrays before its time is accepted. To run some parts only, name their functions, as in `restarts`.
"""

import inspect
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import zlib
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import fsspec
import numpy as np
import safetensors.numpy

from autodiff import checkpoint
from cache import CachingFileSystem
from tests.cache.server import Server

KiB, MiB = 2**10, 2**20
BYTECODE = tempfile.TemporaryDirectory()
LARGE = ["embedding"]
SCATTERED = [f"layer.{index:03}.bias" for index in range(100)]


def make_model():
    """256 MiB: a 16 MiB table, and 100 layers of a 4 KiB bias beside a 2.4 MiB weight."""
    rng = np.random.default_rng(0)
    model = {"embedding": rng.random(4 * MiB, np.float32)}
    for name in SCATTERED:
        model[name] = rng.random(KiB, np.float32)
        model[name.replace("bias", "weight")] = rng.random(60 * MiB // 100 - KiB, np.float32)
    return model


def serve(path, bytes_per_second, connection):
    with Server(latency=0.03, bytes_per_second=bytes_per_second) as server:
        connection.send(server.put("model.safetensors", path.read_bytes()))
        threading.Event().wait()


@contextmanager
def served(path, bytes_per_second=None):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(path, bytes_per_second, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        process.terminate()


def locate(header, length, names):
    entries = json.loads(header)
    return [[8 + length + offset for offset in entries[name]["data_offsets"]] for name in names]


def read_from_file(file, names):
    length = int.from_bytes(file.read(8), "little")
    arrays = {}
    for name, (begin, end) in zip(names, locate(file.read(length), length, names), strict=True):
        file.seek(begin)
        arrays[name] = np.frombuffer(file.read(end - begin), np.float32)
    return arrays


# Each set-up starts cold, and returns the function that one notebook cell would call.


def ours(url, folder):
    fs = CachingFileSystem(disk=tempfile.mkdtemp(dir=folder))

    def cell(names):
        with checkpoint.open(url, fs, progress=False) as model:
            return model.read(names)

    return cell


def fsspec_lru(url, cache_type, block_size):
    fs = fsspec.filesystem("http", skip_instance_cache=True)

    def cell(names):
        with fs.open(url, cache_type=cache_type, block_size=block_size) as file:
            return read_from_file(file, names)

    return cell


def fsspec_cat_ranges(url):
    fs = fsspec.filesystem("http", skip_instance_cache=True)

    def cell(names):
        start = fs.cat_file(url, 0, 64 * KiB)
        length = int.from_bytes(start[:8], "little")
        begins, ends = zip(*locate(start[8 : 8 + length], length, names), strict=True)
        parts = fs.cat_ranges([url] * len(names), list(begins), list(ends), batch_size=-1)
        return {
            name: np.frombuffer(part, np.float32) for name, part in zip(names, parts, strict=True)
        }

    return cell


def fsspec_on_disk(url, protocol, folder, **options):
    storage = tempfile.mkdtemp(dir=folder)
    fs = fsspec.filesystem(protocol, target_protocol="http", cache_storage=storage)

    def cell(names):
        with fs.open(url, **options) as file:
            return read_from_file(file, names)

    return cell


def best_time(set_up, names, model, cells=1, repeats=3):
    times = []
    for _ in range(repeats):
        cell = set_up()
        start = time.perf_counter()
        results = [cell(names) for _ in range(cells)]
        times.append(time.perf_counter() - start)
        for arrays in results:
            assert all(np.array_equal(arrays[name], model[name]) for name in names)
        if times[-1] > 2:
            break
    return min(times)


def report(task, our_time, peer, peer_time):
    cells = [task, f"{1000 * our_time:,.0f} ms", peer, f"{1000 * peer_time:,.0f} ms"]
    print(f"| {' | '.join(cells)} | {peer_time / our_time:.2f}x |", flush=True)


def rerun_cells(path, model):
    # fsspec's in-memory caches die with the file handle, so they refetch what cat_ranges does,
    # one request at a time. Only its caches on disk outlive a cell.
    with served(path, bytes_per_second=50e6) as url:
        on_disk = partial(fsspec_on_disk, url, folder=path.parent)
        peers = {
            "fsspec cat_ranges": partial(fsspec_cat_ranges, url),
            "fsspec blockcache on disk": partial(on_disk, "blockcache", block_size=64 * KiB),
            "fsspec simplecache (whole file)": partial(on_disk, "simplecache"),
        }
        measure = partial(best_time, names=LARGE + SCATTERED, model=model, cells=8)
        our_time = measure(partial(ours, url, path.parent))
        for peer, set_up in peers.items():
            report("Eight cells, 50 MB/s link", our_time, peer, measure(set_up))


# A cell in a new process. NumPy is imported before the clock starts, for every contestant.
RESTARTED_CELL = """
import json, sys, time, zlib
import numpy as np
url, folder, names = sys.argv[1], sys.argv[2], sys.argv[3:]
start = time.perf_counter()
{imports}
imported = time.perf_counter()
{cell}
end = time.perf_counter()
print(json.dumps([end - imported, end - start, [zlib.crc32(arrays[name]) for name in names]]))
"""
OUR_IMPORTS = "from autodiff import checkpoint; import cache.sources.http"
OUR_CELL = """
with checkpoint.open(url, progress=False) as model:
    arrays = model.read(names)
"""
PEER_IMPORTS = "import fsspec, fsspec.implementations.http, fsspec.implementations.cached"
PEER_CELL = """
fs = fsspec.filesystem({protocol!r}, target_protocol="http", cache_storage=folder)
with fs.open(url, **{options!r}) as file:
    arrays = read_from_file(file, names)
"""


def run_python(arguments, cache_folder):
    """Bytecode is kept between processes, as it is in an installed package."""
    settings = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": BYTECODE.name}
    settings["AUTODIFF_CACHE_DIR"] = str(cache_folder)
    return subprocess.check_output([sys.executable, "-c", *arguments], env=os.environ | settings)


def time_restarts(imports, cell, url, folder, model, cells=8):
    """The total time of the cells without their imports, and with them."""
    names = LARGE + SCATTERED
    script = RESTARTED_CELL.format(imports=imports, cell=cell)
    script = inspect.getsource(locate) + inspect.getsource(read_from_file) + script
    totals = np.zeros(2)
    with tempfile.TemporaryDirectory(dir=folder) as storage:
        run_python([f"import numpy; {imports}"], storage)
        for _ in range(cells):
            output = run_python([script, url, storage, *names], storage)
            *times, checksums = json.loads(output)
            assert checksums == [zlib.crc32(model[name]) for name in names]
            totals += times
    return totals


def restarts(path, model):
    """We ask the server for the file's version in every cell. fsspec's caches by default do not."""
    peers = {
        f"fsspec blockcache, {size} KiB blocks": ("blockcache", {"block_size": size * KiB})
        for size in (64, 1024, 16384)
    }
    peers |= {f"fsspec {name} (whole file)": (name, {}) for name in ("simplecache", "filecache")}
    with served(path, bytes_per_second=50e6) as url:
        measure = partial(time_restarts, url=url, folder=path.parent, model=model)
        our_times = measure(OUR_IMPORTS, OUR_CELL)
        times = {
            peer: measure(PEER_IMPORTS, PEER_CELL.format(protocol=protocol, options=options))
            for peer, (protocol, options) in peers.items()
        }
    for column, which in enumerate(("without imports", "with imports")):
        best = min(times, key=lambda peer: times[peer][column])
        task = f"Eight cells with restarts, 50 MB/s link, {which}"
        report(task, our_times[column], best, times[best][column])


def first_open(path, model):
    """The first open of a new process, with every import, NumPy's included."""

    def best_of_five(opening, where):
        script = (
            f"import sys, time; t = time.perf_counter(); {opening}; print(time.perf_counter() - t)"
        )
        return min(float(run_python([script, where], path.parent)) for _ in range(5))

    our_open = "import autodiff as ad; ad.checkpoint.open(sys.argv[1])"
    peer = best_of_five("import numpy, safetensors; safetensors.safe_open(sys.argv[1], 'np')", path)
    report("First local open, with imports", best_of_five(our_open, path), "safe_open", peer)
    with served(path) as url:
        peer = best_of_five("import numpy, fsspec; fsspec.open(sys.argv[1]).open().read(8)", url)
        report("First remote open, with imports", best_of_five(our_open, url), "fsspec.open", peer)


def cold_reads(path, model):
    with served(path) as url:
        for task, names in [("Cold, one 16 MiB tensor", LARGE), ("Cold, 100 scattered", SCATTERED)]:
            measure = partial(best_time, names=names, model=model)
            our_time = measure(partial(ours, url, path.parent), repeats=5)
            lru_time, kind, size = min(
                (measure(partial(fsspec_lru, url, kind, size * MiB), repeats=2), kind, size)
                for kind in ("blockcache", "background")
                for size in (8, 17, 32, 64)
            )
            report(task, our_time, f"fsspec LRU ({kind}, {size} MiB blocks)", lru_time)
            default_time = measure(partial(fsspec_lru, url, "blockcache", None), repeats=2)
            report(task, our_time, "fsspec LRU (blockcache, default blocks)", default_time)
            ranges_time = measure(partial(fsspec_cat_ranges, url), repeats=5)
            report(task, our_time, "fsspec cat_ranges", ranges_time)


def load_ours(path):
    return checkpoint.load(path, CachingFileSystem(), progress=False)


def time_loads(load, path):
    """The first load of this process, and the best of four more."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        arrays = load(path)
        times.append(time.perf_counter() - start)
        del arrays
    return times[0], min(times[1:])


def local_load(path, model):
    checkpoint.save(path, model)
    times = []
    for load in (load_ours, safetensors.numpy.load_file):
        assert all(np.array_equal(array, model[name]) for name, array in load(path).items())
        # In new processes, because memory left over from the runs above would hide page faults.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            times.append(np.min([pool.apply(time_loads, (load, path)) for _ in range(3)], axis=0))
    for which, our_time, peer_time in zip(("first", "repeated"), *times, strict=True):
        task = f"Local 256 MiB, checksums on, {which} load"
        report(task, our_time, "safetensors.numpy.load_file", peer_time)
    tracemalloc.start()
    load_ours(path)
    ratio = tracemalloc.get_traced_memory()[1] / sum(array.nbytes for array in model.values())
    tracemalloc.stop()
    print(f"\nPeak memory allocated by the local load: {ratio:.3f}x the data.")


def main():
    model = make_model()
    print("| Task | Ours | Peer | Peer's time | Speed-up |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        safetensors.numpy.save_file(model, path)
        for part in (restarts, first_open, rerun_cells, cold_reads, local_load):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(path, model)


if __name__ == "__main__":
    main()
