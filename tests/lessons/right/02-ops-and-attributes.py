"""Other right answers to lesson 2."""

# ruff: noqa: C408, E402, F811, F821, RUF100

# %% row-means: a negative axis, set line by line
row_means = ad.Operation("Mean")
row_means.set_attr_bool("keepdims", True)
row_means.set_attr_int("axis", -1)
row_means.add_input(A)

# %% row-means: a list of axes
row_means = ad.Operation("Mean").add_input(A).set_attr_int_list("axis", [1])
row_means.set_attr_bool("keepdims", True)


# %% one-op: both attributes
def transposed_product(P, Q):
    op = ad.Operation("MatMul").set_attr_bool("transpose_a", True)
    return op.set_attr_bool("transpose_b", False).add_input(P).add_input(Q).execute()[0]


# %% one-op: the op called directly
def transposed_product(P, Q):
    return ad.op_def("MatMul")(P, Q, transpose_a=True)


# %% max-gradient: an array
gradient_of_A = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 1.0]])

# %% max-gradient: tuples
gradient_of_A = (0, 1, 0), (1, 0, 1)
