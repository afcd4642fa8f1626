"""The cache against plain reads, under threads, eviction, faults, restarts and replacement."""

import random
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from cache import CachingFileSystem, DiskCache, FileChangedError, NetworkError
from tests.cache.server import Server, noise

names = st.sampled_from(["local", "a", "b"])
sizes = st.sampled_from([300_000, 300_000, 131_072, 5])
ranges = st.tuples(st.integers(0, 60), st.sampled_from([1, 4096, 30_000, 150_000])).map(
    lambda pair: (pair[0] * 5120, pair[1])
)
reads = st.tuples(st.integers(0, 5), st.lists(ranges, min_size=1, max_size=3))


class CacheAgreesWithPlainReads(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.server = Server().__enter__()
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.pool = ThreadPoolExecutor(5)
        self.contents, self.paths, self.handles = {}, {}, []
        self.writes = 0
        self.had_faults = False

    @initialize(
        block_size=st.sampled_from([4096, 5000, 65_536]),
        max_bytes=st.sampled_from([70_000, 200_000, 10**6]),
        etag=st.sampled_from(["strong", "strong", "head", "weak", None]),
        disk_bytes=st.sampled_from([100_000, 10**7]),
        honours_range=st.sampled_from([True, True, False]),
    )
    def start(self, block_size, max_bytes, etag, disk_bytes, honours_range):
        self.server.etag, self.server.honours_range = etag, honours_range
        self.max_bytes, self.disk_bytes = max_bytes, disk_bytes
        self.restart(block_size)
        for name in ("local", "a", "b"):
            self.replace(name, 300_000)
            self.open(name)

    @rule(block_size=st.sampled_from([4096, 5000, 65_536]))
    def restart(self, block_size):
        """Files of the earlier caches stay open, like other kernels on the same disk tier."""
        self.fs = CachingFileSystem(
            block_size=block_size,
            max_bytes=self.max_bytes,
            max_request=20_000,
            workers=4,
            retries=0,
            disk=DiskCache(Path(self.folder.name, "disk"), self.disk_bytes),
        )

    @rule(seed=st.integers(0, 99), harm=st.sampled_from(["flip", "cut", "swap", "delete", "clear"]))
    def damage_the_disk(self, seed, harm):
        rng = random.Random(seed)
        files = sorted(self.fs.disk.folder.glob("*/*/*"))
        for path in rng.sample(files, len(files) // 2):
            with suppress(FileNotFoundError, ValueError):
                data = bytearray(path.read_bytes())
                if harm == "flip":
                    data[rng.randrange(len(data))] ^= 1
                elif harm == "cut":
                    del data[rng.randrange(len(data)) :]
                elif harm == "swap":
                    data = rng.choice(files).read_bytes()[: len(data)]
                path.unlink() if harm == "delete" else path.write_bytes(data)
        if harm == "clear":
            self.fs.disk.clear()

    @rule(name=names, size=sizes)
    def replace(self, name, size):
        self.writes += 1
        data = self.contents[name] = noise(size, self.writes)
        if name == "local":
            self.paths[name] = Path(self.folder.name, name)
            self.paths[name].write_bytes(data)
        else:
            self.paths[name] = self.server.put(name, data)

    @rule(name=names)
    def open(self, name):
        self.server.faults.clear()
        file = self.fs.open(self.paths[name])
        self.handles.insert(0, (file, name, self.contents[name]))

    @rule(faults=st.lists(st.sampled_from([503, "cut", "short", "shifted", "drop"]), max_size=3))
    def misbehave(self, faults):
        self.had_faults = True
        self.server.faults.extend(faults)

    @rule(batch=st.lists(reads, min_size=1, max_size=4), meanwhile=st.sampled_from("-fab"))
    def read_in_threads(self, batch, meanwhile):
        handles = [self.handles[number % len(self.handles)] for number, _ in batch]
        futures = [
            self.pool.submit(file.read_ranges, wanted)
            for (file, _, _), (_, wanted) in zip(handles, batch, strict=True)
        ]
        if meanwhile == "f":
            self.fs.cache.flush()
        elif meanwhile != "-":
            self.replace(meanwhile, 300_000)
        self.stays_within_budget()
        for (_, name, data), (_, wanted), future in zip(handles, batch, futures, strict=True):
            try:
                assert future.result(30) == [data[at : at + length] for at, length in wanted]
            except FileChangedError:
                assert self.contents[name] is not data
            except NetworkError:
                assert self.had_faults

    @rule(name=names)
    def a_new_open_reads_the_new_file(self, name):
        self.server.faults.clear()
        file = self.fs.open(self.paths[name])
        assert b"".join(iter(lambda: file.read(30_000), b"")) == self.contents[name]

    @invariant()
    def stays_within_budget(self):
        snapshot = self.fs.cache.snapshot()
        assert snapshot.bytes_held + snapshot.bytes_in_flight <= self.fs.cache.max_bytes
        assert self.fs.disk.bytes_used <= self.disk_bytes

    def teardown(self):
        self.pool.shutdown()
        self.server.__exit__()
        self.folder.cleanup()


TestAgainstPlainReads = pytest.mark.slow(CacheAgreesWithPlainReads.TestCase)
TestAgainstPlainReads.settings = settings(max_examples=30, stateful_step_count=30)
