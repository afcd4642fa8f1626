"""Typical wrong answers to lesson 3, each with words of its diagnosis."""

# ruff: noqa: F821

# %% be-the-tape: plain numbers
ops = ["Add", "Sub", "Mul", "Sin", "Add"]

check.be_the_tape(ops)

# %% be-the-tape: order
ops = ["Sub", "Mul", "Add", "Sin"]

check.be_the_tape(ops)

# %% be-the-tape: second turn
ops = ["Sub", "Sub"]

check.be_the_tape(ops)


# %% mend-the-leak: `b` still leaves the tape
def share(a, b):
    return np.exp(a) / (np.exp(a) + math.exp(b.item()))


check.mend_the_leak(share)


# %% mend-the-leak: for math.exp(t)
def share(a, b):
    return np.exp(a) / (math.exp(a) + math.exp(b))


check.mend_the_leak(share)


# %% replay: old result
def replay(tape, source, new_value):
    for record in tape:
        result = record.op(*record.inputs, **record.attr_values)
    return result


check.replay(replay)


# %% replay: attributes
def replay(tape, source, new_value):
    values = {id(source): new_value}
    for record in tape:
        result = record.op(*[values.get(id(x), x) for x in record.inputs])
        values[id(record.output)] = result
    return result


check.replay(replay)
