"""MONAI, which the tests and the benchmarks compare with."""

from unittest import mock

import torch

# MONAI 1.6 decorates a class that we never use with this, which torch has dropped.
with mock.patch.object(torch.jit, "interface", create=True):
    import monai

__all__ = ["monai"]
