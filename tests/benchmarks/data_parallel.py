"""One step of `data_parallel` on one and on two single-threaded Dask workers.

Run as `python -m tests.benchmarks.data_parallel`.
"""

import pickle
from contextlib import contextmanager
from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import autodiff as ad
from tests.benchmarks.timing import print_table, time_in_turn


def loss(params, images, labels):
    hidden = images
    for W in params[:-1]:
        hidden = np.tanh(hidden @ W)
    return ad.nn.cross_entropy(hidden @ params[-1], labels)


@contextmanager
def cluster_of(workers):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(lambda: threadpool_limits(1) and None)
        yield client


def main():
    rng = np.random.default_rng(0)
    params = [rng.normal(0, 0.1, shape) for shape in [(64, 128), (128, 128), (128, 128), (128, 10)]]
    batch = rng.normal(size=(40_000, 64)), rng.integers(10, size=40_000)
    runs = {"one process": partial(ad.value_and_grad(loss), params, *batch)}
    with threadpool_limits(1), cluster_of(1) as one, cluster_of(2) as two:
        for name, client, rows in [
            ("one worker", one, None),
            ("two workers", two, None),
            ("two workers, two rows (the overhead)", two, 2),
        ]:
            step = ad.data_parallel(loss, client, shards=2)
            runs[name] = partial(step, params, step.place(*[x[:rows] for x in batch]))
        expected = runs["one process"]()
        for name in "one worker", "two workers":
            np.testing.assert_allclose(runs[name]()[1][0], expected[1][0], atol=1e-12)
        seconds = time_in_turn(runs)
    print_table(["Step", "ms"], [[name, f"{s * 1e3:.0f}"] for name, s in seconds.items()])
    print(f"Two workers over one: {seconds['one worker'] / seconds['two workers']:.2f}x.")
    sent, returned = (2 * len(pickle.dumps(x)) / 1e6 for x in (params, expected))
    placed = sum(x.nbytes for x in batch) / 1e6
    print(f"Per step, {sent:.2f} MB go out, {returned:.2f} MB return; {placed:.1f} MB stay placed.")


if __name__ == "__main__":
    main()
