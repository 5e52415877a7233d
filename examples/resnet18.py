"""ResNet-18 in Flax NNX, pooled by jaxpool, with timm's pretrained weights.

    python examples/resnet18.py [--weights NAME_OR_FOLDER] [--onnx FILE]

It classifies two photographs, checks its logits against torch's, takes a training step, and exports
the trained model to ONNX. It ends with an error if any check fails.
"""

import argparse
from pathlib import Path

import huggingface_hub
import jax
import jax2onnx
import numpy as np
import onnxruntime
import optax
import safetensors.numpy
from flax import nnx
from resnet18_in_torch import torch_logits
from sklearn.datasets import load_sample_images

import jaxpool
import jaxpool.onnx

Weights = dict[str, np.ndarray]
TOLERANCE = 1e-4


class NormedConv(nnx.Module):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs):
        self.conv = nnx.Conv(
            inputs, outputs, (size, size), stride, padding=size // 2, use_bias=False, rngs=rngs
        )
        self.norm = nnx.BatchNorm(outputs, momentum=0.9, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.norm(self.conv(x))

    def load(self, weights: Weights, conv: str, norm: str) -> None:
        self.conv.kernel[...] = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)
        self.norm.scale[...] = weights[f"{norm}.weight"]
        self.norm.bias[...] = weights[f"{norm}.bias"]
        self.norm.mean[...] = weights[f"{norm}.running_mean"]
        self.norm.var[...] = weights[f"{norm}.running_var"]


class Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs):
        stride = outputs // inputs
        self.first = NormedConv(inputs, outputs, 3, stride, rngs)
        self.second = NormedConv(outputs, outputs, 3, 1, rngs)
        self.shortcut = NormedConv(inputs, outputs, 1, stride, rngs) if stride > 1 else None

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.second(nnx.relu(self.first(x)))
        return nnx.relu(y + (self.shortcut(x) if self.shortcut else x))

    def load(self, weights: Weights, name: str) -> None:
        self.first.load(weights, f"{name}.conv1", f"{name}.bn1")
        self.second.load(weights, f"{name}.conv2", f"{name}.bn2")
        if self.shortcut:
            self.shortcut.load(weights, f"{name}.downsample.0", f"{name}.downsample.1")


class ResNet18(nnx.Module):
    """Maps images of shape `(N, H, W, 3)` to the logits of ImageNet's 1,000 classes."""

    def __init__(self, rngs: nnx.Rngs):
        widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
        self.stem = NormedConv(3, 64, 7, 2, rngs)
        self.pool = jaxpool.Layer(jaxpool.max_pool2d, 3, 2, 1, channels_last=True)
        self.blocks = nnx.Sequential(*(Block(*widths[i : i + 2], rngs) for i in range(8)))
        self.head = nnx.Linear(512, 1000, rngs=rngs)

    def __call__(self, images: jax.Array) -> jax.Array:
        features = self.blocks(self.pool(nnx.relu(self.stem(images))))
        return self.head(jaxpool.global_avg_pool(features, axes=(1, 2)))

    def load(self, weights: Weights) -> None:
        self.stem.load(weights, "conv1", "bn1")
        for i, block in enumerate(self.blocks.layers):
            block.load(weights, f"layer{i // 2 + 1}.{i % 2}")
        self.head.kernel[...] = weights["fc.weight"].T
        self.head.bias[...] = weights["fc.bias"]


def read_weights(source: str) -> Weights:
    """Reads the weights from `source`, which is a folder or a repository on Hugging Face."""
    name = "model.safetensors"
    is_local = Path(source).is_dir()
    path = Path(source, name) if is_local else huggingface_hub.hf_hub_download(source, name)
    return safetensors.numpy.load_file(path)


def pretrained(weights: Weights) -> ResNet18:
    # The model starts from zeros, since drawing random weights only to overwrite them is slow.
    structure, shapes = nnx.split(nnx.eval_shape(lambda: ResNet18(nnx.Rngs(0))))
    zeros = jax.tree.map(lambda like: jax.device_put(np.zeros(like.shape, like.dtype)), shapes)
    model = nnx.merge(structure, zeros)
    model.load(weights)
    model.eval()
    return model


def photographs() -> np.ndarray:
    """Returns scikit-learn's two sample photographs, cropped square, at 224x224 and normalised."""
    squares = np.stack(load_sample_images().images)[:, :, 106:533]
    images = jaxpool.adaptive_avg_pool(squares, 224, axes=(1, 2)) / 255
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return (np.asarray(images) - mean) / deviation


@nnx.jit
def predict(model: ResNet18, images: np.ndarray) -> jax.Array:
    return model(images)


def loss(logits: jax.Array, labels: np.ndarray) -> jax.Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@nnx.jit
def train(
    model: ResNet18, optimizer: nnx.Optimizer, images: np.ndarray, labels: np.ndarray
) -> None:
    optimizer.update(model, nnx.grad(lambda model: loss(model(images), labels))(model))


def compare(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    print(f"{name} differs by at most {np.abs(actual - expected).max():.1e}")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--weights",
        default="timm/resnet18.a1_in1k",
        help="a repository on Hugging Face, or a folder that holds its model.safetensors",
    )
    parser.add_argument("--onnx", default="resnet18.onnx", help="the file to write")
    options = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")  # to match torch on a CPU

    weights, images = read_weights(options.weights), photographs()
    model = pretrained(weights)
    logits = predict(model, images)
    print("ImageNet classes:", logits.argmax(1))
    compare("torch", logits, torch_logits(weights, images))

    # Batch statistics stay frozen, as is usual in fine-tuning on a small batch.
    labels = np.int32([0, 1])
    train(model, nnx.Optimizer(model, optax.sgd(1e-3), wrt=nnx.Param), images, labels)
    trained = predict(model, images)
    before, after = loss(logits, labels), loss(trained, labels)
    print(f"A step toward two new labels takes the loss from {before:.2f} to {after:.2f}")
    assert after < before

    proto = jax2onnx.to_onnx(model, [("N", 224, 224, 3)])
    # jax2onnx records wrong shapes inside residual blocks. Without them, a runtime infers its own.
    proto.graph.ClearField("value_info")
    Path(options.onnx).write_bytes(proto.SerializeToString())
    session = onnxruntime.InferenceSession(options.onnx)
    (exported,) = session.run(None, {session.get_inputs()[0].name: images})
    compare(f"ONNX Runtime, with {options.onnx},", exported, trained)


if __name__ == "__main__":
    main()
