"""Solutions to lesson 14. Each section replaces the cell of one exercise."""

# ruff: noqa: F821


# %% huber
def huber(errors, limit):
    size = np.abs(errors)
    return np.sum(np.where(size <= limit, errors**2 / 2, limit * (size - limit / 2)))


check.huber(huber)


# %% dead_code
def remove_dead_code(lines, result):
    needed, kept = {result}, []
    for name, op, inputs in reversed(lines):
        if name in needed:
            needed.update(inputs)
            kept.append((name, op, inputs))
    return kept[::-1]


check.remove_dead_code(remove_dead_code)


# %% share
def share_subexpressions(lines):
    first, renamed, kept = {}, {}, []
    for name, op, inputs in lines:
        inputs = tuple(renamed.get(each, each) for each in inputs)
        if (op, inputs) in first:
            renamed[name] = first[op, inputs]
        else:
            first[op, inputs] = name
            kept.append((name, op, inputs))
    return kept


check.share_subexpressions(share_subexpressions)
