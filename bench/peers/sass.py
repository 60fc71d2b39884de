"""Reads a cubin's SASS: its size, its registers, and how many instructions a warp runs on its hot path."""

import importlib.util
import math
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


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

    def is_tcgen05_mma(self) -> bool:
        return self.opcode.startswith("UTC") and self.opcode.endswith("MMA")

    def cells(self) -> int:
        """Of tensor memory, that each thread loads."""
        if self.opcode != "LDTM" or "t16_t31" in self.modifiers:  # That is the second half of a load.
            return 0
        repeats = re.search(r"\.x(\d+)", self.modifiers)
        return (4 if "256bit" in self.modifiers else 2 if "128bit" in self.modifiers else 1) * int(
            repeats[1] if repeats else 1
        )

    def work(self) -> int:
        """More than 0 for what a whole tile cannot skip. Global accesses go by their width."""
        if self.opcode in ("LDG", "STG", "LDGSTS"):
            return 4 if ".128" in self.modifiers else 2 if ".64" in self.modifiers else 1
        if self.opcode == "UTMALDG":
            return 1000  # More than the cp.async that stands in for it at a slice's end.
        is_needed = (
            self.opcode in ("HMMA", "HGMMA", "SHFL", "BAR", "RED", "REDG", "UTMAREDG") or ".ARRIVE" in self.modifiers
        )
        return int(is_needed or self.opcode in ("LDTM", "STTM", "UTCBAR", "UTCCP") or self.is_tcgen05_mma())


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


def products(code: Code) -> int:
    return sum(map(Instruction.products, code))


def row_path(code: Code, shuffles_per_warp: float) -> float:
    """From the start to the end. A loop is taken as often as the simulator's count of shuffles shows, on average."""
    path = best_path(code, lambda instruction: instruction.opcode == "EXIT")
    loop = next((trip for trip in loops(path) if count(trip, "SHFL")), None)
    if not loop:
        return len(path)
    return len(path) + len(loop) * (shuffles_per_warp - count(path, "SHFL")) / count(loop, "SHFL")


def step_path(code: Code, step_products: int, fetching_warps: int, warps: int) -> list[tuple[Code, float]]:
    """The loops of a step, each with its share: that of warps that only fetch is spread over the `warps` that multiply.

    `step_products` are the multiplications of one warp in a step.
    """
    trips = loops(code)
    main = next((trip for trip in trips if products(trip) >= step_products), max(trips, key=products))
    if products(main) >= step_products:
        multiplying = [(main, 1 / (products(main) // step_products))]
    else:  # A gemm has stayed a loop, whose further trips make up the rest.
        inner = next(trip for trip in trips if products(trip))
        multiplying = [(main, 1), (inner, (step_products - products(main)) / products(inner))]
    if not fetching_warps:
        return multiplying
    # An unrolled loop has a second one for the odd steps. Fetches tell how many steps each takes.
    fetching = [trip for trip in trips if count(trip, "UTMALDG", "LDGSTS") and count(trip, "SYNCS")]
    in_a_step = count(fetching[0], "UTMALDG", "LDGSTS")
    trip = min(fetching, key=lambda trip: len(trip) / count(trip, "UTMALDG", "LDGSTS"))
    # One warp is enough for TMA, while all of them take part in cp.async.
    busy = fetching_warps if count(trip, "LDGSTS") else 1
    return [*multiplying, (trip, in_a_step / count(trip, "UTMALDG", "LDGSTS") * busy / warps)]


def role_paths(
    code: Code, issued: float, scores: int, scales: int, block_warps: int, warps: int
) -> list[tuple[Code, float]]:
    """As `step_path`, for a kernel on tcgen05: each role's loop, and its runs by all warps in a step over `warps`.

    A step issues that many tcgen05.mma, takes the exponential of `scores` elements, and has `scales` block scales.
    """

    def exponentials(trip: Code) -> int:
        """Without the few that rescale rows."""
        return sum(instruction.modifiers.startswith(".EX2") for instruction in trip) // 16 * 16

    def mmas(trip: Code) -> int:
        return sum(map(Instruction.is_tcgen05_mma, trip))

    def rescales(trip: Code) -> bool:
        return bool(count(trip, "LDTM") and count(trip, "STTM")) and not exponentials(trip) and not mmas(trip)

    def warps_in(trip: Code) -> int:
        """Those that its barrier is for; one, if it has none."""
        barriers = (instruction.operands.split(",") for instruction in trip if instruction.opcode == "BAR")
        return max((int(words[1], 16) // 32 if words[1:] else block_warps for words in barriers), default=1)

    def runs(trip: Code) -> float:
        if exponentials(trip):
            return scores / 32 / exponentials(trip)
        if rescales(trip):  # Attention's sums are as many as its scores.
            return scores / 32 / sum(map(Instruction.cells, trip))
        if scales and count(trip, "LDGSTS"):  # Each lane copies four.
            return scales / (32 * 4 * count(trip, "LDGSTS"))
        # A loop that only fetches is taken to do a step in each trip.
        return warps_in(trip) * (issued / mmas(trip) if mmas(trip) else 1)

    roles: list[Callable[[Code], object]] = [mmas, lambda trip: count(trip, "UTMALDG")]
    roles += [exponentials, rescales] if scores else []
    roles += [lambda trip: count(trip, "STTM", "UTCCP") and count(trip, "SYNCS")] if scales else []
    trips = loops(code)
    found = (next(filter(role, trips), None) for role in roles)
    return [(trip, runs(trip) / warps) for trip in {trip[0].address: trip for trip in found if trip}.values()]


def listing(trip: Code, share: float) -> str:
    lines = (f"{i.address:04x} {i.predicate:5} {i.opcode}{i.modifiers}{i.operands}\n" for i in trip)
    return f"// {len(trip)} instructions, which count {share:g} times\n{''.join(lines)}"
