"""Solutions to lesson 3. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% be-the-tape
# First iteration: 3 > 2, so x = 3 - 2 = 1. The sum k + 2 has no tensor in it.
# Second iteration: 1 is not > 2. The sine is needed before the sum can be taken.
ops = ["Sub", "Mul", "Sin", "Add"]

check.be_the_tape(ops)


# %% mend-the-leak
def share(a, b):
    # np.exp takes a tensor, so the total stays on the tape.
    total = np.exp(a) + np.exp(b)
    return np.exp(a) / total


check.mend_the_leak(share)


# %% replay
def replay(tape, source, new_value):
    values = {id(source): new_value}
    for record in tape:
        inputs = [values.get(id(x), x) for x in record.inputs]
        result = record.op(*inputs, **record.attr_values)
        values[id(record.output)] = result
    return result


check.replay(replay)
