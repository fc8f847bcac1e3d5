"""A paper's table with measured figures beside the published ones, and its two layouts."""

from dataclasses import dataclass
from typing import Any

# With more columns than this, a row's measured figures go above its published ones.
_MOST_PAIRS = 4


@dataclass(frozen=True)
class ComparedRow:
    label: tuple[str, ...]
    measured: tuple[float | None, ...]
    published: tuple[str, ...]
    quoted: bool  # another author's result
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Grid:
    """Cells as text: a heading row and the rest. The first `labels` columns are not numbers."""

    rows: list[list[str]]
    labels: int


@dataclass(frozen=True)
class Comparison:
    title: str
    warnings: tuple[str, ...]  # to be read before the figures
    labels: tuple[str, ...]
    columns: tuple[str, ...]
    decimals: tuple[int, ...]  # of each column's measured figures
    rows: tuple[ComparedRow, ...]
    notes: tuple[str, ...]

    def paired(self) -> Grid:
        """One line a row, with two cells for each column."""
        heading = [f"{name} {side}" for name in self.columns for side in ("measured", "published")]
        rows = [[*self.labels, *heading]]
        for row in self.rows:
            pairs = zip(self._measured(row), row.published, strict=True)
            rows.append([*row.label, *(cell for pair in pairs for cell in pair)])
        return Grid(rows, len(self.labels))

    def for_reading(self) -> Grid:
        """The layout that fits a page, with quoted rows marked."""
        if len(self.columns) <= _MOST_PAIRS:
            grid = self.paired()
            for cells, row in zip(grid.rows[1:], self.rows, strict=True):
                cells[0] += " (quoted)" * row.quoted
            return grid
        rows = [[*self.labels, "Source", *self.columns]]
        for row in self.rows:
            if row.quoted:
                rows.append([*row.label, "quoted", *row.published])
            else:
                rows.append([*row.label, "measured", *self._measured(row)])
                rows.append([*[""] * len(row.label), "published", *row.published])
        return Grid(rows, len(self.labels) + 1)

    def footnotes(self) -> list[str]:
        """The rows' notes, each said once and naming its rows, then the table's own."""
        ours = [row for row in self.rows if not row.quoted]
        lines = []
        for note in dict.fromkeys(note for row in self.rows for note in row.notes):
            rows = [row for row in self.rows if note in row.notes]
            lines.append(note if rows == ours else f"{', '.join(map(_name, rows))}: {note}")
        if len(ours) < len(self.rows):
            lines.append("Quoted rows are other authors' results, copied from the paper.")
        return [*lines, *self.notes]

    def as_json(self) -> dict[str, Any]:
        rows = [
            {
                "label": dict(zip(self.labels, row.label, strict=True)),
                "quoted": row.quoted,
                "measured": dict(zip(self.columns, row.measured, strict=True)),
                "published": dict(zip(self.columns, map(float, row.published), strict=True)),
                "notes": list(row.notes),
            }
            for row in self.rows
        ]
        texts = {"title": self.title, "warnings": list(self.warnings), "notes": self.footnotes()}
        return texts | {"rows": rows}

    def _measured(self, row: ComparedRow) -> list[str]:
        cells = zip(row.measured, self.decimals, strict=True)
        return ["" if value is None else f"{value:.{decimals}f}" for value, decimals in cells]


def _name(row: ComparedRow) -> str:
    first, *rest = row.label
    return f"{first} ({', '.join(rest)})" if rest else first
