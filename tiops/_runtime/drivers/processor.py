"""What this machine's processor can do."""

import platform

import numpy as np

_features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]

VECTOR_BITS = 512 if _features.get("AVX512F") else 256 if _features.get("AVX2") else 128
# Between float16 and float32. Elsewhere LLVM would call a library that Taichi does not link.
CONVERTS_HALVES: bool = _features.get("F16C") or platform.machine().lower() in ("arm64", "aarch64")
