"""Typical wrong answers to lesson 2, each with words of its diagnosis."""

# ruff: noqa: F811, F821

# %% row-means: each column
row_means = ad.Operation("Mean").add_input(A).set_attr_int("axis", 0)

# %% row-means: `keepdims`
row_means = ad.Operation("Mean").add_input(A).set_attr_int("axis", 1)

# %% row-means: not its result
row_means = np.mean(A, axis=1, keepdims=True)


# %% one-op: ran 2 ops
def transposed_product(P, Q):
    return P.T @ Q


# %% one-op: `P @ Q.T`
def transposed_product(P, Q):
    product = ad.Operation("MatMul").add_input(P).add_input(Q)
    return product.set_attr_bool("transpose_b", True).execute()[0]


# %% one-op: tuple
def transposed_product(P, Q):
    product = ad.Operation("MatMul").add_input(P).add_input(Q)
    return product.set_attr_bool("transpose_a", True).execute()


# %% max-gradient: `axis=1`
gradient_of_A = [[0, 1, 0], [0, 0, 1]]

# %% max-gradient: the maxima themselves
gradient_of_A = [[0, 5, 0], [4, 0, 6]]

# %% max-gradient: shape of its tensor
gradient_of_A = [1, 1, 1]


# %% one-op: off the tape
def transposed_product(P, Q):
    return P.numpy().T @ Q
