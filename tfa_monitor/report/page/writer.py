"""Writes a page, and then the files beside it: each figure's, and one PDF of them all."""

import gc
import io
import secrets
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from tfa_monitor.options import FIGURE_FORMATS, require_choice
from tfa_monitor.plots.chart import as_csv
from tfa_monitor.progress_bars import progress_bar
from tfa_monitor.report.page import pdf, templates
from tfa_monitor.report.page.contents import Page, PageFigure, in_sections
from tfa_monitor.report.page.figure import ReportFigure, Section, read_charts
from tfa_monitor.report.page.figure_files import Picture, Renderer, rendering
from tfa_monitor.report.page.image_formats import ENCODERS, data_uri
from tfa_monitor.report.page.output_folder import CREATOR, PAGE, PDF, OutputFolder, figure_file
from tfa_monitor.report.page.stamp import STAMP, Stamp
from tfa_monitor.report.page.two_processes import TwoProcesses
from tfa_monitor.store import layout

_MAX_STEM_LENGTH = 120
# A second process takes as long to start as a dozen panels to draw, and many panels have no data.
_MIN_PANELS_FOR_TWO_PROCESSES = 40


def write_page(
    out_dir: Path, page: Page, *, formats: Iterable[str] = FIGURE_FORMATS, quiet: bool = False
) -> Path:
    """Writes a page once, as `PageWriter` does, and returns the path of its HTML."""
    return PageWriter(out_dir, formats, quiet=quiet).write(page)


