"""PyTorch, or the command that installs it. Modules that need it import it from here."""

from evenhand.errors import InputError

try:
    import torch
    from torch import Tensor, nn
    from torch.nn import functional
except ImportError as error:
    raise InputError(
        "Click models and ONNX export need PyTorch. In Evenhand's folder, run: pip install '.[neural]'"
    ) from error

__all__ = ["Tensor", "functional", "nn", "torch"]
