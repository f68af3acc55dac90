import pytest
import torch

from rehear.models.modeling.sparse_feed_forward import apply_relu_feed_forward


def make_tensors(seed, offset, token_count):
    """A larger `offset` gives fewer positive activations."""
    torch.manual_seed(seed)
    inputs, input_weight, output_weight = torch.randn(token_count, 16), torch.randn(300, 16) / 4, torch.randn(16, 300)
    inputs[:, 0], input_weight[:, 0] = 1, -offset
    return [tensor.requires_grad_() for tensor in (inputs, input_weight, output_weight)]


@pytest.mark.parametrize("offset", [0, 1.5, 3, 100])
@pytest.mark.parametrize(("seed", "token_count"), [(0, 1), (1, 7), (2, 90)])
def test_output_and_gradients_match_dense_products(seed, offset, token_count):
    inputs, input_weight, output_weight = tensors = make_tensors(seed, offset, token_count)
    output_gradient = torch.randn(16, token_count).T
    outputs = apply_relu_feed_forward(*tensors), (inputs @ input_weight.T).relu() @ output_weight.T
    actual, expected = ([output, *torch.autograd.grad(output, tensors, output_gradient)] for output in outputs)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("offset", [0, 1.5])
def test_dropout_preserves_expected_output(offset):
    tensors = make_tensors(0, offset, 5)
    expected = apply_relu_feed_forward(*tensors)
    samples = torch.stack([apply_relu_feed_forward(*tensors, 0.3) for _ in range(400)])
    assert (samples[0] - expected).norm() > 0.3 * expected.norm()
    assert (samples.mean(0) - expected).norm() < 0.1 * expected.norm()
