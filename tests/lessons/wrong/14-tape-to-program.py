"""Typical wrong answers to lesson 14, each with words of its diagnosis."""

# ruff: noqa: F811, F821


# %% huber: cannot be traced
def huber(errors, limit):
    return sum(e**2 / 2 if abs(e) <= limit else limit * (abs(e) - limit / 2) for e in errors)


# %% huber: negative errors
def huber(errors, limit):
    size = errors
    return np.sum(np.where(size <= limit, errors**2 / 2, limit * (size - limit / 2)))


# %% dead_code: only dead lines use
def remove_dead_code(lines, result):
    used = {name for _, _, inputs in lines for name in inputs}
    return [line for line in lines if line[0] in used or line[0] == result]


# %% dead_code: original order
def remove_dead_code(lines, result):
    needed, kept = {result}, []
    for name, op, inputs in reversed(lines):
        if name in needed:
            needed.update(inputs)
            kept.append((name, op, inputs))
    return kept


# %% share: no line computes
def share_subexpressions(lines):
    first, renamed, kept = {}, {}, []
    for name, op, inputs in lines:
        inputs = tuple(each for each in inputs)
        if (op, inputs) in first:
            renamed[name] = first[op, inputs]
        else:
            first[op, inputs] = name
            kept.append((name, op, inputs))
    return kept


# %% share: order of inputs
def share_subexpressions(lines):
    first, renamed, kept = {}, {}, []
    for name, op, inputs in lines:
        inputs = tuple(sorted(renamed.get(each, each) for each in inputs))
        if (op, inputs) in first:
            renamed[name] = first[op, inputs]
        else:
            first[op, inputs] = name
            kept.append((name, op, inputs))
    return kept


# %% huber: the factor `limit` is missing
def huber(errors, limit):
    size = np.abs(errors)
    return np.sum(np.where(size <= limit, errors**2 / 2, size - limit / 2))
