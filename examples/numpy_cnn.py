"""A convolutional network in NumPy alone, trained on FER2013's seven labels.

    python examples/numpy_cnn.py fer2013.csv

Images are (batch, height, width, channels). Each layer's `forward` caches what its `backward`
needs. `backward` takes the loss's gradient for the layer's output, stores the gradients for the
layer's parameters, and returns the gradient for its input.
"""

import argparse
import bz2
import csv
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy import ndarray as Array
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

IMAGE_SIZE, CLASS_COUNT = 48, 7
BATCH_SIZE, LEARNING_RATE, MOMENTUM = 32, 0.01, 0.9


class Layer:
    parameters: Sequence[Array] = ()
    gradients: Sequence[Array] = ()

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def backward(self, grad: Array) -> Array:
        raise NotImplementedError


class Dense(Layer):
    """Flattens each sample, then y = x W + b."""

    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        self.weight = rng.normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)
        self.parameters = self.weight, self.bias

    def forward(self, x: Array) -> Array:
        self.shape, self.x = x.shape, x.reshape(len(x), -1)
        return self.x @ self.weight + self.bias

    def backward(self, grad: Array) -> Array:
        self.gradients = self.x.T @ grad, grad.sum(0)
        return (grad @ self.weight.T).reshape(self.shape)


class Convolution(Dense):
    """One dense layer, applied to the 3x3 patch around every pixel."""

    def __init__(self, inputs: int, outputs: int, rng: Generator) -> None:
        super().__init__(3 * 3 * inputs, outputs, rng)

    def forward(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        patches = sliding_window_view(padded, (3, 3, channels), axis=(1, 2, 3))
        y = super().forward(patches.reshape(-1, 3, 3, channels))
        return y.reshape(batch, height, width, -1)

    def backward(self, grad: Array) -> Array:
        batch, height, width, outputs = grad.shape
        patches = super().backward(grad.reshape(-1, outputs))
        patches = patches.reshape(batch, height, width, 3, 3, -1)
        # A pixel lies in nine patches, and collects a gradient from each.
        padded = np.zeros((batch, height + 2, width + 2, patches.shape[-1]), grad.dtype)
        for i, j in product(range(3), range(3)):
            padded[:, i : i + height, j : j + width] += patches[:, :, :, i, j]
        return padded[:, 1:-1, 1:-1]


class MaxPool(Layer):
    """The largest value of each 2x2 square."""

    CORNERS = tuple(np.s_[:, i::2, j::2] for i, j in product(range(2), range(2)))

    def forward(self, x: Array) -> Array:
        self.x, self.y = x, np.max([x[corner] for corner in self.CORNERS], axis=0)
        return self.y

    def backward(self, grad: Array) -> Array:
        input_grad = np.empty_like(self.x)
        for corner in self.CORNERS:
            is_maximum = self.x[corner] == self.y
            # A tie routes the gradient to the first maximum.
            input_grad[corner], grad = (grad * is_maximum, grad * ~is_maximum)
        return input_grad


class ReLU(Layer):
    def forward(self, x: Array) -> Array:
        self.positive = x > 0
        return x * self.positive

    def backward(self, grad: Array) -> Array:
        return grad * self.positive


class Network(Layer):
    """Three blocks take 48x48 pixels to 6x6, and two dense layers make the logits."""

    def __init__(self, rng: Generator) -> None:
        self.layers: list[Layer] = []
        for inputs, outputs in ((1, 8), (8, 16), (16, 32)):
            self.layers += [Convolution(inputs, outputs, rng), MaxPool(), ReLU()]
        self.layers += [Dense(6 * 6 * 32, 128, rng), ReLU(), Dense(128, CLASS_COUNT, rng)]
        self.parameters = [parameter for layer in self.layers for parameter in layer.parameters]

    def forward(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, grad: Array) -> Array:
        for layer in reversed(self.layers):
            grad = layer.backward(grad)
        self.gradients = [gradient for layer in self.layers for gradient in layer.gradients]
        return grad


def compute_cross_entropy(logits: Array, labels: Array) -> tuple[float, Array]:
    """The mean of -log softmax at the true labels, and its gradient for the logits."""
    log_scores = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    truth = np.eye(CLASS_COUNT, dtype=logits.dtype)[labels]
    return -(truth * log_scores).sum() / len(labels), (np.exp(log_scores) - truth) / len(labels)


def train_network(
    network: Network, images: Array, labels: Array, epochs: int, rng: Generator
) -> None:
    """Mini-batch SGD with momentum and linear learning-rate decay. Keeps the last epoch."""
    velocities = [np.zeros_like(parameter) for parameter in network.parameters]
    for epoch in range(epochs):
        learning_rate, losses = LEARNING_RATE * (1 - epoch / epochs), []
        for batch in split_batches(rng.permutation(len(images))):
            is_mirrored = rng.random((len(batch), 1, 1, 1)) < 0.5
            x = np.where(is_mirrored, images[batch, :, ::-1], images[batch])
            loss, grad = compute_cross_entropy(network.forward(x), labels[batch])
            network.backward(grad)
            for parameter, gradient, velocity in zip(
                network.parameters, network.gradients, velocities, strict=True
            ):
                velocity[:] = MOMENTUM * velocity + gradient
                parameter -= learning_rate * velocity
            losses.append(loss)
        print(f"Epoch {epoch + 1}: training loss {np.mean(losses):.3f}", flush=True)


def predict_labels(network: Network, images: Array) -> Array:
    return np.concatenate([network.forward(batch).argmax(1) for batch in split_batches(images)])


def split_batches(rows: Array) -> list[Array]:
    return [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]


def read_fer2013(path: Path) -> tuple[Array, Array, Array]:
    """Return per-image standardised images, their labels and their split names."""
    with (bz2.open if path.suffix == ".bz2" else open)(path, "rt", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    pixels = np.stack([np.fromstring(row["pixels"], np.uint8, sep=" ") for row in rows])
    images = pixels - pixels.mean(1, np.float32, keepdims=True)
    images /= images.std(1, keepdims=True) + 1
    labels, splits = [int(row["emotion"]) for row in rows], [row["Usage"] for row in rows]
    return images.reshape(-1, IMAGE_SIZE, IMAGE_SIZE, 1), np.array(labels), np.array(splits)


def print_scores(title: str, predictions: Array, labels: Array) -> None:
    recalls = [np.mean(predictions[labels == label] == label) for label in np.unique(labels)]
    accuracy = np.mean(predictions == labels)
    print(f"{title}: accuracy {accuracy:.1%}, mean recall {np.mean(recalls):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a CNN in NumPy alone.")
    parser.add_argument("csv", type=Path, help="fer2013.csv as downloaded, or its .bz2")
    parser.add_argument("--epochs", type=int, default=7)
    arguments = parser.parse_args()
    images, labels, splits = read_fer2013(arguments.csv)
    training, test = splits == "Training", splits == "PublicTest"

    rng, start_time = np.random.default_rng(0), time.process_time()
    network = Network(rng)
    train_network(network, images[training], labels[training], arguments.epochs, rng)
    parameter_count = sum(parameter.size for parameter in network.parameters)
    minutes = (time.process_time() - start_time) / 60
    print(f"{parameter_count:,} parameters, {minutes:.1f} CPU minutes")

    predictions, truth = predict_labels(network, images[test]), labels[test]
    print_scores("PublicTest", predictions, truth)
    training_images = {image.tobytes() for image in images[training]}
    is_unseen = np.array([image.tobytes() not in training_images for image in images[test]])
    print_scores("Without copies of training images", predictions[is_unseen], truth[is_unseen])


if __name__ == "__main__":
    main()
