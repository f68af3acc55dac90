"""Defines result tables and their Markdown, CSV and LaTeX output. Each format escapes the text of the cells."""

import re
from dataclasses import dataclass

from ...data_contracts.readers.csv_dialect import escape_formula

_LATEX_ESCAPES = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}


@dataclass(frozen=True)
class MetricCell:
    """A cell holds a measured metric value and the published value. Either may be `None`."""

    value: float | None = None
    interval: tuple[float, float] | None = None
    deviation: float | None = None
    published: float | None = None

    @property
    def value_text(self) -> str:
        deviation = "" if self.deviation is None else f" ± {self.deviation:.2f}"
        return "" if self.value is None else f"{self.value:.2f}{deviation}"

    @property
    def interval_text(self) -> str:
        return f"[{self.interval[0]:.1f}, {self.interval[1]:.1f}]" if self.interval else ""

    @property
    def published_text(self) -> str:
        return "" if self.published is None else f"({self.published:.2f})"

    def __str__(self) -> str:
        return " ".join(filter(None, (self.value_text, self.interval_text, self.published_text)))


Cell = str | int | MetricCell


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    columns: list[str]
    rows: list[list[Cell]]

    def build_records(self) -> list[dict[str, str]]:
        return [dict(zip(self.columns, map(str, row), strict=True)) for row in self.rows]

    def format_markdown(self) -> str:
        rows = [list(map(escape_markdown, self.columns)), ["---"] * len(self.columns)]
        rows += [[escape_markdown(cell) if isinstance(cell, str) else str(cell) for cell in row] for row in self.rows]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return f"## {escape_markdown(self.title)}\n\n{escape_markdown(self.caption)}\n\n{body}\n"

    def format_csv(self) -> str:
        """Return CSV with one numeric column per `MetricCell` field, so that a spreadsheet can compute with it."""
        import pandas as pd  # Imported lazily: the import is slow, and a crawl report needs only Markdown.

        rows = [
            [field for pair in zip(self.columns, row, strict=True) for field in _split_csv_columns(*pair)]
            for row in self.rows
        ]
        frame = pd.DataFrame(list(map(dict, rows))).dropna(axis="columns", how="all")
        return str(frame.to_csv(index=False, float_format="%.2f", lineterminator="\n"))

    def format_latex(self) -> str:
        def format_row(cells: list[Cell] | list[str]) -> str:
            return " & ".join(_escape_latex(str(cell)) for cell in cells) + r" \\"

        lines = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table*}", r"\centering"]
        lines += [rf"\caption{{{_escape_latex(f'{self.title}. {self.caption}')}}}"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}", r"\toprule", format_row(self.columns)]
        lines += [r"\midrule", *map(format_row, self.rows), r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
        return "\n".join(lines) + "\n"


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!~])", r"\\\1", " ".join(text.split()))


def _escape_latex(text: str) -> str:
    text = " ".join(text.split())
    return "".join(_LATEX_ESCAPES.get(char, "\\" + char if char in "&%$#_{}" else char) for char in text)


def _split_csv_columns(column: str, cell: Cell) -> list[tuple[str, object]]:
    if not isinstance(cell, MetricCell):
        return [(escape_formula(column), escape_formula(cell) if isinstance(cell, str) else cell)]
    low, high = cell.interval or (None, None)
    fields = {"": cell.value, " low": low, " high": high}
    fields |= {" seed deviation": cell.deviation, " published": cell.published}
    return [(escape_formula(column) + suffix, value) for suffix, value in fields.items()]
