"""The rows of a comparison, as a Markdown table and as a chart."""

import json
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path


@dataclass(frozen=True)
class Row:
    work: str
    rival: str
    unit: str  # "ms", "GB", "% error", or a rate such as "images/s"
    ours: float
    theirs: float
    headline: bool = True  # the chart leaves out the others, which are single layers

    @property
    def ratio(self) -> float:
        """Above 1 where ringtrain is faster, takes less memory or is nearer the exact result."""
        return self.theirs / self.ours if self.unit in ("ms", "GB", "% error") else self.ours / self.theirs

    def markdown(self) -> str:
        ours, theirs = (f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" for value in (self.ours, self.theirs))
        return f"| {self.work} | {self.rival} | {self.unit} | {ours} | {theirs} | {self.ratio:.2f}x |"


TABLE_HEAD = "| Work | Against | Unit | ringtrain | PyTorch | Speed |\n|---|---|---|--:|--:|--:|"

WIDTH, LABEL_WIDTH, BAR_WIDTH, TOP, LINE = 900, 450, 390, 62, 24


def chart_bar(row: Row, y: int, scale: float) -> str:
    colour, length = "#2a7ab0" if row.ratio >= 1 else "#d1782e", row.ratio * scale
    return (
        f'<text x="{LABEL_WIDTH - 8}" y="{y + 13}" text-anchor="end">{escape(f"{row.work}, over {row.rival}")}</text>'
        f'<rect x="{LABEL_WIDTH}" y="{y}" width="{length:.1f}" height="{LINE - 7}" fill="{colour}"/>'
        f'<text x="{LABEL_WIDTH + max(length, scale) + 6:.1f}" y="{y + 13}">{row.ratio:.2f}x</text>'
    )


def chart(rows: list[Row], caption: str) -> str:
    scale = BAR_WIDTH / max([1.0, *(row.ratio for row in rows)])
    bottom, even = TOP + LINE * len(rows), LABEL_WIDTH + scale
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}" '
            'font-family="sans-serif" font-size="13" fill="#222">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="16" y="24" font-size="16" font-weight="bold">Speed of ringtrain, relative to PyTorch</text>',
            f'<text x="16" y="44" fill="#666">{escape(caption)}</text>',
            *(chart_bar(row, TOP + LINE * i, scale) for i, row in enumerate(rows)),
            f'<path d="M{even:.1f} {TOP - 4}V{bottom}" stroke="#222" stroke-dasharray="3 3"/>',
            f'<text x="{even:.1f}" y="{bottom + 16}" text-anchor="middle">equal</text>',
            "</svg>\n",
        ]
    )


class Results:
    """Prints each row as it comes and rewrites the files, so that a run that is cut short keeps what it has."""

    def __init__(self, folder: Path, caption: str) -> None:
        self.folder, self.caption = folder, caption
        self.rows: dict[tuple[str, str], Row] = {}
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{caption}\n\n{TABLE_HEAD}", flush=True)

    def add(self, row: Row) -> None:
        self.rows[row.work, row.rival] = row
        print(row.markdown(), flush=True)
        rows = list(self.rows.values())
        table = "\n".join([self.caption, "", TABLE_HEAD, *(row.markdown() for row in rows), ""])
        document = {"version": 1, "caption": self.caption, "rows": [asdict(row) for row in rows]}
        (self.folder / "compare.md").write_text(table)
        (self.folder / "compare.svg").write_text(chart([row for row in rows if row.headline], self.caption))
        (self.folder / "compare.json").write_text(json.dumps(document, indent=1))


def merge(folder: Path, paths: list[Path]) -> None:
    """One table and chart from several runs' compare.json. A later row replaces an earlier one for the same work."""
    documents = [json.loads(path.read_text()) for path in paths]
    results = Results(folder, " ".join(dict.fromkeys(document["caption"] for document in documents)))
    for document in documents:
        for row in document["rows"]:
            results.add(Row(**row))
