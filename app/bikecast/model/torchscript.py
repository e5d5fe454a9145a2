"""The only module that touches `torch.jit`, which works but warns that it is deprecated."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import torch
from torch import nn

from bikecast.errors import DamagedVersionError

MODEL_FILE, WEIGHTS_FILE = "model.pt", "weights.npz"


@contextmanager
def _no_deprecation_warning() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*torch\.jit\..* is (deprecated|not supported)")
        yield


def export(module: nn.Module, methods: tuple[str, ...] = ()) -> dict[str, bytes]:
    """Returns the scripted module with `methods` beside `forward`, and its plain weights, which migrations read."""
    for method in methods:
        torch.jit.export(getattr(type(module), method))
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    script, weights = io.BytesIO(), io.BytesIO()
    with _no_deprecation_warning():
        torch.jit.save(torch.jit.script(module.eval()), script)
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    np.savez(weights, **arrays)
    return {MODEL_FILE: _without_source_paths(script), WEIGHTS_FILE: weights.getvalue()}


def _without_source_paths(script: io.BytesIO) -> bytes:
    """The archive's debugging entries name the folders of whoever trained it, and serve only tracebacks."""
    stripped = io.BytesIO()
    with ZipFile(script) as source, ZipFile(stripped, "w") as target:
        for entry in source.infolist():
            if not entry.filename.endswith(".debug_pkl"):
                target.writestr(ZipInfo(entry.filename), source.read(entry))
    return stripped.getvalue()


def load(content: bytes) -> Any:
    """Loads a scripted module. That runs code, so pass only bytes whose checksum was verified."""
    try:
        with _no_deprecation_warning():
            module = torch.jit.load(io.BytesIO(content), map_location="cpu")
    except RuntimeError as error:
        raise DamagedVersionError(f"{MODEL_FILE} is not TorchScript that torch {torch.__version__} reads") from error
    return module


@contextmanager
def running() -> Iterator[None]:
    """Wraps calls to a loaded module. The graph optimiser would stall requests each time their shape changes."""
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        yield
