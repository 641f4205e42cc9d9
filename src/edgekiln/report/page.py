"""The report as one HTML page that needs no script and no network."""

from importlib import resources
from pathlib import PurePath
from xml.etree.ElementTree import Element, tostring

from edgekiln.report.findings import Report
from edgekiln.report.markup import tag
from edgekiln.report.plots import bars
from edgekiln.report.tables import Table, all_layers, overview, tables, worst

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def as_html(report: Report) -> str:
    title, style = f"{PurePath(report.model).name} in int8", tag("style")
    style.text = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        style,
    )
    totals, outputs, *others = map(_section, tables(report))
    everything = all_layers(report)
    body = tag(
        "body",
        tag("h1", title),
        tag("p", "Written to ", tag("code", report.output), kind="note"),
        *(tag("p", tag("strong", "Warning. "), text, kind="warning") for text in report.warnings),
        *(tag("p", line) for line in overview(report)),
        totals,
        outputs,
        _plots(report),
        *others,
        tag("details", tag("summary", everything.title), _table(everything)),
    )
    page = tostring(tag("html", head, body, lang="en"), "unicode", method="html")
    return f"<!DOCTYPE html>\n{page}\n"


def _plots(report: Report) -> Element:
    layers, marked = report.layers, worst(report)
    keys = [tag("span", "worst own error", kind="key worst")]
    keys += [tag("span", "stays float", kind="key float")] * any(x.reason for x in layers)
    return tag(
        "section",
        tag("h2", "Layer by layer"),
        tag("p", "In running order. Point at a bar for its name.", *keys, kind="note"),
        bars("Own error", layers, [x.own_error for x in layers], marked),
        bars("Accumulated error", layers, [x.accumulated_error for x in layers], marked),
        bars("Input values clipped", layers, [x.clipped for x in layers], marked),
    )


def _section(table: Table) -> Element:
    notes = [tag("p", table.note, kind="note")] if table.note else []
    return tag("section", tag("h2", table.title), _table(table), *notes)


def _table(table: Table) -> Element:
    kinds = ["number" if heading.startswith(">") else "words" for heading in table.headings]

    def row(name: str, cells: list[str]) -> Element:
        return tag("tr", *(tag(name, x, kind=kind) for x, kind in zip(cells, kinds, strict=True)))

    head = tag("thead", row("th", [heading.removeprefix(">") for heading in table.headings]))
    body = tag("tbody", *(row("td", list(cells)) for cells in table.rows))
    return tag("table", head, body, kind="numbered" if table.headings[0] == ">#" else "")
