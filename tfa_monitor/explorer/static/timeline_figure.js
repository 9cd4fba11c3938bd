// Describes an episode's panels to Plotly, as one figure whose panels share the axis of steps.

import { isNotFinite, plotlyTicks } from "./format.js";
import { baseAxis, baseLayout, colour, heatScale, seriesColour } from "./theme.js";

export const MARGIN = { l: 64, r: 12, t: 22, b: 24 };
export const GAP = 16;
const LINE_HEIGHT = 18; // of a name and its value, in the legend
const MAX_STEPS_WITH_DOTS = 80;
const MAX_LABELLED_ROWS = 12;

/** Returns each panel's `top` and `height` in pixels. */
export function placePanels(panels) {
  let top = MARGIN.t;
  return panels.map((panel, index) => {
    const count = panel.series.length;
    let height = Math.max(52, LINE_HEIGHT * (count + 1));
    if (panel.kind !== "lines") {
      height = Math.max(58, Math.min(15 * count, 180));
    } else if (index === 0 || panel.note) {
      height = Math.max(height, 88);
    }
    const place = { top, height };
    top += height + GAP;
    return place;
  });
}

function finiteOrNull(value) {
  return Number.isFinite(value) ? value : null;
}

function lineTraces(panel, steps, hasDots) {
  return panel.series.map(({ values }, index) => {
    const y = values.map(finiteOrNull);
    // A value with no neighbour makes no line, as with a key that only the last step reports.
    const isAlone = (row) => y[row] !== null && (y[row - 1] ?? y[row + 1] ?? null) === null;
    const needsDots = hasDots || y.some((_, row) => isAlone(row));
    return {
      type: "scatter",
      mode: needsDots ? "lines+markers" : "lines",
      x: steps,
      y,
      // The total is wider, so that a term which equals it does not hide it.
      line: { color: seriesColour(index), width: panel.title === "Reward" && !index ? 3 : 1.5 },
      marker: { size: hasDots ? 4 : y.map((_, row) => (isAlone(row) ? 5 : 0)) },
    };
  });
}

function scaledToOwnRange(values) {
  const finite = values.filter(Number.isFinite);
  const low = Math.min(...finite);
  const range = Math.max(...finite) - low;
  return values.map((value) => (Number.isFinite(value) ? (value - low) / (range || 1) : null));
}

function heatmapTraces(panel, steps, hasDots) {
  const isChoices = panel.kind === "choices";
  const z = panel.series.map(({ values }) => {
    return isChoices ? values.map(finiteOrNull) : scaledToOwnRange(values);
  });
  const scale = { zmin: 0, zmax: 1, colorscale: heatScale(), showscale: false };
  const traces = [{ type: "heatmap", x: steps, z, ygap: z.length > 24 ? 0 : 1, ...scale }];
  if (isChoices) {
    const line = { color: colour("card"), width: hasDots ? 1 : 0 };
    const marker = { size: hasDots ? 8 : 4, color: colour("chosen"), line };
    traces.push({ type: "scatter", mode: "markers", x: steps, y: panel.chosen, marker });
  }
  return traces;
}

function yAxis(panel) {
  const axis = { ...baseAxis(), fixedrange: true, tickfont: { size: 10 } };
  if (panel.kind === "lines") {
    return { ...axis, nticks: 4 };
  }
  const count = panel.series.length;
  const stride = Math.ceil(count / MAX_LABELLED_ROWS);
  const rows = panel.series.map((_, row) => row).filter((row) => row % stride === 0);
  const names = rows.map((row) => panel.series[row].name);
  return {
    ...axis,
    range: [count - 0.5, -0.5],
    showgrid: false,
    zeroline: false,
    tickvals: rows,
    ticktext: plotlyTicks(names, 10),
  };
}

/** Returns the runs of steps at which a panel has a NaN or an infinity, as `[first, last]`. */
export function notFiniteSpans(panel, steps) {
  const spans = [];
  steps.forEach((step, row) => {
    if (!panel.series.some(({ values }) => isNotFinite(values[row]))) {
      return;
    }
    if (spans.length && spans.at(-1)[1] === steps[row - 1]) {
      spans.at(-1)[1] = step;
    } else {
      spans.push([step, step]);
    }
  });
  return spans;
}

/** Returns the part of a chart from step `first` to `last`, so that each y axis fits that part. */
export function within(chart, first, last) {
  const keep = (values) =>
    values?.filter((_, row) => first <= chart.steps[row] && chart.steps[row] <= last);
  const panels = chart.panels.map((panel) => ({
    ...panel,
    chosen: keep(panel.chosen),
    series: panel.series.map(({ name, values }) => ({ name, values: keep(values) })),
  }));
  return { steps: keep(chart.steps), panels };
}

export function timelineFigure({ steps, panels }, range, width) {
  const places = placePanels(panels);
  const inner = places.at(-1).top + places.at(-1).height - MARGIN.t;
  const layout = baseLayout(width, MARGIN.t + inner + MARGIN.b, MARGIN);
  const span = range[1] - range[0];
  layout.xaxis = {
    ...baseAxis(),
    range,
    anchor: "free",
    position: 1,
    side: "top",
    zeroline: false,
    tickformat: "d",
    ...(span < 12 ? { dtick: 1 } : {}),
  };
  const hasDots = span <= MAX_STEPS_WITH_DOTS;
  const data = panels.flatMap((panel, index) => {
    const suffix = index ? index + 1 : "";
    const top = 1 - (places[index].top - MARGIN.t) / inner;
    const bottom = Math.max(0, top - places[index].height / inner);
    layout[`yaxis${suffix}`] = { ...yAxis(panel), domain: [bottom, top] };
    const draw = panel.kind === "lines" ? lineTraces : heatmapTraces;
    return draw(panel, steps, hasDots).map((trace) => ({ ...trace, yaxis: `y${suffix}` }));
  });
  return { data, layout };
}
