"""Other right answers to lesson 13."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% simulate: unequal segments
def simulate(step, x):
    @ad.recompute
    def steps(x, count):
        for _ in range(count):
            x = step(x)
        return x

    for count in [16, 14, 13, 12, 11, 10, 9, 8, 7]:
        x = steps(x, count)
    return x.sum()


# %% simulate: twenty segments of five
def simulate(step, x):
    five = ad.recompute(lambda x: step(step(step(step(step(x))))))
    for _ in range(20):
        x = five(x)
    return np.sum(x)


# %% pause: as a list
def pause(path, params, state, generator):
    ad.checkpoint.save(path, {"run": [params, state, generator.bit_generator.state]})


def resume(path):
    params, state, position = ad.checkpoint.load(path)["run"]
    bits = np.random.PCG64()
    bits.state = position
    return params, state, np.random.Generator(bits)


# %% pause: with a second file
import json


def pause(path, params, state, generator):
    ad.checkpoint.save(path, {"p": params, "s": state})
    path.with_suffix(".json").write_text(json.dumps(generator.bit_generator.state))


def resume(path):
    saved, generator = ad.checkpoint.load(path), np.random.default_rng(0)
    generator.bit_generator.state = json.loads(path.with_suffix(".json").read_text())
    return [saved["p"], saved["s"], generator]


# %% count_hits: by the time of last use
def count_hits(requests, room):
    last_used, hits = {}, 0
    for time, block in enumerate(requests):
        hits += block in last_used
        last_used[block] = time
        if len(last_used) > room:
            del last_used[min(last_used, key=last_used.get)]
    return hits


# %% count_hits: by the standard library
import functools


def count_hits(requests, room):
    fetch = functools.lru_cache(room)(str)
    for block in requests:
        fetch(block)
    return fetch.cache_info().hits
