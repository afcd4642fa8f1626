"""Sliding windows over images, which turn convolution into one matrix product.

Images are (batch, channels, height, width). In memory we keep the batch last, so that NumPy's
inner loops run along whole rows of all images at once and not along a window's few pixels.
"""

from collections.abc import Sequence

from autodiff import kernels
from autodiff.builder.attributes import Attr
from autodiff.core.op import OpDef
from autodiff.core.tensor import Array
from autodiff.ops.define import linear
from autodiff.ops.families import map_all

Sizes = tuple[int, ...]


def stacked_batch(op: OpDef, mapped: Sequence[bool], *inputs: Array, **attrs: Sizes) -> Array:
    """These ops take any leading axes, which is all that vmap needs."""
    return op(*map_all(inputs, mapped), **attrs)


WINDOWS = {
    "window": Attr("int_list"),
    "stride": Attr("int_list", (1, 1)),
    "padding": Attr("int_list", (0, 0, 0, 0)),
    "dilation": Attr("int_list", (1, 1)),
}

# Each is the transpose of the other.
im2col: OpDef = linear(
    "Im2Col",
    kernels.im2col,
    lambda g, y, x, **windows: col2im(g, image=x.shape[-2:], **windows),
    reads="",
    attrs=WINDOWS,
    batch=stacked_batch,
)
col2im: OpDef = linear(
    "Col2Im",
    kernels.col2im,
    lambda g, y, columns, image, **windows: im2col(g, **windows),
    reads="",
    attrs={"image": Attr("int_list"), **WINDOWS},
    batch=stacked_batch,
)
