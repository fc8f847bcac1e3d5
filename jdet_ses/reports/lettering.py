"""Users' names as text in figures: never markup, and in a font that has their letters."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from jdet_ses.reports.tables import printable

_LONGEST = 32


def short(name: str) -> str:
    """A name that leaves room for the chart. Both ends stay, since either may tell two apart."""
    name = printable(name)
    half = _LONGEST // 2
    return name if len(name) <= _LONGEST else f"{name[:half]}…{name[1 - half :]}"


def add_legend(
    owner: Axes | Figure, handles: Sequence[Artist], names: Sequence[str], **style: Any
) -> None:
    """matplotlib's own reads `$` as maths, and may leave out a name that starts with `_`."""
    legend = owner.legend(handles, [""] * len(handles), frameon=False, **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=short(name), parse_math=False)


def choose_fonts(figure: Figure) -> bool:
    """Give each text the installed fonts that its letters need. False if some have none."""
    complete = True
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            families = list(dict.fromkeys(map(_family_with, text.get_text().replace("\n", ""))))
            complete &= None not in families
            text.set_fontfamily([*text.get_fontfamily(), *filter(None, families)])
    return complete


def spell_out_missing_letters(figure: Figure) -> None:
    """Write code points for letters that no font has, which would all be drawn alike."""

    def spelt(text: str) -> str:
        return "".join(c if c.isascii() or _family_with(c) else ascii(c)[1:-1] for c in text)

    # Tick labels are set again from their axis whenever it is drawn.
    for axis in figure.findobj(Axis):
        names = [label.get_text() for label in axis.get_ticklabels()]
        if (changed := list(map(spelt, names))) != names:
            axis.set_ticklabels(changed)
    for text in figure.findobj(Text):
        text.set_text(spelt(text.get_text()))


@cache
def _family_with(letter: str) -> str | None:
    """The default font's name if it has the letter, or else the first installed one's that does."""
    default = get_font(findfont(FontProperties()))
    if default.get_char_index(ord(letter)):
        return default.family_name
    for entry in fontManager.ttflist:
        if entry.style != "normal" or entry.name.startswith("Last Resort"):  # has only placeholders
            continue
        try:
            if get_font(entry.fname).get_char_index(ord(letter)):
                return entry.name
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
    return None
