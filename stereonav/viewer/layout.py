"""The viewer's panels, and the colours that go with them."""

import rerun as rr
import rerun.blueprint as rrb

from stereonav.actions import Action

RED, GREEN, BLUE, AMBER, WHITE = (
    (230, 70, 60),
    (70, 190, 110),
    (80, 150, 240),
    (240, 180, 60),
    (235, 235, 235),
)

_TIMINGS = {
    "inference": ("inference", GREEN),
    "before_inference": ("camera and queue", BLUE),
    "action": ("action, with any wait", AMBER),
}
# In the order of a velocity's parts, and then the tilt.
MOTION = {"forward": GREEN, "left": BLUE, "turn": AMBER, "tilt": RED}
_MOTION_TITLE = "Commanded: forward (green), left (blue), turn (amber); tilt (red)"
_SECONDS_TITLE = "Seconds: inference (green), camera and queue (blue), action (amber)"
_PROBABILITIES_TITLE = "Probabilities: forward (green), left (blue), right (amber), stop (red)"
# With room for the labels at both ends.
_ZERO_TO_ONE = (-0.05, 1.1)


def probability_path(action: Action) -> str:
    return f"probabilities/{action.name.lower()}"


def send_layout(stream: rr.RecordingStream, timeline: str, depth_title: str) -> None:
    series = {
        probability_path(action): (action.text, colour)
        for action, colour in zip(Action, (RED, GREEN, BLUE, AMBER), strict=True)
    } | {f"seconds/{key}": style for key, style in _TIMINGS.items()}
    series |= {f"motion/{name}": (name, colour) for name, colour in MOTION.items()}
    for path, (name, colour) in series.items():
        stream.log(path, rr.SeriesLines(colors=colour, names=name), static=True)
        stream.log(path, rr.SeriesPoints(colors=colour, names=name, marker_sizes=2), static=True)
    pictures = rrb.Horizontal(
        rrb.Spatial2DView(origin="eyes/left", name="Left eye"),
        rrb.Spatial2DView(origin="eyes/right", name="Right eye"),
        rrb.Spatial2DView(origin="depth", name=depth_title),
        rrb.Spatial2DView(origin="floor", name="From above, in metres"),
        column_shares=[3, 3, 4, 3],
    )
    plots = rrb.Vertical(
        _plot("probabilities", _PROBABILITIES_TITLE, _ZERO_TO_ONE),
        _plot("motion", _MOTION_TITLE),
        _plot("seconds", _SECONDS_TITLE),
    )
    columns = rrb.TextLogColumns(text_log_columns=["loglevel", "body"])
    texts = rrb.Vertical(
        rrb.Horizontal(
            rrb.Tabs(
                rrb.TextDocumentView(origin="run", name="Run"),
                rrb.TextDocumentView(origin="setup", name="Setup"),
                active_tab=0,
            ),
            rrb.Spatial2DView(origin="hold", name="Last hold"),
        ),
        rrb.TextLogView(origin="events", name="Events", columns=columns),
        row_shares=[2, 3],
    )
    panels = rrb.Vertical(pictures, rrb.Horizontal(plots, texts, column_shares=[5, 6]), row_shares=[2, 3])
    time = rrb.TimePanel(timeline=timeline, state="collapsed")
    stream.send_blueprint(rrb.Blueprint(panels, time, collapse_panels=True))


def _plot(origin: str, title: str, span: tuple[float, float] | None = None) -> rrb.TimeSeriesView:
    """The title is the key, because Rerun draws its legend over the lines."""
    return rrb.TimeSeriesView(
        origin=origin,
        name=title,
        plot_legend=rrb.PlotLegend(visible=False),
        axis_x=rrb.TimeAxis(link="LinkToGlobal"),
        axis_y=rrb.ScalarAxis(range=span) if span else None,
    )
