"""Other right answers to lesson 3."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% be-the-tape: a tuple
ops = "Sub", "Mul", "Sin", "Add"

# %% be-the-tape: by iteration
first, second = ["Sub"], ["Mul", "Sin", "Add"]
ops = first + second


# %% mend-the-leak: as a sigmoid
def share(a, b):
    return 1 / (1 + np.exp(b - a))


# %% mend-the-leak: as powers
def share(a, b):
    return math.e**a / (math.e**a + math.e**b)


# %% replay: with a loop
def replay(tape, source, new_value):
    values = {id(source): ad.tensor(new_value)}
    for record in tape:
        inputs = []
        for x in record.inputs:
            inputs.append(values[id(x)] if id(x) in values else x)  # noqa: SIM401
        values[id(record.output)] = record.op(*inputs, **record.attr_values)
    return values[id(record.output)]


# %% replay: by recursion
def replay(tape, source, new_value):
    made_by = {id(record.output): record for record in tape}

    def value(x):
        if id(x) not in made_by:
            return new_value if x is source else x
        record = made_by[id(x)]
        return record.op(*map(value, record.inputs), **record.attr_values)

    return value(tape.records[-1].output)
