"""Every size and constant of the network. The defaults are those of the released checkpoint."""

import math
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class _Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class VitConfig(_Config):
    width: int = 1024
    depth: int = 24
    heads: int = 16
    mlp_ratio: float = 4
    patch: int = 14


class StructureConfig(_Config):
    vit: VitConfig = VitConfig(depth=23)
    border: int = 35
    registers: int = 4
    hidden: int = 1536
    weight: float = 0.6


class MonoConfig(_Config):
    vit: VitConfig = VitConfig()
    trained_grid: int = 37
    layers: tuple[int, int, int, int] = (4, 11, 17, 23)
    projections: tuple[int, int, int, int] = (256, 512, 1024, 1024)
    features: int = 256


class GeometryConfig(_Config):
    mono: MonoConfig = MonoConfig()
    pyramid_widths: tuple[int, int, int, int] = (48, 96, 160, 304)
    pyramid_depths: tuple[int, int, int, int] = (3, 3, 9, 3)
    pyramid_global_blocks: tuple[int, int, int, int] = (0, 1, 1, 1)
    pyramid_heads: int = 8
    disparities: int = 104
    cosine_groups: int = 8
    projected: int = 12
    volume: int = 28
    axial_kernel: int = 17
    attention_layers: int = 4
    attention_pieces: int = 4
    weight: float = 0.2

    @property
    def feature_widths(self) -> tuple[int, int, int, int]:
        """Channels of the stereo features at 1/4, 1/8, 1/16 and 1/32 of the image."""
        e4, e8, e16, e32 = self.pyramid_widths
        return 2 * e4 + self.mono.features // 2, 2 * e8, 2 * e16, e32


class DepthConfig(_Config):
    context_widths: tuple[int, int] = (64, 96)
    hidden: int = 128
    stem: int = 32
    radius: int = 4
    classifier_kernel: int = 7
    iterations: int = 4
    valid_metres: float = 5


class LanguageConfig(_Config):
    vocabulary: int = 151936
    width: int = 2048
    mlp: int = 6144
    layers: int = 28
    heads: int = 16
    kv_heads: int = 8
    head_size: int = 128
    qk_norm: bool = True
    eps: float = 1e-6
    rope_theta: float = 1e6
    max_tokens: int = 4096

    @model_validator(mode="before")
    @classmethod
    def _without_retired_keys(cls, stored: Any) -> Any:
        """Bundles of formats 1 and 2 say how their decoder was cut, which their graphs show anyway."""
        if isinstance(stored, dict):
            return {key: value for key, value in stored.items() if key != "layers_per_graph"}
        return stored


class PromptConfig(_Config):
    """The checkpoint's input format, its misspellings included."""

    opening: str = (
        "<|im_start|>system\nYou are a visual language navigation model, and your should go to the locations "
        "to complete the given task. Compare the observation and instruction to infer your current progress, "
        "and then select the correct direction from the candidates to go to the target location and finish "
        "the task.<|im_end|>\n<|im_start|>user\n"
    )
    no_history: str = "This is the initial timestep, so no historical observations is available.\n"
    frame_open: str = "<img>"
    frame_close: str = "</img>\n"
    before_instruction: str = (
        "These images are your historical observations and your current observation.\n Your task is to "
    )
    after_instruction: str = (
        " \n You should take four of the following actions:\n"
        " move forward\n turn left\n turn right\n stop here."
    )
    ending: str = "<|im_end|>\n<|im_start|>assistant\n"


class CameraConfig(_Config):
    """The camera that the model was trained with."""

    size: int = 448
    fov_degrees: float = 79
    baseline: float = 0.1
    marker_radius: int = 5

    @property
    def focal(self) -> float:
        return self.size / 2 / math.tan(math.radians(self.fov_degrees / 2))


class ModelConfig(_Config):
    demo: bool = False
    camera: CameraConfig = CameraConfig()
    semantic: VitConfig = VitConfig()
    structure: StructureConfig = StructureConfig()
    geometry: GeometryConfig = GeometryConfig()
    depth: DepthConfig = DepthConfig()
    language: LanguageConfig = LanguageConfig()
    prompt: PromptConfig = PromptConfig()
    norm_groups: int = 32
    history: int = 8
    plan: int = 4

    @property
    def grid(self) -> int:
        """A frame's tokens form a square of this side."""
        return self.camera.size // self.semantic.patch // 2

    @property
    def frame_tokens(self) -> int:
        return self.grid**2

    @property
    def volume_margin(self) -> int:
        """Zeros around the cost volume, so that three halvings end at `grid`."""
        return (8 * self.grid - self.camera.size // 4) // 2
