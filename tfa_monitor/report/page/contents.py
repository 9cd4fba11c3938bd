"""What a page shows, and how its figures are sorted into sections."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tfa_monitor.analysis.findings import Finding, Verdict
from tfa_monitor.report.facts import Alert, Fact, Tile
from tfa_monitor.report.page.figure import Grid, ReportFigure, Section
from tfa_monitor.report.page.figure_files import Picture
from tfa_monitor.report.page.output_folder import figure_file
from tfa_monitor.report.table import Table

_ALWAYS_OPEN = (Section.RESULTS, Section.DESIGNS, Section.INFO)
_OPEN_IF_SHORT = (Section.CHECKPOINTS, Section.LEARNING, Section.POLICY)
_MAX_SHORT_PANELS = 12


@dataclass(frozen=True)
class Page:
    """All that a page shows.

    From the top, it has `title`, the `alert` and the `verdict` if any, `tiles`, the paragraph
    `lead`, `findings`, the tables `answers`, `figures`, the summary `facts`, and the other
    `tables`. Those start closed on a page that has a verdict.

    facts: a plain text among them is a heading.
    no_findings: what to say if there are no findings.
    files: more files to write beside the page, by name.
    drawn_at: when the run was read, for a page that can go out of date.
    is_running: whether the run was training then.
    is_slow_to_read: a second process would have started by the time that the figures are read.
    """

    title: str
    figures: Sequence[ReportFigure]
    tiles: Sequence[Tile] = ()
    facts: Sequence[Fact | str] = ()
    alert: Alert | None = None
    verdict: Verdict | None = None
    findings: Sequence[Finding] = ()
    no_findings: str = ""
    answers: Sequence[Table] = ()
    tables: Sequence[Table] = ()
    lead: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)
    drawn_at: datetime | None = None
    is_running: bool = False
    is_slow_to_read: bool = False


@dataclass
class PageFigure:
    """A figure whose data is read, with as much as has been rendered of it.

    why_left_out: the reasons for the figure, or for some of its panels.
    files: by extension.
    """

    stem: str
    figure: ReportFigure
    grid: Grid
    why_left_out: list[str]
    pictures: list[Picture] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)

    def file_names(self, formats: Collection[str]) -> dict[str, str]:
        """Names the files that it will have beside the page, by extension."""
        if self.figure.video:
            return {"webp": figure_file(self.stem, "webp")}
        return {each: figure_file(self.stem, each) for each in formats if self.grid.charts}


class PageSection(NamedTuple):
    section: Section
    figures: list[PageFigure]
    starts_open: bool


def in_sections(figures: Collection[PageFigure], findings: Sequence[Finding]) -> list[PageSection]:
    """Groups the figures that have pictures. One that a finding points to opens its section."""
    cited = {finding.figure for finding in findings}
    sections = []
    for section in Section:
        shown = [each for each in figures if each.pictures and each.figure.section is section]
        is_short = sum(len(each.pictures) for each in shown) <= _MAX_SHORT_PANELS
        starts_open = (
            section in _ALWAYS_OPEN
            or (section in _OPEN_IF_SHORT and is_short)
            or any(each.figure.name in cited for each in shown)
        )
        if shown:
            sections.append(PageSection(section, shown, starts_open))
    return sections
