"""The building blocks of the two networks."""

import torch
from torch import Tensor, nn

Size = int | tuple[int, int]


def use_half_precision(inputs: Tensor, enabled: bool = True) -> torch.autocast:
    """Return a context that computes in bfloat16 if the hardware supports it; emulation is slower than float32."""
    is_native = (
        torch.cuda.is_bf16_supported(False) if inputs.is_cuda else torch.cpu.get_capabilities().get("avx512_bf16")
    )
    return torch.autocast(inputs.device.type, torch.bfloat16, enabled=enabled and bool(is_native))


def create_conv_block(inputs: int, outputs: int, size: Size = 3, stride: Size = 1, padding: Size = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    """One convolution added to its input, in the order that onnxruntime fuses into one call."""

    def __init__(self, channels: int, size: tuple[int, int] = (3, 3), dilation: int = 1) -> None:
        super().__init__()
        padding = (size[0] // 2 * dilation, size[1] // 2 * dilation)
        self.layer = nn.Conv2d(channels, channels, size, padding=padding, dilation=dilation, bias=False)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.constant_(self.norm.weight, 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.layer(features)).add_(features).relu_()
