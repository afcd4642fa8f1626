import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cache import (
    BlockCache,
    InconsistentFileError,
    OutOfRangeError,
    WaitTimeoutError,
    replay,
)
from tests.cache.server import noise

DATA = noise(8192)


class Fetcher:
    def __init__(self, data=DATA, before=lambda: None):
        self.data = data
        self.before = before
        self.calls = []

    def __call__(self, name, offset, length):
        self.calls.append((name, offset, length))
        data = self.data[name] if isinstance(self.data, dict) else self.data
        self.before()
        return data[offset : offset + length]

    @property
    def offsets(self):
        return [offset for _, offset, _ in self.calls]


class Gate:
    """Holds the first fetch until the test opens it."""

    def __init__(self, error=None):
        self.entered, self.opened = threading.Event(), threading.Event()
        self.error = error

    def __call__(self):
        if not self.entered.is_set():
            self.entered.set()
            assert self.opened.wait(10)
            if self.error:
                raise self.error

    def open_soon(self):
        threading.Timer(0.05, self.opened.set).start()


def make(block_size, max_bytes, fetch=None, **options):
    fetch = fetch or Fetcher()
    return BlockCache(fetch, block_size=block_size, max_bytes=max_bytes, **options), fetch


def test_enabled_needs_a_block_size_and_a_budget():
    settings = [(0, 0), (16, 0), (0, 32), (16, 32)]
    assert [make(*each)[0].enabled for each in settings] == [False, False, False, True]


def test_a_new_signature_drops_the_file():
    cache, fetch = make(16, 32)
    seen = []
    for signature in (123, 123, 321):
        unchanged = cache.validate_signature("a", signature)
        cache.read("a", 0, 16)
        seen.append((unchanged, len(fetch.calls)))
    assert seen == [(True, 1), (True, 1), (False, 2)]
    cache.flush()
    cache.remove_file("a")
    assert not cache.validate_signature("a", 5)


def test_forgetting_an_old_signature_drops_its_blocks():
    cache, _ = make(16, 32)
    cache.validate_signature("a", 1)
    cache.read("a", 0, 16)
    for name in range(5000):
        cache.validate_signature(name, 1)
    assert cache.bytes_used == 0


@pytest.mark.parametrize("settings", [(1, 0), (0, 1), (0, 0), (1000, 1000), (4096, 2000)])
def test_what_cannot_be_kept_passes_through_exactly(settings):
    cache, fetch = make(*settings)
    assert cache.read("a", 42, 1024) == DATA[42:1066]
    assert fetch.calls == [("a", 42, 1024)]
    assert cache.bytes_used == 0


@pytest.mark.parametrize("options", [{}, {"max_request": 8, "workers": 3, "read_ahead": 8}])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_any_alignment(size, options):
    cache, _ = make(size, size, **options)
    for offset in range(10):
        for length in range(size - 2, size + 3):
            assert cache.read("a", offset, length) == DATA[offset : offset + length]


def test_hits():
    cache, fetch = make(16, 4096)
    for offset in [*range(0, 4096, 16)] * 2:
        assert cache.read("a", offset, 16) == DATA[offset : offset + 16]
    assert fetch.calls == [("a", offset, 16) for offset in range(0, 4096, 16)]
    assert (cache.stats.hits, cache.stats.misses, cache.stats.evictions) == (256, 256, 0)


def test_out_of_range_keeps_the_block_it_fetched():
    cache, fetch = make(16, 16, Fetcher(DATA[:24]))
    assert cache.read("a", 0, 16) == DATA[:16]
    with pytest.raises(OutOfRangeError):
        cache.read("a", 28, 4)
    assert cache.read("a", 16, 16) == DATA[16:24]
    assert fetch.offsets == [0, 16]
    assert cache.bytes_used == 8


@pytest.mark.parametrize("budget", [0, 64])
def test_probing_past_the_end_harms_nothing(budget):
    cache, _ = make(16, budget, Fetcher(DATA[:24]))
    with pytest.raises(OutOfRangeError):
        cache.read("a", 40, 4)
    assert cache.read("a", 16, 8) == DATA[16:24]


