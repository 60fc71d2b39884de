"""Saves the .npy fixtures of this folder with NumPy itself. They are committed, so the tests need no NumPy."""

from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
COUNTING = np.arange(24).reshape(2, 3, 4)

for name, array in {
    "int64": COUNTING,
    "float64": COUNTING.astype("f8"),
    "float32": COUNTING.astype("f4"),
    "float16": COUNTING.astype("f2"),
    "longdouble": COUNTING.astype(np.longdouble),
    "uint8": COUNTING.astype("u1"),
    "big_endian": COUNTING.astype(">i2"),
    "fortran": np.asfortranarray(COUNTING.astype("f4")),
    "fortran_big_endian": np.asfortranarray(COUNTING.astype(">f8")),
    "bool": np.array([True, False, True]),
    "scalar": np.float32(2.5),
    "empty": np.zeros((0, 3), "f4"),
    "extremes": np.array([[0, -1], [2**31, 5]]),
    "fractions": np.array([1.0, 2.5]),
    "complex": np.array([1j]),
    "strings": np.array(["a"]),
    "objects": np.array([None]),
    "records": np.zeros(1, [("a", "f4")]),
}.items():
    np.save(HERE / name, array)
for version in (2, 3):
    with (HERE / f"version{version}.npy").open("wb") as file:
        np.lib.format.write_array(file, COUNTING.astype("f4"), (version, 0))
np.savez(HERE / "archive", x=np.zeros(1))
