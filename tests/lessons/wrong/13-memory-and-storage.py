"""Typical wrong answers to lesson 13, each with words of its diagnosis."""

# ruff: noqa: F821


# %% simulate: every joint
def simulate(step, x):
    for _ in range(100):
        x = ad.recompute(step)(x)
    return np.sum(x)


check.simulate(simulate)


# %% simulate: hundred steps
def simulate(step, x):
    def ten_steps(x):
        for _ in range(9):
            x = step(x)
        return x

    for _ in range(10):
        x = ad.recompute(ten_steps)(x)
    return np.sum(x)


check.simulate(simulate)


# %% pause: different numbers
def pause(path, params, state, generator):
    run = {"params": params, "state": state, "generator": generator.bit_generator.state}
    ad.checkpoint.save(path, run)


def resume(path):
    run = ad.checkpoint.load(path)
    generator = np.random.default_rng(0)
    return run["params"], run["state"], generator


check.pause_and_resume(pause, resume)


# %% pause: running averages
def pause(path, params, state, generator):
    run = {"params": params, "state": state, "generator": generator.bit_generator.state}
    ad.checkpoint.save(path, run)


def resume(path):
    run = ad.checkpoint.load(path)
    generator = np.random.default_rng()
    generator.bit_generator.state = run["generator"]
    return run["params"], optimizer.init(run["params"]), generator


check.pause_and_resume(pause, resume)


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


check.count_hits(count_hits)


# %% count_hits: never drops
def count_hits(requests, room):
    held, hits = [], 0
    for block in requests:
        if block in held:
            hits += 1
            held.remove(block)
        held.append(block)
        held = held[:]
    return hits


check.count_hits(count_hits)
