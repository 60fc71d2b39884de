"""Prints what the SASS of the GEMM and attention samples holds, and the size of their main loops beside Triton's."""

import argparse
import math
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import triton
import triton_peers

EXPECTED = {"sm_80": ["HMMA", "LDSM", "LDGSTS"], "sm_90a": ["HGMMA", "UTMALDG"]}
# The multiplications that one of 8 warps does in a step of the loop.
STEP_WORK = {"gemm": 128 * 256 * 64 // 8, "attention": 2 * 128 * 128 * 128 // 8}
TARGET = 1.1


class Instruction(NamedTuple):
    address: int
    opcode: str
    modifiers: str
    operands: str

    def target(self) -> int | None:
        found = re.search(r"0x[0-9a-f]+", self.operands) if self.opcode == "BRA" else None
        return int(found[0], 16) if found else None

    def work(self) -> int:
        """Multiplications, for one warp."""
        if self.opcode == "HMMA":
            return 16 * 8 * 16
        return math.prod(map(int, self.modifiers.split(".")[1].split("x"))) // 4 if self.opcode == "HGMMA" else 0


Code = list[Instruction]


def disassemble(cubin: Path) -> Code:
    tools = Path(triton.__file__).parent / "backends" / "nvidia" / "bin"
    command = [str(tools / "cuobjdump"), "-sass", str(cubin)]
    text = subprocess.check_output(command, text=True, env={"PATH": str(tools)}, stderr=subprocess.STDOUT)
    pattern = r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?([A-Z0-9_]+)([.\w]*)([^;]*);"
    return [Instruction(int(address, 16), *rest) for address, *rest in re.findall(pattern, text)]


def between(code: Code, first: int, last: int) -> Code:
    return [instruction for instruction in code if first <= instruction.address <= last]


def loops(code: Code) -> list[Code]:
    """Smallest first."""
    jumps = ((instruction.target(), instruction.address) for instruction in code)
    return sorted((between(code, to, at) for to, at in jumps if to is not None and to <= at), key=len)


def masking(loop: Code) -> int:
    """The instructions in a branch that sets scores to minus infinity, which only the last step takes."""
    for instruction in loop:
        skipped = between(loop, instruction.address + 1, (instruction.target() or 0) - 1)
        if any("-INF" in other.operands for other in skipped) and not any(
            o.opcode == "MUFU" or o.work() for o in skipped
        ):
            return len(skipped)
    return 0


def step_size(code: Code, kernel: str) -> float:
    """A warp's instructions in a step. Those of a warp that only fetches are shared among the 8 that multiply."""
    main = next(loop for loop in loops(code) if sum(map(Instruction.work, loop)) >= STEP_WORK[kernel])
    size = (len(main) - masking(main)) * STEP_WORK[kernel] / sum(map(Instruction.work, main))
    if not any(instruction.opcode in ("UTMALDG", "LDGSTS") for instruction in main):
        size += len(next(loop for loop in loops(code) if {"UTMALDG", "SYNCS"} <= {other.opcode for other in loop})) / 8
    return size


def report(folder: Path, kernel: str, arch: str) -> bool:
    ours = disassemble(folder / f"{kernel}_{arch}.cubin")
    peer = folder / f"triton_{kernel}_{arch}.cubin"
    peer.write_bytes(triton_peers.cubin(kernel, int(arch[3:5])))
    missing = [opcode for opcode in EXPECTED[arch] if all(instruction.opcode != opcode for instruction in ours)]
    size, peer_size = step_size(ours, kernel), step_size(disassemble(peer), kernel)
    met = not missing and size <= TARGET * peer_size
    print(
        f"{kernel} for {arch}: {'lacks' if missing else 'has'} {', '.join(missing or EXPECTED[arch])};",
        f"{size:.0f} instructions a step, Triton {peer_size:.0f}: {size / peer_size:.2f} times, at most {TARGET}:",
        "met" if met else "MISSED",
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where `cpu_bench --cubins` wrote")
    folder = parser.parse_args().folder
    met = [report(folder, kernel, arch) for kernel in STEP_WORK for arch in EXPECTED]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
