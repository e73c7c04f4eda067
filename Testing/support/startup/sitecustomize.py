"""Let all of a test run's processes share the detector's answers.

Dozens of tests analyse the same few scans, in workers and commands of their own, and over half of
each analysis is this one pure function. `conftest.py` puts this folder on their path.
"""

import hashlib
import os
import pickle
import sys
import tempfile
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path

VARIABLE = "LUNGCAD_TEST_ANSWERS"


def remembered(detect, window, trusted, detector, flip):
    from LungCADLib.inference.networks.runtime import CPU, has_bfloat16

    if detector._device != CPU:
        return detect(window, trusted, detector, flip)
    weights = [one.numpy() for one in detector._on_cpu.state_dict().values()]
    digest = hashlib.sha256(repr((window.grid.shape, flip, has_bfloat16(CPU))).encode())
    for array in (window.values, window.grid.corners_lps_mm(), trusted, *weights):
        digest.update(array.tobytes())
    path = Path(os.environ[VARIABLE], digest.hexdigest())
    if not path.exists():
        found = detect(window, trusted, detector, flip)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            pickle.dump(found, file)
        Path(file.name).replace(path)
    return pickle.loads(path.read_bytes())


class Remembering:
    """It waits for the import, so that a command which needs no torch loads none."""

    def find_spec(self, name, path, target=None):
        if name != "LungCADLib.inference.detection.candidates":
            return None
        spec = PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def run_and_wrap(module):
            run(module)
            module._detect_in_window = partial(remembered, module._detect_in_window)

        spec.loader.exec_module = run_and_wrap
        return spec


if VARIABLE in os.environ:
    sys.meta_path.insert(0, Remembering())
