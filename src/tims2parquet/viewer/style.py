"""What the report and the viewer share: templates, colours, and the look of a plot."""

from typing import Any

from bokeh.models import CustomJSTickFormatter
from bokeh.plotting import figure
from jinja2 import Environment, PackageLoader

#: Whatever a template is given stays text, unless it is marked as markup.
TEMPLATES = Environment(loader=PackageLoader("tims2parquet.viewer", "pages"), autoescape=True)
#: The browser itself refuses to load anything from elsewhere.
CONTENT_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"

COLOURS = ["#2166c4", "#e07b12", "#1a9870", "#a347ba", "#2aa9d2", "#8a6236", "#dd5f9c", "#7f8f1e"]
COLOURS += ["#3d3f8f", "#c9a400"]
INK, MUTED, RULE, ALERT, UNKNOWN = "#1d2733", "#5f6b7a", "#dde2e9", "#cc2f2f", "#9aa4b1"
FONT = "system-ui, sans-serif"
#: Longer time axes are in minutes.
LONGEST_IN_SECONDS = 300

_COUNTS = """
const [size, letter] = [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"]].find(
    ([size]) => Math.abs(tick) >= size) ?? [1, ""];
return Number((tick / size).toPrecision(6)) + letter;
"""


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def count_format() -> CustomJSTickFormatter:
    """Ticks such as 250k and 1.5M."""
    return CustomJSTickFormatter(code=_COUNTS)


def plot(x_label: str = "", y_label: str = "", **options: Any) -> Any:
    """A plot without a toolbar or tools."""
    defaults = {"tools": "", "toolbar_location": None, "outline_line_color": None}
    made = figure(x_axis_label=x_label, y_axis_label=y_label, **defaults | options)
    look = {
        "axis_label_text_font": FONT,
        "axis_label_text_font_size": "12px",
        "axis_label_text_font_style": "normal",
        "axis_label_text_color": MUTED,
        "axis_label_standoff": 4,
        "major_label_text_font": FONT,
        "major_label_text_font_size": "11px",
        "major_label_text_color": MUTED,
        "axis_line_color": UNKNOWN,
        "major_tick_line_color": UNKNOWN,
        "major_tick_in": 0,
        "major_tick_out": 4,
        "minor_tick_line_color": None,
    }
    for axis in made.axis:
        axis.update(**look)
    made.xgrid.visible = False
    made.ygrid.grid_line_color = "#eef1f5"
    return made