class PageWriter:
    """Writes a page to a folder, any number of times. It redraws only the figures that changed.

    formats: which of `FIGURE_FORMATS` are written beside the page.
    stamp: makes the page a live one, which reloads itself whenever it is written again.
    quiet: show no progress bar.
    """

    def __init__(
        self,
        out_dir: Path,
        formats: Iterable[str] = FIGURE_FORMATS,
        *,
        stamp: Stamp | None = None,
        quiet: bool = False,
    ) -> None:
        self._out_dir = out_dir
        self._formats = _checked_formats(formats)
        self._drawn_formats = [each for each in self._formats if each in ENCODERS]
        self._stamp = stamp
        self._quiet = quiet
        self._earlier: dict[str, PageFigure] = {}

    def write(self, page: Page, on_page: Callable[[Path], object] | None = None) -> Path:
        """Writes the HTML and then the other files, each atomically. Returns the HTML's path.

        It raises FileExistsError, before it writes anything, if someone else's file is in the way.

        on_page: called with that path as soon as the HTML is there.
        """
        with rendering(), TwoProcesses() as processes:
            figures = self._draw_pictures(page, processes)
            folder = OutputFolder(self._out_dir)
            names = self._file_names(page, figures.values())
            folder.prepare([PAGE, *names, *([STAMP] if self._stamp else [])], figures)
            unwritten = set(names)
            try:
                self._write_html(folder, page, figures.values())
                if on_page is not None:
                    on_page(self._out_dir / PAGE)
                for files in self._other_files(page, figures, processes):
                    folder.write(files)
                    unwritten -= files.keys()
            finally:
                folder.remove(unwritten)  # an earlier report's would be taken for this one's
        self._earlier = figures
        return self._out_dir / PAGE

    def _draw_pictures(self, page: Page, processes: TwoProcesses) -> dict[str, PageFigure]:
        """Reads each figure's data, while the second process draws those before it."""
        figures = {}
        panels_left = sum(len(figure.panels) for figure in page.figures)
        with self._bar("Page", len(page.figures)) as bar:
            for stem, figure in _by_unique_stem(page.figures).items():
                shown = PageFigure(stem, figure, *read_charts(figure))
                figures[stem] = shown
                earlier = self._earlier.get(stem)
                if figure.video:
                    shown.pictures = [_video_picture(figure.video, figure.title)]
                elif earlier and earlier.grid.charts and shown.grid.looks_like(earlier.grid):
                    shown.pictures = earlier.pictures
                    shown.files = earlier.files
                if shown.pictures or not shown.grid.charts:
                    bar.update()
                else:
                    if page.is_slow_to_read or panels_left >= _MIN_PANELS_FOR_TWO_PROCESSES:
                        processes.start_second()
                    hold = bool(self._drawn_formats)
                    job = partial(Renderer.pictures, stem=stem, grid=shown.grid, hold=hold)
                    processes.add(stem, job, bar.update)
                panels_left -= len(figure.panels)
                gc.collect(0)
            for stem, pictures in processes.finish():
                figures[stem].pictures = pictures
        return figures

    def _file_names(self, page: Page, figures: Iterable[PageFigure]) -> list[str]:
        names = self._page_file_names(page)
        for figure in figures:
            names += figure.file_names(self._formats).values()
        return names

    def _page_file_names(self, page: Page) -> list[str]:
        return [PDF, *page.files] if "pdf" in self._formats else [*page.files]

    def _write_html(
        self, folder: OutputFolder, page: Page, figures: Collection[PageFigure]
    ) -> None:
        version = secrets.token_hex(16) if self._stamp else None
        html = templates.render(
            "page.html",
            page=page,
            figures=figures,
            sections=in_sections(figures, page.findings),
            formats=self._formats,
            downloads=self._page_file_names(page),
            creator=CREATOR,
            version=version,
            stamp_file=STAMP,
        )
        folder.write({PAGE: html.encode(errors="replace")})
        if self._stamp and version:
            self._stamp.announce(self._out_dir, version)

    def _other_files(
        self, page: Page, figures: dict[str, PageFigure], processes: TwoProcesses
    ) -> Iterable[dict[str, bytes]]:
        """Yields the files beside the page, by name, as they become ready."""
        charted = [each for each in figures.values() if each.grid.charts]
        formats = self._drawn_formats
        changed = [each for each in charted if formats and not each.files]
        with self._bar("Files", len(changed)) as bar:
            for each in changed:
                job = partial(Renderer.files, stem=each.stem, grid=each.grid, formats=formats)
                processes.add(each.stem, job, bar.update)
            yield self._files_with_no_drawing(page, figures.values())
            for stem, files in processes.finish():
                figures[stem].files = files
        for each in charted:
            yield {figure_file(each.stem, kind): content for kind, content in each.files.items()}
        if "pdf" in self._formats:
            charted.sort(key=lambda each: list(Section).index(each.figure.section))
            yield {
                PDF: pdf.join(page, [(each.figure.title, each.files["pdf"]) for each in charted])
            }

    def _files_with_no_drawing(self, page: Page, figures: Iterable[PageFigure]) -> dict[str, bytes]:
        files = dict(page.files)
        for each in figures:
            names = each.file_names(self._formats)
            if each.figure.video:
                files[names["webp"]] = each.figure.video
            elif "csv" in names:
                files[names["csv"]] = as_csv(each.grid.charts)
        return files

    def _bar(self, title: str, figure_count: int) -> tqdm:
        # An explicit False would hide TQDM_DISABLE.
        options = {"disable": True} if self._quiet or not figure_count else {}
        return progress_bar(desc=title, total=figure_count, unit=" figures", leave=False, **options)


def _checked_formats(formats: Iterable[str]) -> list[str]:
    given = [formats] if isinstance(formats, str) else list(formats)
    given = [str(each).lower() for each in given]
    for each in given:
        require_choice("each of formats", each, FIGURE_FORMATS)
    return [each for each in FIGURE_FORMATS if each in given]


def _by_unique_stem(figures: Sequence[ReportFigure]) -> dict[str, ReportFigure]:
    """Gives each figure a file name of its own, even where the file system ignores case."""
    by_stem: dict[str, ReportFigure] = {}
    for figure in figures:
        stem = layout.file_name(figure.name)[:_MAX_STEM_LENGTH]
        while stem.lower() in [Path(PDF).stem, *map(str.lower, by_stem)]:
            stem += "_"
        by_stem[stem] = figure
    return by_stem


def _video_picture(video: bytes, title: str) -> Picture:
    width, height = Image.open(io.BytesIO(video)).size
    return Picture(data_uri("webp", video), width, height, title)
