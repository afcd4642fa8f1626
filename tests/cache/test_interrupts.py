"""Ctrl-C at any moment leaves the cache usable."""

import itertools
import subprocess
import sys
import threading

import pytest

from cache import BlockCache
from tests.cache.server import noise

DATA = noise(4096)


def interrupt_at(moment, action):
    """Raise KeyboardInterrupt at one call or return, which is where Python checks for signals."""
    events = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
    return next(events) > moment


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("length", [40, 400], ids=["kept", "streamed"])
@pytest.mark.parametrize("options", [{}, {"max_request": 32, "workers": 2, "read_ahead": 64}])
def test_an_interrupt_at_every_point_of_a_read(options, length):
    def read_all(cache, results):
        results += [cache.read("a", at, 128) for at in range(0, 512, 128)]

    for moment in itertools.count():
        cache = BlockCache(
            lambda name, offset, length: DATA[offset : offset + length],
            block_size=16,
            max_bytes=128,
            max_wait=5,
            **options,
        )
        cache.read("a", 0, 120)
        if not interrupt_at(moment, lambda cache=cache: cache.read("a", 120, length)):
            break
        results = []
        reader = threading.Thread(target=read_all, args=(cache, results), daemon=True)
        reader.start()
        reader.join(20)
        assert b"".join(results) == DATA[:512]
        snapshot = cache.snapshot()
        assert snapshot.bytes_held + snapshot.bytes_in_flight <= 128
        assert cache.bytes_used <= 128
    assert moment > 30


REAL_SIGNALS = """
import random, signal, sys
from cache import DiskCache
from cache.opener import FileOpener
from tests.cache.server import noise

data, rng = noise(2**20), random.Random(0)
opener = FileOpener(max_bytes=2**17, max_request=2**15, workers=3, disk=DiskCache(max_bytes=2**19))
file = opener.open(sys.argv[1])
signal.signal(signal.SIGALRM, signal.default_int_handler)

def check():
    at, length = rng.randrange(2**20), rng.choice([10, 70_000, 200_000])
    assert file.read_ranges([(at, length)]) == [data[at : at + length]]

for _ in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 3e-3))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            check()
    except KeyboardInterrupt:
        pass
    check()
"""


@pytest.mark.slow
def test_real_signals_during_reads_over_http(server):
    command = [sys.executable, "-c", REAL_SIGNALS, server.put("a", noise(2**20))]
    result = subprocess.run(command, timeout=120, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
