"""Calls the oracle's arithmetic through oracle_driver."""

import subprocess
from typing import NamedTuple

import numpy as np
from project import BUILD

DRIVER = BUILD / "tests/conformance/oracle_driver"
RULES = ["floor", "ceil", "rceil", "even"]


def drive(data: np.ndarray, *arguments: str) -> bytes:
    return subprocess.run([DRIVER, *arguments], input=data.tobytes(), capture_output=True, check=True).stdout


def codes_of(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}").astype(np.uint64)


def cast(source: str, target: str, codes: np.ndarray) -> np.ndarray:
    return np.frombuffer(drive(codes.astype(np.uint64), "cast", source, target), np.uint64).reshape(codes.shape)


def decode(name: str, codes: np.ndarray) -> np.ndarray:
    return cast(name, "f64", codes).view(np.float64)


def encode(name: str, values: list[float] | np.ndarray) -> np.ndarray:
    return cast("f64", name, codes_of(np.asarray(values, np.float64)))


class Quantized(NamedTuple):
    """Codes, with one row for each group."""

    outer: int
    scales: np.ndarray
    zeros: np.ndarray
    elements: np.ndarray


def quantize(
    groups: np.ndarray, element: str, scale: str, zero: str = "-", rule: str = "floor", outer: bool = False
) -> Quantized:
    arguments = [element, scale, zero, str(RULES.index(rule)), str(groups.shape[1]), *["outer"] * outer]
    codes = np.frombuffer(drive(groups.astype(np.float64), "quantize", *arguments), np.uint64)
    rows = codes[1:].reshape(len(groups), -1)
    return Quantized(int(codes[0]), rows[:, 0], rows[:, 1], rows[:, 2:])
