"""Other right answers to lesson 14."""

# ruff: noqa: C408, E402, F811, F821, RUF100


# %% huber: by clipping
def huber(errors, limit):
    clipped = np.clip(errors, -limit, limit)
    return np.sum(clipped * errors - clipped**2 / 2)


# %% huber: with masks
def huber(errors, limit):
    small = abs(errors) < limit
    return (small * 0.5 * errors * errors + ~small * (limit * abs(errors) - 0.5 * limit**2)).sum()


# %% dead_code: by recursion
def remove_dead_code(lines, result):
    inputs = {name: names for name, _, names in lines}

    def needs(name):
        return {name}.union(*map(needs, inputs.get(name, ())))

    return [line for line in lines if line[0] in needs(result)]


# %% dead_code: until nothing changes
def remove_dead_code(lines, result):
    while dead := [a for a in lines if a[0] != result and not any(a[0] in b[2] for b in lines)]:
        lines.remove(dead[0])
    return lines


# %% share: it searches the kept lines
def share_subexpressions(lines):
    kept, alias = [], {}
    for name, op, inputs in lines:
        inputs = [alias.get(x, x) for x in inputs]
        alias[name] = next((line[0] for line in kept if line[1:] == [op, inputs]), name)
        if alias[name] == name:
            kept.append([name, op, inputs])
    return kept


# %% share: it also knows that sums and products commute
def share_subexpressions(lines):
    first, alias = {}, {}
    for name, op, inputs in lines:
        inputs = tuple(alias.get(x, x) for x in inputs)
        key = op, tuple(sorted(inputs)) if op in ("add", "mul") else inputs
        alias[name] = first.setdefault(key, (name, op, inputs))[0]
    return list(first.values())
