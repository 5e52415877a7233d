"""ResNet-18 in torch's own operators, to check `resnet18.py` against."""

import numpy as np
import torch
from torch.nn import functional


def torch_logits(weights: dict[str, np.ndarray], images: np.ndarray) -> np.ndarray:
    tensors = {name: torch.tensor(array) for name, array in weights.items()}

    def normed_conv(x: torch.Tensor, conv: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = tensors[f"{conv}.weight"]
        y = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(y, *(tensors[f"{norm}.{part}"] for part in parts))

    x = normed_conv(torch.tensor(images).permute(0, 3, 1, 2), "conv1", "bn1", 2)
    x = functional.max_pool2d(x.relu(), 3, 2, 1)
    for block in (f"layer{stage}.{i}" for stage in (1, 2, 3, 4) for i in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in tensors
        y = normed_conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1).relu()
        if shrinks:
            x = normed_conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (normed_conv(y, f"{block}.conv2", f"{block}.bn2") + x).relu()
    features = functional.adaptive_avg_pool2d(x, 1).flatten(1)
    return functional.linear(features, tensors["fc.weight"], tensors["fc.bias"]).numpy()