@pytest.mark.parametrize("options", [{}, {"max_request": 32, "workers": 2}])
def test_a_read_may_cross_the_end(options):
    cache, fetch = make(16, 128, Fetcher(DATA[:24]), **options)
    assert cache.read("a", 4, 100) == cache.read("a", 4, 100) == DATA[4:24]
    assert options or fetch.offsets == [0, 16]


def test_an_inconsistent_file_is_dropped():
    cache, _ = make(16, 32, lambda name, offset, length: b"x")
    assert cache.read("a", 16, 16) == b"x"
    with pytest.raises(InconsistentFileError):
        cache.read("a", 0, 16)
    assert cache.bytes_used == 0


def test_least_recently_used_goes_first():
    cache, fetch = make(16, 32)
    for offset in (0, 0, 16, 16, 32, 32, 0, 32, 16, 0):
        cache.read("a", offset, 1)
    assert fetch.offsets == [0, 16, 32, 0, 16, 0]
    assert cache.stats.evictions == 4


@pytest.mark.parametrize("start", [0, 1])
def test_staleness(start):
    now = start
    times = []
    cache, _ = make(
        8, 16, Fetcher(before=lambda: times.append(now)), max_staleness=2, clock=lambda: now
    )
    while now < start + 11:
        cache.read("a", 0, 1)
        now += 1
    cache.close()
    assert times == [start, start + 3, start + 6, start + 9]


@pytest.mark.parametrize("limit", [0, None])
def test_never_stale(limit):
    now = 0
    cache, fetch = make(8, 16, max_staleness=limit, clock=lambda: now)
    cache.read("a", 0, 1)
    now = 365 * 86400
    cache.read("a", 0, 1)
    assert len(fetch.calls) == 1


def test_remove_file():
    files = {"a": noise(16, 1), "b": noise(16, 2)}
    cache, fetch = make(8, 32, Fetcher(files))

    def fetches_after_reading(*names):
        for name in names:
            for offset in (0, 8):
                assert cache.read(name, offset, 3) == files[name][offset : offset + 3]
        return len(fetch.calls)

    assert fetches_after_reading("a", "b") == fetches_after_reading("a", "b") == 4
    cache.remove_file("a")
    cache.remove_file("unknown")
    assert (fetches_after_reading("b"), fetches_after_reading("a")) == (4, 6)


def test_pruning_drops_whole_files():
    now = 0
    cache, fetch = make(8, 32, max_staleness=1, clock=lambda: now)
    cache.read("a", 0, 1)
    now = 1
    for name, offset in [("b", 0), ("a", 8), ("a", 0), ("b", 0), ("a", 8)]:
        cache.read(name, offset, 1)
    assert (cache.bytes_used, len(fetch.calls)) == (24, 3)
    now = 2
    cache.prune()
    cache.read("b", 0, 1)
    assert (cache.bytes_used, len(fetch.calls)) == (8, 3)

    class Listener:
        changed = threading.Event()

        def notice(self):
            self.changed.set()

    now = 3
    listener = Listener()
    cache.subscribe(listener.notice)
    while cache.bytes_used:  # This time the background pass does it.
        assert listener.changed.wait(10)
    cache.close()


def test_different_blocks_load_in_parallel():
    cache, _ = make(8, 64, Fetcher(before=threading.Barrier(4, timeout=10).wait))
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda index: cache.read("a", 8 * index, 8), range(4))
    assert b"".join(parts) == DATA[:32]


def test_readers_of_one_block_share_a_fetch():
    gate = Gate()
    cache, fetch = make(16, 16, Fetcher(before=gate))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.read, "a", 0, 8)
        gate.entered.wait(10)
        gate.open_soon()
        assert cache.read("a", 8, 8) == DATA[8:16]
    assert first.result() == DATA[:8]
    assert len(fetch.calls) == 1


def test_flush():
    cache, fetch = make(16, 32)
    cache.read("a", 0, 16)
    cache.read("a", 0, 16)
    assert len(fetch.calls) == 1
    cache.flush()
    cache.read("a", 0, 16)
    assert len(fetch.calls) == 2


