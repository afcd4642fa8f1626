"""Solutions to lesson 13. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% simulate
def simulate(step, x):
    def ten_steps(x):
        for _ in range(10):
            x = step(x)
        return x

    for _ in range(10):
        x = ad.recompute(ten_steps)(x)
    return np.sum(x)


check.simulate(simulate)


# %% pause
def pause(path, params, state, generator):
    run = {"params": params, "state": state, "generator": generator.bit_generator.state}
    ad.checkpoint.save(path, run)


def resume(path):
    run = ad.checkpoint.load(path)
    generator = np.random.default_rng()
    generator.bit_generator.state = run["generator"]
    return run["params"], run["state"], generator


check.pause_and_resume(pause, resume)


# %% count_hits
def count_hits(requests, room):
    held, hits = [], 0  # The least recently used block comes first.
    for block in requests:
        if block in held:
            hits += 1
            held.remove(block)
        held.append(block)
        held = held[-room:]
    return hits


check.count_hits(count_hits)
