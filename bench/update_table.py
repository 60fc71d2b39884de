"""Rewrites the GPU table in docs/performance.md from the results.json of the GPU kit's runs."""

import argparse
import json
import statistics
import sys
from pathlib import Path
from typing import Any

BEGIN = "<!-- gpu-table -->\n"
END = "<!-- /gpu-table -->"
PEERS = {
    "copy": "Device copy",
    "cub": "CUB",
    "torch": "PyTorch",
    "torch.compile": "`torch.compile`",
    "triton": "Triton",
}
MATRIX_PEERS = {"torch": "cuBLAS or cuDNN", "triton": "Triton"}

Result = dict[str, Any]


def peer_cell(ours: Result, peer: Result | None) -> str:
    if peer is None:
        return "none"
    if "error" in peer:
        return "failed"
    if "error" in ours:
        return f"{peer['microseconds']:.1f} µs"
    return f"{peer['microseconds']:.1f} µs ({peer['microseconds'] / ours['microseconds']:.2f})"


def row(name: str, results: dict[str, Result]) -> str:
    ours = results["tilepp"]
    speed = ["failed", ""] if "error" in ours else [f"{ours['microseconds']:.1f} µs", f"{ours['gb_per_s']:.0f}"]
    data = f"{' x '.join(map(str, ours['shape']))} {ours['dtype']}"
    return "| " + " | ".join([name, data, *speed, *(peer_cell(ours, results.get(peer)) for peer in PEERS)]) + " |"


def matrix_peer_cell(ours: Result, peer: Result | None) -> str:
    if peer is None:
        return "none"
    if "error" in peer:
        return "failed"
    ratio = f" ({peer['tilepp_ratio']:.2f})" if "tilepp_ratio" in peer and "error" not in ours else ""
    return f"{peer['tflops']:.0f}{ratio}"


def matrix_row(name: str, results: dict[str, Result]) -> str:
    ours = results["tilepp"]
    data = f"{' x '.join(map(str, ours['shape']))} {ours['dtype']}"
    speed = "failed" if "error" in ours else f"{ours['tflops']:.0f}"
    peers = (matrix_peer_cell(ours, results.get(peer)) for peer in MATRIX_PEERS)
    return "| " + " | ".join([name, data, speed, *peers]) + " |"


def library_table(results: list[Result]) -> list[str]:
    """Tilepp's speed as a multiple of CUB's, for each case and size."""
    runs = {(result["benchmark"], result["log2_elements"], result["contender"]): result for result in results}
    sizes = sorted({size for _, size, _ in runs})

    def cell(name: str, size: int) -> str:
        ours, cub = (runs.get((name, size, contender)) for contender in ("tilepp", "cub"))
        if ours is None or cub is None:
            return "none"
        return "failed" if "error" in ours or "error" in cub else f"{cub['microseconds'] / ours['microseconds']:.2f}"

    names = dict.fromkeys(name for name, _, _ in runs)
    return [
        f"| Against CUB | {' | '.join(f'2^{size}' for size in sizes)} |",
        "| --- " * (1 + len(sizes)) + "|",
        *(f"| {name} | {' | '.join(cell(name, size) for size in sizes)} |" for name in names),
    ]


def host_gemm_summary(matrix: dict[str, dict[str, Result]]) -> list[str]:
    ratios = [
        results["torch"]["tilepp_ratio"]
        for name, results in matrix.items()
        if name.startswith("host_gemm_")
        and "tilepp_ratio" in results.get("torch", {})
        and "error" not in results["tilepp"]
    ]
    if not ratios:
        return []
    mean, least = statistics.geometric_mean(ratios), min(ratios)
    return ["", f"On {len(ratios)} shapes, `T.gemm` has a geometric mean of {mean:.2f} and a minimum of {least:.2f}."]


def table(run: dict[str, Any]) -> str:
    benchmarks: dict[str, dict[str, Result]] = {}
    for result in run["results"]:
        if result["tuning"] == "default" and "log2_elements" not in result:
            benchmarks.setdefault(result["benchmark"], {}).setdefault(result["contender"], result)
    launch = benchmarks.pop("launch", None)
    matrix = {
        name: benchmarks.pop(name) for name in list(benchmarks) if benchmarks[name].get("tilepp", {}).get("flops")
    }
    lines = [
        f"{run['device']}, driver {run['driver']}, {run['date']}. In brackets is Tilepp's speed as a multiple of the",
        "peer's: above 1, Tilepp is faster.",
        "",
        f"| Benchmark | Input | Tilepp | GB/s | {' | '.join(PEERS.values())} |",
        "| --- " * (4 + len(PEERS)) + "|",
        *(row(name, results) for name, results in benchmarks.items() if "tilepp" in results),
    ]
    if matrix:
        header = f"| Benchmark | Input | Tilepp, TFLOP/s | {' | '.join(MATRIX_PEERS.values())} |"
        lines += ["", header, "| --- " * (3 + len(MATRIX_PEERS)) + "|"]
        lines += [matrix_row(name, results) for name, results in matrix.items() if "tilepp" in results]
        lines += host_gemm_summary(matrix)
    if library := [result for result in run["results"] if "log2_elements" in result]:
        lines += ["", *library_table(library)]
    if launch:
        for title, suffix in (("row cumsum", ""), ("the GEMM, with its tensor maps,", "_gemm")):
            ours, bare = (launch[contender + suffix]["microseconds"] for contender in ("tilepp", "driver"))
            lines += ["", f"A launch of {title} takes the host {ours:.2f} µs; a bare `cuLaunchKernel`, {bare:.2f} µs."]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="of runs on the same machine")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs" / "performance.md")
    options = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in options.results]
    run = runs[0] | {"results": [result for each in runs for result in each["results"]]}
    if not any("microseconds" in result for result in run["results"]):
        sys.exit(f"{options.results[0]} holds no times; run the kit's bench stage on a GPU")
    before, rest = options.page.read_text(encoding="utf-8").split(BEGIN)
    options.page.write_text(before + BEGIN + table(run) + rest[rest.index(END) :], encoding="utf-8")


if __name__ == "__main__":
    main()
