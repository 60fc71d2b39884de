"""Kernels as PyTorch operators. PyTorch is imported on first use."""

import keyword
import re
from typing import Any

from ._errors import ArgumentError
from ._kernel import Kernel
from ._signature import Parameter, ShapeRules

_GRADIENT = "grad_"


def torch_op(name: str, kernel: Kernel, *, backward: Kernel | None = None) -> Any:
    """Registers `kernel` with torch.library as `name`, such as "mine::softmax", and returns the operator.

    The operator takes the inputs, in-outs and scalars, and then any dims that those leave open. It returns the outputs.
    The parameters of `backward` are named after those of `kernel`: `x` gets the value that `x` had, and `grad_x` is
    its gradient.
    """
    if name.count("::") != 1:
        raise ValueError(f"an operator's name has a namespace, as in 'mine::{kernel.name}', but this is {name!r}")
    forward = _Operator(kernel, returned=[p for p in kernel.parameters if p.role == "out"])
    gradient = _Gradient(forward, backward) if backward else None
    registered = forward.register(name)
    if gradient:
        gradient.register(name + "_backward", registered)
    return registered


class _Operator:
    """An in-out among the `returned` parameters starts as zeros."""

    def __init__(self, kernel: Kernel, returned: list[Parameter]) -> None:
        self.kernel = kernel
        self.returned = returned
        self.taken = [parameter for parameter in kernel.parameters if parameter not in returned]
        self.rules = ShapeRules(self.taken, *kernel._dim_rules([p not in returned for p in kernel.parameters]))
        self.names = [parameter.name for parameter in self.taken] + list(self.rules.free_dims)
        self.tensors = [parameter for parameter in self.taken if parameter.role != "scalar"]
        if not self.tensors:
            raise ValueError(f"'{kernel.name}' takes no tensor, so as an operator it would have no device")

    def schema(self) -> str:
        def type_of(position: int, parameter: Parameter) -> str:
            if parameter.role != "scalar":
                return f"Tensor(a{position}!)" if parameter.role == "inout" else "Tensor"
            return "bool" if parameter.dtype == "bool" else "float" if "float" in parameter.dtype else "SymInt"

        types = [type_of(*numbered) for numbered in enumerate(self.taken)] + ["SymInt"] * len(self.rules.free_dims)
        arguments = ", ".join(f"{kind} {_python_name(name)}" for kind, name in zip(types, self.names, strict=True))
        results = "Tensor" if len(self.returned) == 1 else f"({', '.join('Tensor' for _ in self.returned)})"
        return f"({arguments}) -> {results}"

    def register(self, name: str) -> Any:
        import torch

        mutated = [_python_name(parameter.name) for parameter in self.taken if parameter.role == "inout"]
        operator = torch.library.custom_op(name, self.run, mutates_args=mutated, schema=self.schema())
        operator.register_fake(self.fake)
        return operator

    def run(self, *values: Any) -> Any:
        given = dict(zip(self.names, values, strict=True))
        # As with PyTorch's own operators, any strides will do. Gradients are often expanded.
        arguments = given | {p.name: given[p.name].contiguous() for p in self.tensors if not _fits(p, given[p.name])}
        if any(parameter.role == "inout" for parameter in self.returned):
            results = self.fresh_results(given, "new_zeros")
            self.kernel(**arguments, **results)
            return _one_or_tuple(list(results.values()))
        outputs = self.kernel(**arguments)
        for parameter in self.tensors:
            if parameter.role == "inout" and arguments[parameter.name] is not given[parameter.name]:
                given[parameter.name].copy_(arguments[parameter.name])
        return outputs

    def fake(self, *values: Any) -> Any:
        return _one_or_tuple(list(self.fresh_results(dict(zip(self.names, values, strict=True)), "new_empty").values()))

    def fresh_results(self, given: dict[str, Any], maker: str) -> dict[str, Any]:
        """Checks the arguments, and makes the results with the first tensor's method `maker`."""
        import torch

        first = given[self.tensors[0].name]
        for parameter in self.tensors:
            tensor = given[parameter.name]
            has_dtype = str(tensor.dtype).removeprefix("torch.") in parameter.array_dtypes
            if not has_dtype or (tensor.dim(), tensor.device) != (len(parameter.shape), first.device):
                raise ArgumentError(
                    f"the argument '{parameter.name}' is a {tensor.dtype} of rank {tensor.dim()} on {tensor.device}, "
                    f"but must be a {parameter.array_dtypes[0]} of rank {len(parameter.shape)} on {first.device}"
                )
        dims = self.rules.solve(given)
        for parameter in self.tensors:
            for size, extent in zip(parameter.sizes_of(given[parameter.name]), parameter.shape, strict=True):
                message = f"the argument '{parameter.name}' must have shape {parameter.shape}"
                torch._check(size == dims.get(extent, extent), lambda message=message: message)
        results = {}
        for parameter in self.returned:
            sizes = [dims.get(extent, extent) for extent in parameter.shape]
            if parameter.is_packed:
                message = f"an array holds '{parameter.name}' in pairs, so its last extent must be even"
                torch._check(bool(sizes) and sizes[-1] % 2 == 0, lambda message=message: message)
                sizes[-1] //= 2
            results[parameter.name] = getattr(first, maker)(sizes, dtype=getattr(torch, parameter.array_dtypes[0]))
        return results


