"""Times PyTorch on the benchmarks that `kernel_bench --describe` lists, and prints a line of JSON for each."""

import argparse
import functools
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}

# Each takes the axis, the inputs and the keywords, and returns the outputs.
PEERS: dict[str, Callable[..., tuple[torch.Tensor, ...]]] = {
    "cumsum": lambda axis, x: (torch.cumsum(x, axis),),
    "sort": lambda axis, x: tuple(torch.sort(x, dim=axis, stable=True)),
    "topk": lambda axis, x, k: tuple(torch.topk(x, k, axis)),
    "softmax": lambda axis, x: (torch.softmax(x, axis),),
    "rms_norm": lambda _, x, weight: (torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5),),
    "transpose": lambda _, x: (x.t().contiguous(),),
}


def microseconds(work: Callable[[], object]) -> float:
    """The median time between CUDA events, after a warm-up; or one run's, if that takes over a quarter second."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    if (seconds := time.perf_counter() - start) > 0.25:
        return seconds * 1e6
    for _ in range(10):
        work()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(32)]
    events[0].record()
    for event in events[1:]:
        work()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in zip(events, events[1:], strict=False))) * 1e3


def measure(benchmark: dict[str, Any], on_gpu: bool) -> dict[str, float]:
    peer = functools.partial(PEERS[benchmark["operation"]], **benchmark["keywords"])
    inputs = [
        (torch.rand(given["shape"], device="cuda" if on_gpu else "cpu") * 2 - 1).to(DTYPES[given["dtype"]])
        for given in benchmark["inputs"]
    ]
    outputs = peer(benchmark["axis"], *inputs)
    answer = peer(benchmark["axis"], *(given.double() for given in inputs))[0]
    if not (outputs[0] - answer).abs().max() <= 1e-2 * answer.abs().max():
        raise RuntimeError("the result differs from the same operation's in f64")
    if not on_gpu:
        return {}
    return {"microseconds": microseconds(lambda: peer(benchmark["axis"], *inputs))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path, help="what kernel_bench --describe printed")
    parser.add_argument("--only", default="", help="a regular expression over the benchmarks' names")
    parser.add_argument("--device", default="gpu", choices=["gpu", "sim"], help="sim runs on the CPU, untimed")
    options = parser.parse_args()
    failed = False
    for benchmark in json.loads(options.description.read_text())["benchmarks"]:
        if not re.search(options.only, benchmark["benchmark"]) or benchmark["operation"] not in PEERS:
            continue
        result: dict[str, object] = {"benchmark": benchmark["benchmark"], "contender": "torch", "tuning": "default"}
        result["version"] = str(torch.__version__)
        try:
            result.update(measure(benchmark, options.device == "gpu"))
        except RuntimeError as error:
            result["error"] = str(error)
            failed = True
        print(json.dumps(result, separators=(",", ":")), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
