"""The basis of the language model's residual stream in the graphs."""

import numpy as np

from stereonav.model.language import LanguageModel


def rotate_language(model: LanguageModel) -> None:
    """Moves the loaded layers to the graphs' basis, which is the checkpoint's own."""


def unrotate(stream: np.ndarray) -> np.ndarray:
    """From the graphs' basis to the checkpoint's."""
    return stream
