"""Solutions to lesson 2. Each section replaces the cell of one exercise."""

# ruff: noqa: F821

# %% row-means
# Axis 1 runs along a row, so averaging it away leaves one number for each row.
row_means = (
    ad.Operation("Mean").add_input(A).set_attr_int("axis", 1).set_attr_bool("keepdims", True)
)

check.row_means(row_means, A)


# %% one-op
def transposed_product(P, Q):
    product = ad.Operation("MatMul").add_input(P).add_input(Q)
    (result,) = product.set_attr_bool("transpose_a", True).execute()
    return result


check.one_op(transposed_product)

# %% max-gradient
# With axis=0 each column has one maximum: 4, 5 and 6.
gradient_of_A = [[0, 1, 0], [1, 0, 1]]

check.max_gradient(gradient_of_A, A)
