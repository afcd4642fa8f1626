"""Typical wrong answers to lesson 3, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% be-the-tape: plain numbers
ops = ["Add", "Sub", "Mul", "Sin", "Add"]

# %% be-the-tape: order
ops = ["Sub", "Mul", "Add", "Sin"]

# %% be-the-tape: second iteration
ops = ["Sub", "Sub"]


# %% mend-the-leak: not its derivative with respect to `b`
def share(a, b):
    return np.exp(a) / (np.exp(a) + math.exp(b.item()))


# %% mend-the-leak: instead of math.exp(t)
def share(a, b):
    return np.exp(a) / (math.exp(a) + math.exp(b))


# %% replay: old result
def replay(tape, source, new_value):
    for record in tape:
        result = record.op(*record.inputs, **record.attr_values)
    return result


# %% replay: attributes
def replay(tape, source, new_value):
    values = {id(source): new_value}
    for record in tape:
        result = record.op(*[values.get(id(x), x) for x in record.inputs])
        values[id(record.output)] = result
    return result
