"""Pictures of a run: both eyes with the marker, the network's depth, and the path on a map."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stereonav.bundle import DEMO_NOTICE
from stereonav.files import replacing
from stereonav.policy.decision import Decision
from stereonav.runtime.events import FrameTaken
from stereonav.runtime.interfaces import Pose
from stereonav.runtime.poses import compose
from stereonav.sim.metrics import SUCCESS_WITHIN
from stereonav.sim.world import Simulation

_PANEL, _MAP_WIDTH, _GAP, _TOP, _BOTTOM = 192, 256, 10, 60, 38
_PAPER, _INK, _FAINT, _NOTICE = "#14171c", "#f0f0f0", "#a0a8b4", "#ffc857"
_FLOOR, _CRATE, _PATH, _TARGET = "#2c313a", "#b9aa46", "#4cc9f0", "#ff0000"
_SMOOTHING = 3  # Pillow draws jagged lines, so the map is drawn larger and shrunk.
_ARROW = ((0.4, 0.0), (-0.25, 0.25), (-0.1, 0.0), (-0.25, -0.25))
_FARTHEST = 8.0
_FRAME_MS, _LAST_FRAME_MS = 220, 2000


class Moment(NamedTuple):
    """A frame, and the decision at it with depth."""

    taken: FrameTaken
    decision: Decision


def save_picture(path: Path, world: Simulation, moment: Moment, verdict: str) -> None:
    """One moment, with the whole path."""
    status = f"{verdict}. The images are from step {moment.taken.step}, at the arrow."
    with replacing(path) as draft:
        _sheet(world, moment, world.clock.now(), status).save(draft, "PNG")


def save_animation(path: Path, world: Simulation, moments: Sequence[Moment], verdict: str) -> None:
    statuses = [*(str(moment.decision) for moment in moments[:-1]), verdict]
    sheets = [_sheet(world, m, m.taken.time, status) for m, status in zip(moments, statuses, strict=True)]
    # With one palette and no dithering, whatever stands still is stored once.
    pixels = np.vstack([np.asarray(sheet) for sheet in sheets])
    palette = Image.fromarray(pixels).quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (sheet.quantize(palette=palette, dither=Image.Dither.NONE) for sheet in sheets)
    durations = [_FRAME_MS] * len(rest) + [_LAST_FRAME_MS]
    with replacing(path) as draft:
        first.save(draft, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def _sheet(world: Simulation, moment: Moment, until: float, status: str) -> Image.Image:
    left, right = moment.taken.frame
    panels = {
        f"Left eye, {len(left)} x {len(left)}": _enlarged(left),
        "Right eye; the target is red": _enlarged(right),
        "Predicted depth; near is bright": _enlarged(_coloured(world, moment.decision)),
        f"Path; success is within {SUCCESS_WITHIN} m": _map(world, world.pose_at(moment.taken.time), until),
    }
    width = _GAP + sum(panel.width + _GAP for panel in panels.values())
    sheet = Image.new("RGB", (width, _TOP + _PANEL + _BOTTOM), _PAPER)
    draw, small, large = ImageDraw.Draw(sheet), ImageFont.load_default(13), ImageFont.load_default(16)
    draw.text((_GAP, _GAP), DEMO_NOTICE, _NOTICE, large)
    for index, (title, panel) in enumerate(panels.items()):
        x = _GAP + index * (_PANEL + _GAP)
        draw.text((x, _TOP - _GAP // 2), title, _FAINT, small, anchor="ld")
        sheet.paste(panel, (x, _TOP))
    draw.text((_GAP, _TOP + _PANEL + _GAP), status, _INK, large)
    return sheet


def _enlarged(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels).resize((_PANEL, _PANEL), Image.Resampling.NEAREST)


def _coloured(world: Simulation, decision: Decision) -> np.ndarray:
    # From the disparity, because `depth` leaves out the strip that the right eye cannot see.
    assert decision.disparity is not None
    lens = world.camera.calibration
    metres = lens.fx * lens.baseline / decision.disparity.clip(min=lens.fx * lens.baseline / _FARTHEST)
    nearness = (255 * (1 - metres / _FARTHEST)).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(nearness, cv2.COLORMAP_MAGMA), cv2.COLOR_BGR2RGB)


def _map(world: Simulation, robot: Pose, until: float) -> Image.Image:
    room = world.room
    image = Image.new("RGB", (_MAP_WIDTH * _SMOOTHING, _PANEL * _SMOOTHING), _PAPER)
    scale, draw = min(image.width / room.size[0], image.height / room.size[1]), ImageDraw.Draw(image)

    def at(x: float, y: float) -> tuple[float, float]:
        return x * scale, (room.size[1] - y) * scale

    def around(x: float, y: float, radius: float) -> list[tuple[float, float]]:
        return [at(x - radius, y + radius), at(x + radius, y - radius)]

    draw.rectangle([at(0, room.size[1]), at(room.size[0], 0)], _FLOOR)
    for x0, y0, x1, y1, _ in room.crates:
        draw.rectangle([at(x0, y1), at(x1, y0)], _CRATE)
    draw.ellipse(around(*room.target, SUCCESS_WITHIN), outline=_FAINT, width=_SMOOTHING)
    draw.ellipse(around(*room.target, 0.15), _TARGET)
    draw.ellipse(around(room.start.x, room.start.y, 0.12), _PATH)
    path = [at(*world.pose_at(time)[:2]) for time in np.linspace(0, until, 2 + int(2 * until))]
    draw.line(path, _PATH, 2 * _SMOOTHING, joint="curve")
    draw.polygon([at(*compose(robot, Pose(x, y, 0.0))[:2]) for x, y in _ARROW], _INK)
    return image.reduce(_SMOOTHING)
