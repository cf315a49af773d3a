"""Depthwise convolutions with a quick backward pass on a CPU.

oneDNN has no vectorised kernel for the weights' gradient beyond 3×3, nor for the input's in bf16
with a stride. Its fallbacks take a third of a MobileNetV4's training step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d
from torch.nn.grad import conv2d_input, conv2d_weight


class DepthwiseConv(nn.Conv2d):
    """A square depthwise convolution without a bias. Only its speed differs from `nn.Conv2d`'s."""

    def forward(self, features: Tensor) -> Tensor:
        """Filters each channel of a (B, C, H, W) map by itself."""
        if not (self.training and features.is_cpu) or torch.compiler.is_compiling():
            return super().forward(features)
        weight = self.weight.to(features.dtype)
        return _Convolution.apply(features, weight, self.stride[0], self.padding[0])


def speed_up_depthwise(network: nn.Module) -> None:
    """Makes a `DepthwiseConv` of each convolution that would be slow to train, in place."""
    for conv in network.modules():
        if type(conv) is not nn.Conv2d or conv.bias is not None or conv.dilation != (1, 1):
            continue
        kernel = conv.kernel_size[0]
        stride = conv.stride[0]
        layout = (conv.kernel_size, conv.stride, conv.padding, conv.padding_mode)
        plain = layout == ((kernel,) * 2, (stride,) * 2, (kernel // 2,) * 2, "zeros")
        depthwise = 1 < conv.groups == conv.in_channels == conv.out_channels
        if plain and depthwise and (kernel > 3 or stride > 1):
            conv.__class__ = DepthwiseConv


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int, pad: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.layout = (stride, pad, 1, len(weight))
        return conv2d(features, weight, None, *context.layout)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        features, weight = context.saved_tensors
        stride, pad, *_ = context.layout
        gradient = gradients[0].to(features.dtype).contiguous(memory_format=torch.channels_last)
        dtype = torch.float32 if stride > 1 else weight.dtype
        of_input = conv2d_input(
            features.shape, weight.to(dtype), gradient.to(dtype), *context.layout
        )
        if weight.shape[2] <= 3:
            return (
                of_input,
                conv2d_weight(features, weight.shape, gradient, *context.layout),
                None,
                None,
            )
        # A forward convolution instead: each image's channel is filtered by its own gradient.
        crops, channels, height, width = features.shape
        folded = features.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        filters = gradient.reshape(crops * channels, 1, *gradient.shape[2:])
        sums = conv2d(folded, filters, None, 1, pad, stride, crops * channels)
        side = weight.shape[2]
        return of_input, sums[0, :, None, :side, :side].unflatten(0, (crops, -1)).sum(0), None, None
