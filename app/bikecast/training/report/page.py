"""The report as one HTML file that opens anywhere, with no network."""

from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from bikecast.training.report import charts
from bikecast.training.report.findings import Findings, Losses
from bikecast.training.report.sections import Section
from bikecast.training.report.wording import format_number

REPORT_FILE = "report.html"


def report_files(findings: Findings, version: str) -> dict[str, bytes]:
    """Returns the files that a version keeps of its report."""
    return {REPORT_FILE: render(findings, version)}


def render(findings: Findings, version: str) -> bytes:
    """Returns the report's HTML, with Plotly inside it."""
    sections = [*findings.sections, _loss_section(findings.losses)]
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = format_number
    page = templates.get_template("page.html").render(
        findings=findings,
        version=version,
        trained=f"{datetime.now(UTC):%Y-%m-%d} (UTC)",
        sections=sections,
        charts={f"{section.id}-chart": section.chart for section in sections if section.chart},
        plotly=get_plotlyjs(),
    )
    return page.encode()


def _loss_section(losses: Losses) -> Section:
    note = (
        "The loss is the error that training lowers, so both curves should fall. A held-out loss that rises while the"
        " training loss falls means that the network is learning its rows by heart."
    )
    return Section("losses", "Loss curves", "", [note], charts.loss_chart(losses))
