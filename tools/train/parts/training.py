"""Trains the U-Net behind the segmentation. Needs PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from blender_facefit.core.nets import parts
from blender_facefit.core.values.observation import Label

BATCH, CROP_CELLS = 12, 12
RATE, DECAY, FEATURE_DROPOUT = 6e-3, 0.05, 0.15
RARE = {Label.GLASSES: 3, Label.EYES: 2, Label.TEETH: 2, Label.BROWS: 1.5, Label.LIPS: 1.5, Label.BEARD: 1.5}


@dataclass(frozen=True)
class Example:
    pixels: np.ndarray
    features: np.ndarray
    labels: np.ndarray


class _TorchLayers(nn.Module):
    """The first pass makes the convolutions, and later ones use them in the same order."""

    def __init__(self) -> None:
        super().__init__()
        self.made, self._next = nn.ModuleList(), 0

    def forward(self, image: Tensor, features: Tensor) -> Tensor:
        self._next = 0
        return parts.u_net(self, image, functional.dropout2d(features, FEATURE_DROPOUT, self.training))

    def convolve(self, maps: Tensor, channels: int, size: int = 3, stride: int = 1, last: bool = False) -> Tensor:
        if self._next == len(self.made):
            convolution = nn.Conv2d(maps.shape[1], channels, size, stride, size // 2, bias=last)
            self.made.append(nn.Sequential(convolution, *(() if last else (nn.BatchNorm2d(channels), nn.ReLU(True)))))
        self._next += 1
        return self.made[self._next - 1](maps)

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], 1)

    def enlarge(self, maps: Tensor) -> Tensor:
        return functional.interpolate(maps, scale_factor=2, mode="bilinear")

    def arrays(self) -> list[np.ndarray]:
        """With each normalisation folded into its convolution."""
        self.eval()
        fused = [nn.utils.fuse_conv_bn_eval(*layer[:2]) if len(layer) > 1 else layer[0] for layer in self.made]
        return [values.detach().numpy().astype(np.float16) for layer in fused for values in (layer.weight, layer.bias)]


def _crop(example: Example, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mostly on the face. The features are dear and stay as they are, but the pixels get yet another colour."""
    spare = parts.CELLS - CROP_CELLS
    top, left = random.normal(spare / 2, spare / 3.5, 2).round().clip(0, spare).astype(int)
    whole, flip = parts.inputs(example.pixels[:1], example.features), random.choice([-1, 1])

    def cut(image: np.ndarray, step: int) -> np.ndarray:
        return image[top * step :, left * step :][: CROP_CELLS * step, : CROP_CELLS * step][:, ::flip]

    pixels = (cut(example.pixels, 16) * np.exp(random.normal(0, 0.12) + random.normal(0, 0.04, 3)).astype("f4")).clip(
        0, 255
    )
    image = ((pixels / 255 - parts.IMAGENET_MEAN) / parts.IMAGENET_DEVIATION).astype(np.float32)
    return image, cut(whole["features"][0].transpose(1, 2, 0), 1), cut(example.labels, 16)


def train(examples: Sequence[Example], steps: int) -> list[np.ndarray]:
    torch.manual_seed(0)
    random, net = np.random.default_rng(0), _TorchLayers()
    net(torch.zeros(2, 3, 32, 32), torch.zeros(2, examples[0].features.shape[-1], 2, 2))
    net.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(net.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.08)
    weights, losses = torch.tensor([*(RARE.get(label, 1.0) for label in Label), 0.0]), []
    for step in range(steps):
        crops = (_crop(examples[index], random) for index in random.integers(len(examples), size=BATCH))
        images, features, labels = (torch.from_numpy(np.array(values)) for values in zip(*crops))
        with torch.autocast("cpu", torch.bfloat16):
            logits = net(images.permute(0, 3, 1, 2), features.permute(0, 3, 1, 2))
        # Each output stands for four pixels, and answers to all of their labels. Unknown ones have no weight.
        labels = (
            labels.clamp(max=len(Label)).long().unflatten(1, (-1, 2)).unflatten(3, (-1, 2)).transpose(2, 3).flatten(3)
        )
        logs = logits.permute(0, 2, 3, 1).float().log_softmax(-1).gather(-1, labels.clamp(max=len(Label) - 1))
        loss = -(weights[labels] * logs).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 200 == 0:
            print(f"step {step}: loss {np.mean(losses[-200:]):.3f}", flush=True)
    return net.arrays()
