import numpy as np
import pytest
import torch
from torch.nn import functional

from examples import numpy_cnn
from tests.support.faces import draw_stripes


def forward_in_pytorch(x, parameters):
    """The same network, from PyTorch's own layers."""
    *convolutions, hidden, last = zip(parameters[::2], parameters[1::2], strict=True)
    x = x.permute(0, 3, 1, 2)
    for weight, bias in convolutions:
        kernels = weight.view(3, 3, -1, len(bias)).permute(3, 2, 0, 1)
        x = functional.max_pool2d(functional.conv2d(x, kernels, bias, padding=1).relu(), 2)
    x = functional.linear(x.permute(0, 2, 3, 1).flatten(1), hidden[0].T, hidden[1]).relu()
    return functional.linear(x, last[0].T, last[1])


@pytest.mark.parametrize("seed", range(2))
def test_loss_and_gradients_match_pytorch(seed):
    rng = np.random.default_rng(seed)
    network = numpy_cnn.Network(rng)
    for bias in network.parameters[1::2]:
        bias[:] = rng.normal(0, 0.1, len(bias))
    images, labels = rng.normal(size=(3, 48, 48, 1)), rng.integers(7, size=3)
    loss, grad = numpy_cnn.compute_cross_entropy(network.forward(images), labels)
    gradients = [network.backward(grad), *network.gradients]

    leaves = [torch.tensor(a).double().requires_grad_() for a in (images, *network.parameters)]
    expected = functional.cross_entropy(
        forward_in_pytorch(leaves[0], leaves[1:]), torch.tensor(labels)
    )
    assert loss == pytest.approx(expected.item())
    for actual, expected_gradient in zip(
        gradients, torch.autograd.grad(expected, leaves), strict=True
    ):
        assert actual.any()
        np.testing.assert_allclose(actual, expected_gradient, atol=1e-10)


def test_pooling_breaks_ties_as_pytorch_does():
    x = np.random.default_rng(0).integers(2, size=(2, 6, 6, 3)).astype(float)
    pool, leaf = numpy_cnn.MaxPool(), torch.tensor(x, requires_grad=True)
    functional.max_pool2d(leaf.permute(0, 3, 1, 2), 2).sum().backward()
    np.testing.assert_array_equal(pool.backward(np.ones_like(pool.forward(x))), leaf.grad)


def test_script_learns_from_csv(tmp_path, monkeypatch, capsys):
    rng, lines = np.random.default_rng(0), ["emotion,pixels,Usage"]
    for row, usage in enumerate(["Training"] * 150 + ["PublicTest"] * 20):
        lines.append(f"{row % 2},{' '.join(map(str, draw_stripes(row % 2, rng).flat))},{usage}")
    (tmp_path / "fer2013.csv").write_text("\n".join(lines))
    monkeypatch.setattr("sys.argv", ["numpy_cnn", str(tmp_path / "fer2013.csv"), "--epochs", "4"])
    numpy_cnn.main()
    assert "PublicTest: accuracy 100.0%, mean recall 1.000" in capsys.readouterr().out
