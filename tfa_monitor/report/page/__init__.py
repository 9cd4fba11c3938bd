"""Writes a page: its HTML, its PDF, and each figure's files."""

from tfa_monitor.plots.chart import Panel
from tfa_monitor.report.page.contents import Page
from tfa_monitor.report.page.figure import ReportFigure, Section
from tfa_monitor.report.page.writer import PageWriter, write_page

__all__ = ["Page", "PageWriter", "Panel", "ReportFigure", "Section", "write_page"]
