"""Calls a C++ kernel on torch tensors, makes it an operator, and trains through it under torch.compile."""

from pathlib import Path

import torch

import tilepp

KERNELS = Path(__file__).with_name("kernels.cpp")
device = "cuda" if torch.cuda.is_available() else "cpu"

softmax = tilepp.load(KERNELS, "softmax<1024>")
x = torch.randn(8, 1000, device=device)
y = softmax(x)  # On the tensor's GPU; a CPU tensor runs on the simulator.
torch.testing.assert_close(y, x.softmax(1))

backward = tilepp.load(KERNELS, "softmax_backward<1024>")
softmax_op = tilepp.torch_op("demo::softmax", softmax, backward=backward)


def entropy(scores: torch.Tensor) -> torch.Tensor:
    p = softmax_op(scores)
    return -(p * p.log()).sum(1).mean()


compiled = torch.compile(entropy, fullgraph=True, dynamic=True)
scores = x.clone().requires_grad_()
for step in range(3):
    loss = compiled(scores)
    (gradient,) = torch.autograd.grad(loss, scores)
    (expected,) = torch.autograd.grad(torch.distributions.Categorical(logits=scores).entropy().mean(), scores)
    torch.testing.assert_close(gradient, expected)
    scores = (scores - 200 * gradient).detach().requires_grad_()
    print(f"step {step}: entropy {loss.item():.3f}")
