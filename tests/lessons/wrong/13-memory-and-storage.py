"""Typical wrong answers to lesson 13, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% simulate: the input of every segment
def simulate(step, x):
    for _ in range(100):
        x = ad.recompute(step)(x)
    return np.sum(x)


# %% simulate: hundred steps
def simulate(step, x):
    def ten_steps(x):
        for _ in range(9):
            x = step(x)
        return x

    for _ in range(10):
        x = ad.recompute(ten_steps)(x)
    return np.sum(x)


# %% pause: different numbers
def pause(path, params, state, generator):
    run = {"params": params, "state": state, "generator": generator.bit_generator.state}
    ad.checkpoint.save(path, run)


def resume(path):
    run = ad.checkpoint.load(path)
    generator = np.random.default_rng(0)
    return run["params"], run["state"], generator


# %% pause: running averages
def pause(path, params, state, generator):
    run = {"params": params, "state": state, "generator": generator.bit_generator.state}
    ad.checkpoint.save(path, run)


def resume(path):
    run = ad.checkpoint.load(path)
    generator = np.random.default_rng()
    generator.bit_generator.state = run["generator"]
    return run["params"], optimizer.init(run["params"]), generator


# %% count_hits: first in, first out
def count_hits(requests, room):
    held, hits = [], 0
    for block in requests:
        if block in held:
            hits += 1
            continue
        held.append(block)
        held = held[-room:]
    return hits


# %% count_hits: never evicts
def count_hits(requests, room):
    held, hits = [], 0
    for block in requests:
        if block in held:
            hits += 1
            held.remove(block)
        held.append(block)
        held = held[:]
    return hits


# %% count_hits: one block too few
def count_hits(requests, room):
    held, hits = [], 0
    for b in requests:
        if b in held:
            hits += 1
            held.remove(b)
        held.append(b)
        if len(held) >= room:
            held.pop(0)
    return hits


# %% count_hits: one block too many
def count_hits(requests, room):
    held, hits = [], 0
    for b in requests:
        if b in held:
            hits += 1
            held.remove(b)
        held.append(b)
        if len(held) > room + 1:
            held.pop(0)
    return hits


# %% count_hits: number of misses
def count_hits(requests, room):
    held, hits = [], 0
    for b in requests:
        if b in held:
            hits += 1
            held.remove(b)
        held.append(b)
        if len(held) > room:
            held.pop(0)
    return len(requests) - hits


# %% simulate: after 0 steps
def simulate(step, x):
    for _ in range(100):
        ad.recompute(step)(x)
    return np.sum(x)
