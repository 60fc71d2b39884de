"""Reads a cubin's SASS: its size, its registers, and how many instructions a warp runs on its hot path."""

import importlib.util
import math
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# The multiplications that one of 8 warps does in a step of the main loop.
STEP_PRODUCTS = {"gemm": 128 * 256 * 64 // 8, "attention": 2 * 128 * 128 * 128 // 8}


class Instruction(NamedTuple):
    address: int
    predicate: str
    opcode: str
    modifiers: str
    operands: str

    def target(self) -> int | None:
        """A branch that only a diverged warp takes has none."""
        is_branch = self.opcode == "BRA" and ".DIV" not in self.modifiers
        return int(self.operands.split()[-1], 16) if is_branch else None

    def falls_through(self) -> bool:
        is_conditional = self.predicate or "P" in self.operands or ".DIV" in self.modifiers
        return bool(is_conditional) or self.opcode not in ("BRA", "EXIT", "RET")

    def products(self) -> int:
        """Multiplications, for one warp."""
        if self.opcode == "HMMA":
            return 16 * 8 * 16
        return math.prod(map(int, self.modifiers.split(".")[1].split("x"))) // 4 if self.opcode == "HGMMA" else 0

    def work(self) -> int:
        """More than 0 for what a whole tile cannot skip. Global accesses go by their width."""
        if self.opcode in ("LDG", "STG", "LDGSTS"):
            return 4 if ".128" in self.modifiers else 2 if ".64" in self.modifiers else 1
        is_needed = self.opcode in ("HMMA", "HGMMA", "SHFL", "UTMALDG", "BAR") or ".ARRIVE" in self.modifiers
        return int(is_needed)


Code = list[Instruction]


def cuobjdump(option: str, cubin: Path) -> str:
    """Triton's wheel has one; a CUDA Toolkit may not."""
    triton = importlib.util.find_spec("triton")
    assert triton and triton.origin
    tools = Path(triton.origin).parent / "backends" / "nvidia" / "bin"
    command = [str(tools / "cuobjdump"), option, str(cubin)]
    return subprocess.check_output(command, text=True, env={"PATH": str(tools)}, stderr=subprocess.STDOUT)


def disassemble(cubin: Path) -> Code:
    pattern = r"/\*([0-9a-f]{4,})\*/\s+(@!?U?P\w+)?\s*([A-Z0-9_]+)([.\w]*)([^;]*);"
    return [Instruction(int(address, 16), *rest) for address, *rest in re.findall(pattern, cuobjdump("-sass", cubin))]


def resources(cubin: Path) -> tuple[int, int]:
    """A thread's registers, and the bytes of its stack, which holds the spills."""
    ((registers, stack),) = re.findall(r"REG:(\d+) STACK:(\d+)", cuobjdump("-res-usage", cubin))
    return int(registers), int(stack)


def size(code: Code) -> int:
    return sum(instruction.opcode != "NOP" for instruction in code)


def best_path(code: Code, is_end: Callable[[Instruction], bool]) -> Code:
    """Of the forward paths from the first instruction to an end that do the most work, the shortest."""
    onward: dict[int, tuple[int, Code]] = {}
    for instruction in reversed(code):
        following = [instruction.target(), instruction.address + 16 if instruction.falls_through() else None]
        ways = [onward[address] for address in following if address in onward]
        ways += [(0, [])] if is_end(instruction) else []
        if ways:
            work, rest = max(ways, key=lambda way: (way[0], -len(way[1])))
            onward[instruction.address] = work + instruction.work(), [instruction, *rest]
    return onward[code[0].address][1] if code[0].address in onward else []


def loops(code: Code) -> list[Code]:
    """The best path through a trip of each loop, shortest first."""
    ranges = ((instruction.target(), instruction) for instruction in code)
    trips = (
        best_path([other for other in code if first <= other.address <= last.address], last.__eq__)
        for first, last in ranges
        if first is not None and first <= last.address
    )
    return sorted(filter(None, trips), key=len)


def count(code: Code, *opcodes: str) -> int:
    return sum(instruction.opcode in opcodes for instruction in code)


def row_path(code: Code, shuffles_per_warp: float) -> float:
    """From the start to the end. A loop is taken as often as the simulator's count of shuffles shows, on average."""
    path = best_path(code, lambda instruction: instruction.opcode == "EXIT")
    loop = next((trip for trip in loops(path) if count(trip, "SHFL")), None)
    if not loop:
        return len(path)
    return len(path) + len(loop) * (shuffles_per_warp - count(path, "SHFL")) / count(loop, "SHFL")


def step_path(code: Code, kernel: str) -> float:
    """A step of the main loop. That of a warp that only fetches is shared among the 8 that multiply."""
    trips = loops(code)
    products = [sum(map(Instruction.products, trip)) for trip in trips]
    main, steps = next(
        (t, p // STEP_PRODUCTS[kernel]) for t, p in zip(trips, products, strict=True) if p >= STEP_PRODUCTS[kernel]
    )
    if count(main, "UTMALDG", "LDGSTS"):
        return len(main) / steps
    # An unrolled loop has a second one for the odd steps. Fetches tell how many steps each takes.
    fetching = [trip for trip in trips if count(trip, "UTMALDG") and count(trip, "SYNCS")]
    in_a_step = count(fetching[0], "UTMALDG")
    return len(main) / steps + min(len(trip) * in_a_step / count(trip, "UTMALDG") for trip in fetching) / 8
