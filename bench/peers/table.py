"""The comparison's targets, and its tables in Markdown."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from worker import Json
from workloads import BASIC, WORKLOADS

COMPILERS = ["Tilepp", "TileLang", "Triton"]

Rows: TypeAlias = dict[tuple[str, str], dict[str, Json]]
"""By kernel and architecture, then by compiler."""


class Column(NamedTuple):
    title: str
    figure: str
    limits: dict[str, float] | None = None
    """Tilepp's figure should be at most this multiple of each peer's."""
    unit: int = 1
    slack: dict[str, float] | None = None
    """The limits are this many times as high for these kernels."""


LEVEL = {"TileLang": 1.0, "Triton": 1.0}
TABLES = {
    "Time to a cubin, in milliseconds of processor time": [
        Column("First", "first"),
        Column("Warm", "warm", {"TileLang": 1 / 3, "Triton": 1}),
    ],
    "The SASS": [
        Column("Registers", "registers"),
        Column("Spilled bytes", "spills", LEVEL),
        Column("Instructions", "size"),
        Column(
            "On the hot path",
            "hot",
            LEVEL,
            slack={workload.title: 1.1 for workload in [*BASIC.values(), WORKLOADS["nvfp4"]]},
        ),
    ],
    "The simulator's counts": [
        Column("PTX instructions run", "instructions"),
        Column("Tensor MFLOP", "tensor_flops", LEVEL, 10**6),
        Column("KiB moved", "bytes", LEVEL, 1024),
        Column("Bank conflicts", "conflicts", LEVEL),
    ],
}


def misses(column: Column, kernel: str, figures: dict[str, Json]) -> list[str]:
    """Against the peer that sets the lower bound."""
    ours = figures["Tilepp"][column.figure]
    slack = (column.slack or {}).get(kernel, 1)
    limits = {peer: limit for peer, limit in (column.limits or {}).items() if peer in figures}
    bounds = {peer: slack * limit * figures[peer][column.figure] for peer, limit in limits.items()}
    peer = min(bounds, key=bounds.__getitem__, default=None)
    if peer is None or ours <= bounds[peer]:
        return []
    theirs = figures[peer][column.figure]
    name = column.figure.replace("hot", "hot path").replace("_", " ")
    if not theirs:
        return [f"{name}, where {peer} has none"]
    return [f"{name} {ours / theirs:.{4 if 1 < ours / theirs < 1.01 else 2}f} of {peer}'s"]


def cell(column: Column, figures: dict[str, Json]) -> str:
    return " / ".join(
        f"{figures[name][column.figure] / column.unit:.0f}" if name in figures else "-" for name in COMPILERS
    )


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def render(rows: Rows) -> tuple[str, int]:
    """The tables, and how many targets they miss."""
    lines = [f"Each cell gives {' / '.join(COMPILERS)}."]
    missed = 0
    for title, columns in TABLES.items():
        heads = ["Kernel", "For", *(column.title for column in columns), "Targets"]
        lines += ["", f"**{title}**", "", line(heads), line("---" for _ in heads)]
        for (kernel, arch), figures in rows.items():
            if any(c.figure not in figures[name] for c in columns for name in figures):
                continue
            cells = [cell(column, figures) for column in columns]
            lost = [miss for column in columns for miss in misses(column, kernel, figures)]
            missed += len(lost)
            lines.append(line([kernel, f"`{arch}`", *cells, f"**missed**: {', '.join(lost)}" if lost else "met"]))
    return "\n".join(lines), missed
