"""Typical wrong answers to lesson 2, each with words of its diagnosis."""

# ruff: noqa: F821

# %% row-means: each column
row_means = ad.Operation("Mean").add_input(A).set_attr_int("axis", 0)

check.row_means(row_means, A)

# %% row-means: `keepdims`
row_means = ad.Operation("Mean").add_input(A).set_attr_int("axis", 1)

check.row_means(row_means, A)

# %% row-means: not its result
row_means = np.mean(A, axis=1, keepdims=True)

check.row_means(row_means, A)


# %% one-op: ran 2 ops
def transposed_product(P, Q):
    return P.T @ Q


check.one_op(transposed_product)


# %% one-op: `P @ Q.T`
def transposed_product(P, Q):
    product = ad.Operation("MatMul").add_input(P).add_input(Q)
    return product.set_attr_bool("transpose_b", True).execute()[0]


check.one_op(transposed_product)


# %% one-op: tuple
def transposed_product(P, Q):
    product = ad.Operation("MatMul").add_input(P).add_input(Q)
    return product.set_attr_bool("transpose_a", True).execute()


check.one_op(transposed_product)

# %% max-gradient: `axis=1`
gradient_of_A = [[0, 1, 0], [0, 0, 1]]

check.max_gradient(gradient_of_A, A)

# %% max-gradient: winners' values
gradient_of_A = [[0, 5, 0], [4, 0, 6]]

check.max_gradient(gradient_of_A, A)

# %% max-gradient: shape of its tensor
gradient_of_A = [1, 1, 1]

check.max_gradient(gradient_of_A, A)
