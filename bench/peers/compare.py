"""Compares Tilepp with TileLang and Triton, without a GPU. `run` starts it in the right environment."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import sass
import table
from tqdm import tqdm
from worker import Json
from workloads import BASIC, WORKLOADS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RESULTS = ROOT / "build/peers/results"
TILEPP_SIDE = ROOT / os.environ["BUILD"] / "bench/tilepp_side"
ARCHS = ["sm_80", "sm_90a", "sm_100a"]


def ask(folder: Path, *command: str | Path) -> Json:
    """Runs a process whose caches are all in `folder`, and reads the JSON on its last line."""
    caches = {f"{name.upper()}_CACHE_DIR": str(folder / "cache") for name in table.COMPILERS}
    settings = {"CUDA_CACHE_DISABLE": "1", "TRITON_DEFAULT_FP_FUSION": "1", "TILEPP_VERIFY": "0", "TILEPP_DUMP": "0"}
    done = subprocess.run(command, cwd=folder, env=os.environ | caches | settings, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"in {folder}, `{' '.join(map(str, command))}` failed:\n{done.stderr}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def time_compiles(folder: Path, compiler: str, kernel: str, arch: str, repeats: int) -> Json:
    """With no `repeats` it only compiles."""
    side: list[str | Path] = (
        [TILEPP_SIDE, "compile"]
        if compiler == "Tilepp"
        else [Path(sys.executable), HERE / f"{compiler.lower()}_side.py"]
    )
    # A short compile needs more tries to get one that nothing disturbs.
    times = ask(folder, *side, kernel, arch, str(repeats if WORKLOADS[kernel].steps else 4 * repeats))
    return {"first": 1e3 * times["first"], "warm": 1e3 * min(times["warm"])} if repeats else {}


def simulate(folder: Path, kernel: str, arch: str) -> Json:
    workload = WORKLOADS[kernel]
    inputs, answers = workload.tensors()
    for name, values in inputs.items():
        values.astype(np.float32).tofile(folder / f"{name}.f32")
    (folder / "shapes.json").write_text(json.dumps(workload.shapes))
    counts = ask(folder, TILEPP_SIDE, "simulate", kernel, arch)
    for name, answer in answers.items():
        result = folder / f"{name}.result.f32"
        error = np.abs(np.fromfile(result, np.float32) - answer.ravel()).max() / np.abs(answer).max()
        if not error <= workload.tolerance:
            sys.exit(f"{result} is wrong by {error:.3g} of the answer's largest element")
    return counts


def read_sass(folder: Path, kernel: str, counts: Json) -> Json:
    """Also writes the hot path of a matrix kernel to hot.sass."""
    workload = WORKLOADS[kernel]
    code = sass.disassemble(folder / "kernel.cubin")
    registers, stack = sass.resources(folder / "kernel.cubin")
    if workload.steps:
        if any(map(sass.Instruction.is_tcgen05_mma, code)):
            issued = counts["matrix_instructions"] / workload.steps
            loops = sass.role_paths(
                code, issued, workload.scores, workload.scales, counts["warps_in_block"], workload.warps
            )
        else:
            products = counts["tensor_flops"] // (2 * workload.steps * workload.warps)
            loops = sass.step_path(code, products, counts["warps_in_block"] - workload.warps, workload.warps)
        hot = sum(len(trip) * share for trip, share in loops)
        (folder / "hot.sass").write_text("".join(sass.listing(trip, share) for trip, share in loops))
    else:
        hot = sass.row_path(code, counts["shuffles"] / counts["warps"])
    return {"registers": registers, "spills": stack, "size": sass.size(code), "hot": hot}


def folder_of(compiler: str, kernel: str, arch: str) -> Path:
    return RESULTS / f"{kernel}-{arch}-{compiler.lower()}"


def measure(compiler: str, kernel: str, arch: str, repeats: int) -> None:
    """Figures that are not measured again, or whose measurement fails, stay as they were."""
    folder = folder_of(compiler, kernel, arch)
    file = folder / "figures.json"
    kept = json.loads(file.read_text()) if file.exists() else {}
    shutil.rmtree(folder / "cache", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    figures = time_compiles(folder, compiler, kernel, arch, repeats) | simulate(folder, kernel, arch)
    file.write_text(json.dumps(kept | figures | read_sass(folder, kernel, figures)))


def kept_figures(kernel: str, arch: str) -> dict[str, Json]:
    files = {compiler: folder_of(compiler, kernel, arch) / "figures.json" for compiler in WORKLOADS[kernel].compilers}
    for compiler, file in files.items():
        if not file.exists():
            sys.exit(f"{compiler}'s {kernel} for {arch} has never been measured; add it to --only")
    return {compiler: json.loads(file.read_text()) for compiler, file in files.items()}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="bench/peers/run",
        description="Compares Tilepp with TileLang and Triton.",
        epilog="BUILD in the environment names a configured build folder to use in place of build/default.",
    )
    parser.add_argument("--update", action="store_true", help="rewrite the tables in docs/performance.md")
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        choices=range(21),
        metavar="N",
        help="warm compiles of a matrix kernel; a row kernel gets 4 times as many; 0 keeps the old times (default: 5)",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=[*map(str.lower, table.COMPILERS), *WORKLOADS, *ARCHS],
        help="measure these again, and keep the other figures of the last run",
    )
    options = parser.parse_args()

    def chosen(names: list[str]) -> list[str]:
        return [name for name in names if name.lower() in options.only] or names

    cases = [(kernel, arch) for kernel, workload in WORKLOADS.items() for arch in workload.archs]
    wanted = [(k, a) for k, a in cases if k in chosen(list(WORKLOADS)) and a in chosen(ARCHS)]
    jobs = [(name, k, a) for k, a in wanted for name in chosen(table.COMPILERS) if name in WORKLOADS[k].compilers]
    for compiler, kernel, arch in (progress := tqdm(jobs, leave=False, disable=None)):
        progress.set_description(f"{compiler}'s {kernel} for {arch}")
        # The models' kernels would make the run several times as long.
        measure(compiler, kernel, arch, options.repeats if kernel in BASIC else 0)

    shown = cases if options.update else wanted
    rows = {(WORKLOADS[kernel].title, arch): kept_figures(kernel, arch) for kernel, arch in shown}
    text, misses = table.render(rows)
    print(f"{text}\n\n{misses} targets missed")
    if options.update:
        page = ROOT / "docs/performance.md"
        marked = r"(?s)(?<=<!-- peers-table -->\n).*(?=<!-- /peers-table -->)"
        page.write_text(re.sub(marked, lambda _: text + "\n", page.read_text()))
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
