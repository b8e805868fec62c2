"""Markdown tables on standard output."""

from collections.abc import Iterable, Sequence


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def line(cells: Iterable[object]) -> str:
        return (
            "| " + " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells) + " |"
        )

    print(f"\n{title}\n\n{line(header)}\n{line(['---'] * len(header))}")
    for row in rows:
        print(line(row), flush=True)
