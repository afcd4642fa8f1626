"""`ad.nn` at its extremes, on plain arrays and on bad input. The op table checks its gradients."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff import nn
from tests.ops.cases import convolution, network

pytestmark = pytest.mark.filterwarnings("error")

IMAGES = np.ones((2, 3, 4, 4))
FILTERS = np.ones((5, 3, 2, 2))
LOGITS = np.zeros((2, 3))


@pytest.mark.parametrize("case", network.CASES + convolution.CASES, ids=repr)
def test_plain_arrays_give_plain_arrays_and_are_left_alone(case):
    arrays = [x.copy() for x in case.arrays]
    result = case(*arrays)
    assert isinstance(result[0] if isinstance(result, tuple) else result, (np.ndarray, np.generic))
    assert_allclose(result, case.expected(*case.arrays), atol=1e-12)
    assert all(map(np.array_equal, arrays, case.arrays))


def test_numbers_and_lists_are_taken():
    assert nn.sigmoid(0) == 0.5
    assert_array_equal(nn.relu([-1, 2]), [0, 2])
    assert_allclose(nn.softmax([1, 1]), [0.5, 0.5])
    assert_allclose(ad.grad(lambda a: nn.logsumexp([a, 0.0]))(0.0), 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (nn.relu, [0, 0, 1000], [0, 0, 1]),
        (nn.leaky_relu, [-10, 0, 1000], [0.01, 0.01, 1]),
        (nn.sigmoid, [0, 0.5, 1], [0, 0.25, 0]),
        (nn.softplus, [0, np.log(2), 1000], [0, 0.5, 1]),
        (nn.gelu, [0, 0, 1000], [0, 0.5, 1]),
        (lambda x: nn.gelu(x, "tanh"), [0, 0, 1000], [0, 0.5, 1]),
    ],
)
def test_activations_at_zero_and_far_out(function, values, slopes, dtype):
    x = np.array([-1000, 0, 1000], dtype)
    assert function(x).dtype == dtype
    assert_allclose(function(x), values, rtol=1e-6)
    assert_allclose(ad.grad(lambda x: function(x).sum())(x), slopes, rtol=1e-6)


def test_the_left_tails_keep_their_digits():
    assert_allclose([nn.sigmoid(-50.0), nn.softplus(-50.0)], np.exp(-50), rtol=1e-14)
    assert_allclose(nn.gelu(-10.0), -7.619853024160526e-23, rtol=1e-12)


def test_gelu_reads_none_as_exact():
    assert nn.gelu(1.0, "none") == nn.gelu(1.0) != nn.gelu(1.0, True)


def test_logsumexp_with_infinities():
    value, gradient = ad.value_and_grad(nn.logsumexp)(np.array([-np.inf, 1]))
    assert value == 1
    assert_array_equal(gradient, [0, 1])
    assert nn.logsumexp([-np.inf, -np.inf]) == nn.logsumexp([]) == -np.inf
    assert nn.logsumexp([np.inf, 1000]) == np.inf


def test_logsumexp_of_huge_numbers_has_an_exact_gradient():
    assert_array_equal(ad.grad(nn.logsumexp)(np.float32([1e10, 1e10])), [0.5, 0.5])


def test_masked_attention_scores_get_no_weight_and_no_gradient():
    scores = np.array([0.0, -np.inf, 0.0])
    assert_array_equal(nn.softmax(scores), [0.5, 0, 0.5])
    assert_array_equal(ad.grad(lambda x: nn.softmax(x)[0])(scores), [0.25, 0, -0.25])


@pytest.mark.parametrize("labels", [[1], [[0.0, 1.0, 0.0]], [[0, 1, 0]]])
def test_cross_entropy_of_huge_and_ruled_out_logits(labels):
    logits = np.float32([[1e4, -1e4, -np.inf]])
    value, gradient = ad.value_and_grad(nn.cross_entropy)(logits, labels)
    assert (value, value.dtype) == (2e4, np.float32)
    assert_array_equal(gradient, [[1, -1, 0]])


def test_cross_entropy_reference_values():
    value, gradient = ad.value_and_grad(nn.cross_entropy)(np.array([0.0, 3, -2, 1]), 3)
    assert_allclose(value, 2.17552, atol=1e-5)
    assert_allclose(gradient, [0.04177, 0.83902, 0.00565, -0.88645], atol=1e-5)


def test_bias_add_reference_values():
    x, bias = ad.tensor([[1.0, 2.0], [3.0, 4.0]]), ad.tensor([2.0, 3.0])
    with ad.Tape() as tape:
        (y,) = ad.Operation("BiasAdd").add_input(x).add_input(bias).execute()
    assert_array_equal(y, [[3, 5], [5, 7]])
    by_x, by_bias = tape.gradient(y, [x, bias])
    assert_array_equal(by_x, np.ones((2, 2)))
    assert_array_equal(by_bias, [2, 2])


@pytest.mark.parametrize("wrap", [lambda f: f, ad.vmap], ids=["plain", "vmap"])
@pytest.mark.parametrize("use", [nn.cross_entropy, lambda logits, labels: nn.one_hot(labels, 3)])
@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        ([0, 3], IndexError, "from 0 to 2, but one is 3"),
        ([-1, 0], IndexError, "but one is -1"),
        ([0.0, 1.0], TypeError, r"astype\(int\)"),
        ([True, False], TypeError, r"astype\(int\)"),
    ],
)
def test_bad_labels(wrap, use, labels, error, message):
    with pytest.raises(error, match=message):
        wrap(use)(LOGITS, np.array(labels))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.cross_entropy(LOGITS, [[0], [1]]), r"labels of shape \(2,\)"),
        (lambda: nn.cross_entropy(LOGITS[:, :1], [[0], [1]]), "one per example"),
        (lambda: nn.cross_entropy([0.3, -1.0, 2.0], [1, 0, 1]), "binary labels"),
        (lambda: nn.cross_entropy(LOGITS, [0, 1], "average"), "'mean', 'sum', 'none'"),
        (lambda: nn.gelu(1.0, "fast"), "'tanh'"),
        (lambda: nn.softmax(LOGITS, 2), "axis 2"),
        (lambda: nn.bias_add(IMAGES, np.ones(3)), "does not match axis 3"),
        (lambda: nn.bias_add(IMAGES, np.ones(4), "nchw"), "'NCHW'"),
        (lambda: nn.layer_norm(LOGITS, np.ones(2)), r"scale .* shape \(3,\), not \(2,\)"),
        (lambda: nn.layer_norm(LOGITS, eps=-1), "eps"),
        (lambda: nn.batch_norm(IMAGES, shift=np.ones(4)), r"shift .* shape \(3,\)"),
        (lambda: nn.batch_norm(LOGITS[:1]), "statistics="),
        (lambda: nn.conv2d(IMAGES[0, 0], FILTERS), r"x\[None\]"),
        (lambda: nn.conv2d(IMAGES.transpose(0, 2, 3, 1), FILTERS), "have 4 channels"),
        (lambda: nn.conv2d(IMAGES, FILTERS, np.ones(3)), r"bias .* shape \(5,\)"),
        (lambda: nn.conv2d(IMAGES, FILTERS, dilation=4), "5 x 5 does not fit in an image of 4 x 4"),
        (lambda: nn.conv2d(IMAGES, FILTERS, stride=0), "stride must be"),
        (lambda: nn.conv2d(IMAGES, FILTERS, stride=1.5), "stride must be"),
        (lambda: nn.conv2d(IMAGES, FILTERS, padding=-1), "padding must be"),
        (lambda: nn.conv2d(IMAGES, FILTERS, padding="full"), "'valid', 'same'"),
        (lambda: nn.max_pool2d(IMAGES, 5), "does not fit"),
        (lambda: nn.max_pool2d(IMAGES, 2, padding=2), "nothing but padding"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_layer_norm_of_a_constant_row_is_finite():
    value, gradient = ad.value_and_grad(lambda x: nn.layer_norm(x, eps=0.25)[0])(np.ones(2))
    assert value == 0
    assert_allclose(gradient, [1, -1])


def test_running_statistics_move_towards_the_batch_and_pass_no_gradient():
    x = np.array([[1.0], [3.0]])
    assert_allclose(nn.batch_statistics(x, (np.zeros(1), np.ones(1))), [[0.2], [1.1]])
    assert not ad.grad(lambda x: sum(nn.batch_statistics(x))[0])(x).any()


def test_pixels_that_tie_share_the_gradient():
    x = np.array([[[3.0, 3.0, 0.0, 1.0], [1.0, 2.0, 0.0, 0.0]]])
    gradient = ad.grad(lambda x: nn.max_pool2d(x).sum())(x)
    assert_array_equal(gradient, [[[0.5, 0.5, 0, 1], [0, 0, 0, 0]]])
    assert_array_equal(ad.jacobian(lambda x: nn.max_pool2d(x).sum(), mode="forward")(x), gradient)
    op = ad.op_def("MaxPool")
    attrs = op.complete({"window": (2, 2), "stride": (2, 2)})
    assert op.kink.where(op(x[None], **attrs), x[None], **attrs).ravel().tolist() == [True, False]


@pytest.mark.parametrize("dtype", [float, np.int8])
def test_padding_never_wins_a_max_pool(dtype):
    assert_array_equal(nn.max_pool2d(np.full((1, 2, 2), -5, dtype), 2, padding=1), [[[-5] * 2] * 2])


def test_a_convolution_holds_its_columns_once():
    images, filters = np.ones((16, 8, 32, 32)), np.ones((1, 8, 3, 3))
    tracemalloc.start()
    ad.grad(lambda filters: nn.conv2d(images, filters, padding=1).sum())(filters)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * images.nbytes  # The columns are 9 times the images.


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_logsumexp_passes_over_states_that_cannot_be_reached(mode):
    def last_state(scores, add):
        log_p = np.array([0, -np.inf, -np.inf, -np.inf])
        for row in scores:
            log_p = add(np.stack([log_p, np.concatenate([[-np.inf], log_p[:-1]])]), axis=0) + row
        return log_p[2]

    slopes = ad.jacobian(last_state, mode=mode)
    scores = np.sin(np.arange(12.0)).reshape(3, 4)
    found = slopes(scores, nn.logsumexp)
    assert_allclose(found.sum(axis=1), 1)  # At each step, the path is in some state.
    assert_allclose(found, slopes(scores, np.logaddexp.reduce))


def test_ignored_examples_have_no_loss_or_gradient_whatever_their_logits():
    logits, labels = np.array([[0.0, 0.0], [np.nan, -np.inf]]), np.array([1, -100])
    assert nn.cross_entropy(logits, labels, "none", ignore_index=-100).tolist() == [np.log(2), 0]
    gradient = ad.grad(nn.cross_entropy)(logits, labels, ignore_index=-100)
    assert gradient.tolist() == [[0.5, -0.5], [0, 0]]
    with pytest.raises(IndexError, match="ignore_index"):
        nn.cross_entropy(logits, labels)


def test_rms_norm_squares_float16_without_overflow():
    y = nn.rms_norm(np.full(2, 300, np.float16))
    assert (y.dtype, y.tolist()) == (np.float16, [1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.conv2d(x, np.ones((3, 1, 2, 2)), groups=3), "divide the 4 channels"),
        (lambda x: nn.conv2d(x, np.ones((2, 4, 2, 2)), groups=2), r"\(out channels, 2,"),
        (lambda x: nn.conv2d(x, np.ones((3, 2, 2, 2)), groups=2), "3 filters"),
        (lambda x: nn.conv_transpose2d(x, np.ones((2, 4, 2, 2))), r"\(4, out channels"),
        (lambda x: nn.conv_transpose2d(x, np.ones((4, 1, 2, 2)), output_padding=1), "below stride"),
        (lambda x: nn.conv1d(x, np.ones((1, 4, 2))), "batch, channels, length"),
    ],
)
def test_a_convolution_that_does_not_fit_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((1, 4, 3, 3)))
