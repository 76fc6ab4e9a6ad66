"""A comparison as one web page, with no script and nothing to fetch.

The page is built as a tree of elements, so all text in it is escaped.
"""

import base64
from xml.etree.ElementTree import Element, SubElement, tostring

from rlcli import text
from rlcli.analysis.findings import Findings
from rlcli.analysis.tasks import Task
from rlcli.reports import comparison_figure, tables
from rlcli.reports.style import render

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# Scoped to .rlcli, since a notebook shows the same markup inside its own page.
_CSS = """
.rlcli { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: auto; padding: 1rem;
  overflow-wrap: anywhere; }
.rlcli h1 { font-size: 1.5em; margin: .5em 0; }
.rlcli h2 { font-size: 1.25em; margin: 1.6em 0 .4em; }
.rlcli h3 { font-size: 1em; margin: 1.6em 0 .3em; }
.rlcli .verdict { font-size: 1.1em; padding: .7em 1em; border-left: 4px solid #888; background: #8881; }
.rlcli .won { border-color: #009E73; background: #009E7318; }
.rlcli .notes { padding: .7em 1em .7em 2em; border-left: 4px solid #E69F00; background: #E69F0018; }
.rlcli .caption { font-size: .87em; opacity: .75; margin: .4em 0; }
.rlcli .scroll, .rlcli pre { overflow-x: auto; }
.rlcli pre { padding: .7em 1em; background: #8881; }
.rlcli table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
.rlcli th, .rlcli td { padding: .3em .7em; border-bottom: 1px solid #8884; text-align: left; }
.rlcli td { white-space: pre-wrap; }
.rlcli thead th { border-bottom-color: #888; vertical-align: bottom; }
.rlcli .numeric td, .rlcli .numeric thead th + th { text-align: right; }
.rlcli tbody th, .rlcli .numeric td { white-space: nowrap; }
.rlcli figure { margin: 1.5em 0; }
.rlcli img { width: 100%; max-width: 52rem; padding: .5em; box-sizing: border-box; background: #fff; }
.rlcli summary { margin: 1.6em 0 .3em; font-weight: bold; cursor: pointer; }
"""


def _add(parent: Element, tag: str, content: str = "", css: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes | ({"class": css} if css else {}))
    element.text = content
    return element


def _add_table(parent: Element, table: tables.Table) -> None:
    grid = _add(_add(parent, "div", css="scroll"), "table", css="numeric" if table.numeric else "")
    if table.header:
        header = _add(_add(grid, "thead"), "tr")
        for cell in table.header:
            _add(header, "th", cell, scope="col")
    body = _add(grid, "tbody")
    for name, *cells in table.rows:
        row = _add(body, "tr")
        _add(row, "th", name, scope="row")
        for cell in cells:
            _add(row, "td", cell)
    if table.caption:
        _add(parent, "p", table.caption, "caption")


def _add_verdict(parent: Element, sentence: str, winner: str | None) -> None:
    _add(parent, "p", sentence, "verdict won" if winner else "verdict")


def _add_figure(parent: Element, task: Task) -> None:
    picture = base64.b64encode(render(comparison_figure.draw([task]), "svg")).decode()
    curves = tables.curve_title(task, comparison_figure.MAX_GROUPS)
    caption = f"{curves}, and each seed's {tables.score_name(task)}."
    frame = _add(parent, "figure")
    _add(frame, "img", src=f"data:image/svg+xml;base64,{picture}", alt=f"Learning curves on {task.name}")
    _add(frame, "figcaption", caption, "caption")


def _add_task(parent: Element, task: Task, with_verdict: bool) -> None:
    _add(parent, "h2", task.name)
    if with_verdict:
        _add_verdict(parent, task.verdict.sentence, task.verdict.winner)
    _add_table(parent, tables.summary(task))
    _add_figure(parent, task)
    for table in tables.details(task):
        _add(parent, "h3", table.title)
        _add_table(parent, table)
    if task.verdict.commands:
        _add(parent, "h3", "To settle it")
        _add(parent, "pre", "\n".join(map(text.printable, task.verdict.commands)))
    shared = _add(parent, "details")
    _add(shared, "summary", "Settings in common")
    _add_table(shared, tables.shared_settings(task))


def _report(findings: Findings, title: str = "") -> Element:
    report = Element("div", {"class": "rlcli"})
    _add(report, "style", _CSS)
    if title:
        _add(report, "h1", title)
    _add_verdict(report, findings.verdict, findings.winner)
    if findings.notes:
        notes = _add(report, "ul", css="notes")
        for note in findings.notes:
            _add(notes, "li", note)
    if findings.aggregate:
        table = tables.across_environments(findings.aggregate)
        _add(report, "h2", table.title)
        _add_table(report, table)
    for task in findings.tasks:
        _add_task(report, task, with_verdict=len(findings.tasks) > 1 and len(task.standings) > 1)
    return report


def fragment(findings: Findings) -> str:
    return tostring(_report(findings), "unicode", method="html")


def document(findings: Findings) -> str:
    title = f"Comparison of {text.listing([group.name for group in findings.groups], 3)}"
    page = Element("html", lang="en")
    head = _add(page, "head")
    _add(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    SubElement(head, "meta", name="color-scheme", content="light dark")
    _add(head, "title", title)
    _add(page, "body").append(_report(findings, title))
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n"
