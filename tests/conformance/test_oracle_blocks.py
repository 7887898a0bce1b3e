"""Holds the oracle's block formats to the gguf package and to ggml's own library, bit for bit."""

import ctypes

import gguf
import numpy as np
import pytest
from driver import codes_of, drive
from project import LLAMA

ENCODABLE = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "gguf_mxfp4", "gguf_nvfp4"]
BLOCKS = [*ENCODABLE, "q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_nl", "iq4_xs"]


def gguf_type(name: str) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType[name.removeprefix("gguf_").upper()]


@pytest.fixture(scope="module")
def ggml() -> ctypes.CDLL:
    return ctypes.CDLL(str(LLAMA / "lib/libggml-base.so"))


def call_on_row(function, source: np.ndarray, result: np.ndarray, count: int) -> np.ndarray:
    function(ctypes.c_void_p(source.ctypes.data), ctypes.c_void_p(result.ctypes.data), ctypes.c_int64(count))
    return result


def random_blocks(name: str) -> np.ndarray:
    return np.random.default_rng(1).integers(0, 256, 4000 * gguf.GGML_QUANT_SIZES[gguf_type(name)][1], np.uint8)


def assert_decodes_to(name: str, blocks: np.ndarray, wanted: np.ndarray) -> None:
    got = np.frombuffer(drive(blocks, "decode", name), np.float64).astype(np.float32)
    np.testing.assert_array_equal(
        *(codes_of(np.where(np.isnan(x), np.float32("nan"), x)) for x in (got, wanted))
    )


def samples() -> np.ndarray:
    rng = np.random.default_rng(2)
    spread = rng.standard_normal((4000, 64)) * 10.0 ** rng.uniform(-9, 5, (4000, 1))
    # Few significant bits put many values on ties, and give blocks equal extremes of both signs.
    coarse = [rng.integers(-top, top + 1, (1000, 64)) / 8 for top in (0, 15, 16, 32, 48, 51, 254, 8192)]
    return np.concatenate([spread, *coarse]).astype(np.float32)


def encoded(name: str, values: np.ndarray) -> np.ndarray:
    return np.frombuffer(drive(values.astype(np.float64), "encode", name), np.uint8)


@pytest.mark.parametrize("name", BLOCKS)
def test_decoding_matches_gguf(name: str) -> None:
    blocks = random_blocks(name)
    with np.errstate(all="ignore"):
        assert_decodes_to(name, blocks, gguf.dequantize(blocks, gguf_type(name)))


@pytest.mark.parametrize("name", BLOCKS)
def test_decoding_matches_ggml(name: str, ggml: ctypes.CDLL) -> None:
    blocks = random_blocks(name)
    values = np.empty(4000 * gguf.GGML_QUANT_SIZES[gguf_type(name)][0], np.float32)
    call_on_row(ggml[f"dequantize_row_{name.removeprefix('gguf_')}"], blocks, values, values.size)
    assert_decodes_to(name, blocks, values)


@pytest.mark.parametrize("name", [name for name in ENCODABLE if name != "gguf_nvfp4"])  # gguf has no quantizer
def test_encoding_matches_gguf(name: str) -> None:
    values = samples()
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(encoded(name, values), gguf.quantize(values, gguf_type(name)).ravel())


@pytest.mark.parametrize("name", ENCODABLE)
def test_encoding_matches_ggml(name: str, ggml: ctypes.CDLL) -> None:
    values = samples()
    got = encoded(name, values)
    function = ggml[f"quantize_row_{name.removeprefix('gguf_')}_ref"]
    np.testing.assert_array_equal(got, call_on_row(function, values, np.zeros_like(got), values.size))
