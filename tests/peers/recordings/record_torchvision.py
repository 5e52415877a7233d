"""Record what torchvision answers, in `torchvision.json`.

Run it in an environment of its own:

    micromamba create -n vision -c conda-forge 'pytorch=*=cpu*' 'torchvision=*=cpu*'
    micromamba run -n vision python tests/peers/recordings/record_torchvision.py
"""

import numpy as np
import torch
import torchvision
from recording import distinct, save, tied
from torchvision import ops


def with_gradients(function, *maps):
    """Returns the results with the gradients of half their sum of squares."""
    maps = [each.clone().requires_grad_() for each in maps]
    values = function(*maps)
    return [values.detach(), *torch.autograd.grad(values, maps, values)]


def main():
    corners = np.random.default_rng(0).uniform(-8, 36, (6, 2, 2)).round(2)
    odd = [[-30, -20, 70, 50], [9, 9, 9, 9], [20, 15, 6, 3], [50, 50, 60, 60], [4, 6, 5, 8]]
    corners = np.concatenate([np.sort(corners, 1).reshape(-1, 4), odd])
    inputs = {
        "fine": distinct(2, 1, 6, 8),
        "coarse": distinct(2, 1, 3, 4),
        "ties": tied(2, 1, 6, 8),
        "boxes": np.float32(np.column_stack([np.arange(len(corners)) % 2, corners])),
    }
    fine, coarse, ties, boxes = map(torch.tensor, inputs.values())
    lists = [boxes[:8:2, 1:], boxes[1:8:2, 1:]]
    pyramid = ops.MultiScaleRoIAlign(["0", "1"], 2, 2, canonical_scale=16, canonical_level=3)
    answers = {
        f"align {ratio} {aligned}": with_gradients(
            lambda x, rest=(ratio, aligned): ops.roi_align(x, boxes, (2, 3), 0.3, *rest), fine
        )
        for ratio in (-1, 2)
        for aligned in (False, True)
    }
    answers |= {
        "pool": with_gradients(lambda x: ops.roi_pool(x, boxes, (2, 3), 0.3), ties),
        "multiscale": with_gradients(
            lambda a, b: pyramid({"0": a, "1": b}, lists, [(24, 32)] * 2), fine, coarse
        ),
        "pool of nan": ops.roi_pool(
            torch.tensor([[[[5, np.nan, 2]]]]), torch.tensor([[0.0, 0, 0, 2, 0]]), 1
        ),
        "pool of 57": ops.roi_pool(
            torch.arange(60.0).reshape(1, 1, 1, -1), torch.tensor([[0.0, 0, 0, 56, 0]]), (1, 7)
        ),
        "align beside nan": ops.roi_align(
            torch.tensor([[[[5, np.nan]]]]), torch.tensor([[0.0, 0, 0, 1, 1]]), 1, aligned=True
        ),
    }
    save("torchvision", {"torchvision": torchvision.__version__}, inputs, answers)


if __name__ == "__main__":
    main()
