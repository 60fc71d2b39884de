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
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RESULTS = ROOT / "build/peers/results"
TILEPP_SIDE = ROOT / "build/default/bench/tilepp_side"
ARCHS = ["sm_80", "sm_90a"]


def ask(folder: Path, *command: str | Path) -> Json:
    """Runs a process whose caches are all in `folder`, and reads the JSON on its last line."""
    caches = {f"{name.upper()}_CACHE_DIR": str(folder / "cache") for name in table.COMPILERS}
    settings = {"CUDA_CACHE_DISABLE": "1", "TRITON_DEFAULT_FP_FUSION": "1", "TILEPP_VERIFY": "0", "TILEPP_DUMP": "0"}
    done = subprocess.run(command, cwd=folder, env=os.environ | caches | settings, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"in {folder}, `{' '.join(map(str, command))}` failed:\n{done.stderr}")
    return dict(json.loads(done.stdout.splitlines()[-1]))


def time_compiles(folder: Path, compiler: str, kernel: str, arch: str, repeats: int) -> Json:
    side: list[str | Path] = (
        [TILEPP_SIDE, "compile"]
        if compiler == "Tilepp"
        else [Path(sys.executable), HERE / f"{compiler.lower()}_side.py"]
    )
    # A short compile needs more tries to get one that nothing disturbs.
    times = ask(folder, *side, kernel, arch, str(repeats if kernel in sass.STEP_PRODUCTS else 4 * repeats))
    return {"first": 1e3 * times["first"], "warm": 1e3 * min(times["warm"])}


def simulate(folder: Path, kernel: str, arch: str) -> Json:
    workload = WORKLOADS[kernel]
    inputs = workload.inputs()
    for name, values in inputs.items():
        values.astype(np.float32).tofile(folder / f"{name}.f32")
    (folder / "shapes.json").write_text(json.dumps(workload.shapes))
    counts = ask(folder, TILEPP_SIDE, "simulate", kernel, arch)
    answer = workload.answer(*inputs.values()).ravel()
    error = np.abs(np.fromfile(folder / "result.f32", np.float32) - answer).max() / np.abs(answer).max()
    if not error <= workload.tolerance:
        sys.exit(f"{folder / 'result.f32'} is wrong by {error:.3g} of the answer's largest element")
    return counts


def read_sass(folder: Path, kernel: str, counts: Json) -> Json:
    code = sass.disassemble(folder / "kernel.cubin")
    registers, stack = sass.resources(folder / "kernel.cubin")
    if kernel in sass.STEP_PRODUCTS:
        hot = sass.step_path(code, kernel)
    else:
        hot = sass.row_path(code, counts["shuffles"] / counts["warps"])
    return {"registers": registers, "spills": stack, "size": sass.size(code), "hot": hot}


def folder_of(compiler: str, kernel: str, arch: str) -> Path:
    return RESULTS / f"{kernel}-{arch}-{compiler.lower()}"


def measure(compiler: str, kernel: str, arch: str, repeats: int) -> None:
    folder = folder_of(compiler, kernel, arch)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    figures = time_compiles(folder, compiler, kernel, arch, repeats) | simulate(folder, kernel, arch)
    (folder / "figures.json").write_text(json.dumps(figures | read_sass(folder, kernel, figures)))


def kept_figures(kernel: str, arch: str) -> dict[str, Json]:
    files = {compiler: folder_of(compiler, kernel, arch) / "figures.json" for compiler in table.COMPILERS}
    for compiler, file in files.items():
        if not file.exists():
            sys.exit(f"{compiler}'s {kernel} for {arch} has never been measured; run once without --only")
    return {compiler: json.loads(file.read_text()) for compiler, file in files.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/peers/run", description="Compares Tilepp with TileLang and Triton.")
    parser.add_argument("--update", action="store_true", help="rewrite the tables in docs/performance.md")
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        choices=range(1, 21),
        metavar="N",
        help="warm compiles of a matrix kernel; a row kernel gets 4 times as many (default: 5)",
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

    jobs = [(c, k, a) for k in chosen(list(WORKLOADS)) for a in chosen(ARCHS) for c in chosen(table.COMPILERS)]
    for compiler, kernel, arch in (progress := tqdm(jobs, leave=False, disable=None)):
        progress.set_description(f"{compiler}'s {kernel} for {arch}")
        measure(compiler, kernel, arch, options.repeats)

    rows = {(WORKLOADS[kernel].title, arch): kept_figures(kernel, arch) for kernel in WORKLOADS for arch in ARCHS}
    text, misses = table.render(rows)
    print(f"{text}\n\n{misses} targets missed")
    if options.update:
        page = ROOT / "docs/performance.md"
        marked = r"(?s)(?<=<!-- peers-table -->\n).*(?=<!-- /peers-table -->)"
        page.write_text(re.sub(marked, lambda _: text + "\n", page.read_text()))
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