@pytest.mark.parametrize("error", [OSError("broken"), KeyboardInterrupt()])
def test_a_failed_or_interrupted_fetch_releases_its_waiter(error):
    gate = Gate(error)
    cache, fetch = make(16, 32, Fetcher(before=gate))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.read, "a", 0, 8)
        gate.entered.wait(10)
        gate.open_soon()
        assert cache.read("a", 8, 8) == DATA[8:16]
    assert first.exception() is error
    assert (len(fetch.calls), cache.bytes_used) == (2, 16)


@pytest.mark.parametrize("invalidate", [BlockCache.flush, lambda cache: cache.remove_file("a")])
def test_a_block_removed_on_its_way_is_not_kept(invalidate):
    gate = Gate()
    cache, fetch = make(16, 64, Fetcher(before=gate))
    with ThreadPoolExecutor(1) as pool:
        old = pool.submit(cache.read, "a", 0, 16)
        gate.entered.wait(10)
        fetch.data = b"n" * 16
        invalidate(cache)
        assert cache.read("a", 0, 16) == b"n" * 16
        gate.opened.set()
    assert old.result() == DATA[:16]
    assert (cache.read("a", 0, 16), cache.bytes_used) == (b"n" * 16, 16)


@pytest.mark.parametrize("offset", [0, 16], ids=["for the block", "for room"])
def test_waiting_has_a_deadline(offset):
    gate = Gate()
    cache, _ = make(16, 16, Fetcher(before=gate), max_wait=0.01)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(cache.read, "a", 0, 8)
        gate.entered.wait(10)
        with pytest.raises(WaitTimeoutError):
            cache.read("a", offset, 8)
        gate.opened.set()


def test_bytes_in_flight_count_against_the_budget():
    gate = Gate()
    cache, fetch = make(16, 32)
    cache.read("a", 0, 32)
    fetch.before = gate
    with ThreadPoolExecutor(1) as pool:
        pool.submit(cache.read, "b", 0, 8)
        gate.entered.wait(10)
        snapshot = cache.snapshot()
        gate.opened.set()
    assert (snapshot.bytes_held, snapshot.bytes_in_flight) == (16, 16)


def test_adjacent_misses_are_joined_and_run_together():
    cache, fetch = make(16, 1024, max_request=64, workers=4)
    cache.read("a", 32, 1)
    fetch.before = threading.Barrier(3, timeout=10).wait
    assert cache.read("a", 0, 160) == DATA[:160]
    assert sorted(fetch.calls[1:]) == [("a", 0, 32), ("a", 48, 64), ("a", 112, 48)]


def test_only_sequential_reads_fetch_ahead():
    cache, fetch = make(16, 8192, max_request=512, read_ahead=1024)
    for offset in (4096, 1024, 2048):
        cache.read("scattered", offset, 16)
    assert fetch.offsets == [4096, 1024, 2048]
    assert b"".join(cache.read("a", offset, 16) for offset in range(0, 4096, 16)) == DATA[:4096]
    assert len(fetch.calls) < 25


def test_replay_predicts_a_real_cache():
    offsets = [byte * 16 for byte in noise(300)]

    def run(block_size, max_bytes):
        cache, _ = make(block_size, max_bytes, max_request=256)
        for offset in offsets:
            cache.read("a", offset, 40)
        return cache

    recorded = run(16, 256).snapshot().reads
    for block_size, max_bytes in [(16, 256), (64, 2048), (128, 8192), (64, 32)]:
        real = run(block_size, max_bytes).stats
        real.fetches = 0
        assert replay(recorded, block_size=block_size, max_bytes=max_bytes) == real


def test_bad_numbers_are_named():
    with pytest.raises(ValueError, match="block_size"):
        make(-1, 10)
    with pytest.raises(ValueError, match="max_bytes"):
        make(1, "10 MB")
    with pytest.raises(ValueError, match="offset"):
        make(1, 10)[0].read("a", -1, 1)
