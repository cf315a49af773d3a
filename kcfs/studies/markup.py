"""Tables in Markdown and LaTeX, in which any text stays text."""

import re
from collections.abc import Sequence

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # arguments, after a row's end
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def markdown_text(text: str) -> str:
    """Escapes text for Markdown, and puts it on one line."""
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    """Escapes text for LaTeX, and puts it on one line."""
    return " ".join(text.split()).translate(_LATEX)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """A Markdown table of rows, the first of which is the header."""
    header, *body = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
    return "\n".join([header, "|---" + "|--:" * (len(rows[0]) - 1) + "|", *body])


def latex_table(rows: Sequence[Sequence[str]], caption: str) -> str:
    """A booktabs table of rows, the first of which is the header, scaled to the line's width."""
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    lines = [
        r"\begin{table}",
        rf"\caption{{{latex_text(caption)}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)