class _Gradient:
    """Joins a backward kernel to an operator, by the names of their parameters."""

    def __init__(self, forward: _Operator, kernel: Kernel) -> None:
        self.forward = forward
        if any(parameter.role == "inout" for parameter in forward.taken):
            raise ValueError(
                f"'{forward.kernel.name}' has an InOut, and PyTorch takes no backward for such an operator"
            )
        self.backward = _Operator(kernel, returned=[p for p in kernel.parameters if p.role in ("out", "inout")])
        input_gradients = [_GRADIENT + parameter.name for parameter in forward.tensors]
        self.output_gradients = [_GRADIENT + parameter.name for parameter in forward.returned]
        self.values = forward.names + [parameter.name for parameter in forward.returned]
        dims = [extent for p in forward.kernel.parameters for extent in p.shape if isinstance(extent, str)]
        for names, allowed in [
            ([parameter.name for parameter in self.backward.returned], input_gradients),
            (self.backward.names, self.values + self.output_gradients + dims),
        ]:
            for name in names:
                if name not in allowed:
                    choices = ", ".join(dict.fromkeys(allowed))
                    raise ValueError(f"'{name}' of the backward kernel '{kernel.name}' must be named one of: {choices}")

    def register(self, name: str, forward: Any) -> None:
        self.registered = self.backward.register(name)
        forward.register_autograd(self.run, setup_context=self.save)

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        import torch

        given = dict(zip(self.values, (*inputs, *_as_tuple(output)), strict=True))
        produced = {parameter.name for parameter in self.backward.returned}
        for parameter in self.forward.tensors:
            if given[parameter.name].requires_grad and _GRADIENT + parameter.name not in produced:
                raise ArgumentError(
                    f"the argument '{parameter.name}' needs a gradient, but '{self.backward.kernel.name}' has no "
                    f"output '{_GRADIENT}{parameter.name}'; add one, or detach the argument"
                )
        known = self.forward.rules.solve(given) | given
        needed = {name: known[name] for name in self.backward.names if name in known}
        ctx.tensor_names = [name for name, value in needed.items() if isinstance(value, torch.Tensor)]
        ctx.save_for_backward(*(needed.pop(name) for name in ctx.tensor_names))
        ctx.numbers = needed
        ignored = [name for name in self.output_gradients if name not in self.backward.names]
        ctx.mark_non_differentiable(*(given[name.removeprefix(_GRADIENT)] for name in ignored))

    def run(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        known = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        known |= dict(zip(self.output_gradients, gradients, strict=True))
        results = _as_tuple(self.registered(*(known[name] for name in self.backward.names)))
        by_name = {parameter.name: result for parameter, result in zip(self.backward.returned, results, strict=True)}
        return tuple(by_name.get(_GRADIENT + name) for name in self.forward.names)


def _python_name(name: str) -> str:
    """PyTorch writes the names into Python source, where `in` or `lambda` would not do."""
    return re.sub(r"\W", "_", name) + ("_" if keyword.iskeyword(name) or name == "self" else "")


def _fits(parameter: Parameter, tensor: Any) -> bool:
    if parameter.layout == "strided" and tensor.dim() > 0 and tensor.stride(-1) == 1:
        return True
    return parameter.layout == "exact" or bool(tensor.is_contiguous())


def _one_or_tuple(results: list[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else () if results is None else (results,)
