"""The graders of lesson 15."""

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned

_rng = np.random.default_rng(15)
_X, _Y, _W = _rng.normal(size=(12, 2)), _rng.normal(size=12), _rng.normal(size=2)


def _loss(w, x, y):
    return np.mean((x @ w - y) ** 2)


@exercise
def combine(answer):
    shards = [slice(0, 7), slice(7, 11), slice(11, 12)]
    gradients = [ad.grad(_loss)(_W, _X[rows], _Y[rows]) for rows in shards]
    given = returned(answer([each.copy() for each in gradients], [7, 4, 1]))
    expected = ad.grad(_loss)(_W, _X, _Y)
    if close(given, expected):
        return (
            "Take the shards one after another on one machine, and this is gradient accumulation."
        )
    if close(given, np.mean(gradients, axis=0)):
        raise Wrong("That is the mean of the means: a shard of 1 row counts as much as one of 7.")
    if close(given, 12 * expected):
        raise Wrong("That is the gradient of the summed loss. Divide by the total number of rows.")
    raise Wrong(
        f"Expected `{expected}`, not `{given}`. Weight each shard by its share of the rows."
    )


@exercise
def replica_step(answer):
    device = ad.ParallelDevice(3)
    w, x, y = device.pack([_W] * 3), device.pack(np.split(_X, 3)), device.pack(np.split(_Y, 3))
    first, *others = device.unpack(device.place(returned(answer(_loss, w, x, y, 0.1))))
    step = 0.1 * ad.grad(_loss)(_W, _X, _Y)
    if not all(close(other, first) for other in others):
        raise Wrong("The copies have drifted apart: each followed its own gradient. All-reduce it.")
    if close(first, _W - 3 * step):
        raise Wrong('With 3 replicas, your step is 3 times too long. All-reduce with `"mean"`.')
    if close(first, _W + step):
        raise Wrong("That step goes uphill. Subtract the gradient.")
    if not close(first, _W - step):
        raise Wrong(
            f"The new weights should be `{_W - step}`, and yours are `{np.asarray(first)}`."
        )
    return "All three replicas took the step that one machine would take on the whole batch."


@exercise
def synced_norm(answer):
    device = ad.ParallelDevice(3)

    def whole(x):
        normed = returned(answer(device.pack(np.split(x, 3))))
        return np.concatenate(device.unpack(normed))

    given, shards = whole(_X), np.split(_X, 3)
    if close(given, np.concatenate([ad.nn.batch_norm(shard) for shard in shards])):
        raise Wrong(
            "Each replica still uses only its own rows. All-reduce the mean and the variance."
        )
    within = np.mean([shard.var(axis=0) for shard in shards], axis=0)
    if close(given, (_X - _X.mean(axis=0)) / np.sqrt(within + 1e-5)):
        raise Wrong(
            "Each shard's variance is measured from its own mean, so their mean is too small. "
            "Measure from the shared mean."
        )
    if not close(given, ad.nn.batch_norm(_X)):
        given = np.asarray(given)
        raise Wrong(
            f"Over all the rows, your columns have mean `{given.mean(axis=0).round(3)}` "
            f"and variance `{given.var(axis=0).round(3)}`. "
            'Reduce over `axis=0`, then all-reduce with `"mean"`.'
        )
    require(ad.check_grad(whole, _X))
    return "The gradient is right too: each all-reduce has another one as its backward pass."
