// One attention layer at one step: how much each node (a row) attends to each neighbour.

import { toNumber } from "./api.js";
import { element, setChoices } from "./dom.js";
import { formatNumber, isNotFinite, plotlyText, plotlyTicks } from "./format.js";
import { PLOT_CONFIG, baseLayout, colour, heatScale } from "./theme.js";

const HEIGHT = 196;
const MARGIN = { l: 44, r: 0, t: 0, b: 34 };
const MAX_LABELS = 14;
const MAX_NODES_WITH_NUMBERS = 5;

/** Averages [head][node][neighbour] over the heads. A pair that no head joins stays null. */
function meanOf(heads) {
  return heads[0].map((row, node) => {
    return row.map((_, neighbour) => {
      const weights = heads.map((head) => toNumber(head[node][neighbour]));
      const isJoined = weights.some((weight) => weight !== null);
      return isJoined ? weights.reduce((sum, weight) => sum + weight, 0) / heads.length : null;
    });
  });
}

export class Attention {
  #item = null;

  constructor(name) {
    this.head = element("select", { "aria-label": "Head", onchange: () => this.show(this.#item) });
    this.plot = element("div.plot", { style: { height: `${HEIGHT}px` } });
    this.note = element("small");
    const title = element(
      "h3",
      { title: name },
      element("span", {}, `Attention: ${name}`),
      this.head,
    );
    this.element = element("figure.attention", {}, title, this.plot, this.note);
  }

  async show(item) {
    this.#item = item;
    const heads = item.weights.map((_, head) => ({ value: head, label: `head ${head}` }));
    setChoices(this.head, [{ value: "", label: "mean" }, ...heads], this.head.value);
    this.head.hidden = heads.length === 1;
    const chosen = item.weights[this.head.value];
    const z = meanOf(chosen ? [chosen] : item.weights);
    const notFinite = z.flat().filter(isNotFinite).length;
    const alarm = notFinite ? `${notFinite} weights are not finite.` : "";
    this.note.textContent = `Each row attends to the columns. ${item.note} ${alarm}`;
    this.note.classList.toggle("alarm", notFinite > 0);
    const sized = layout(item.nodes, this.element.clientWidth);
    await Plotly.react(this.plot, [trace(z, item.nodes)], sized, PLOT_CONFIG);
  }

  dispose() {
    Plotly.purge(this.plot);
  }
}

function trace(z, nodes) {
  const describe = (weight, node, neighbour) => {
    return plotlyText(`${nodes[node]} → ${nodes[neighbour]}: ${formatNumber(weight)}`);
  };
  const short = (weight) => (Number.isFinite(weight) ? weight.toFixed(2) : "");
  const hasNumbers = nodes.length <= MAX_NODES_WITH_NUMBERS;
  return {
    type: "heatmap",
    z,
    zmin: 0,
    zmax: Math.max(1e-9, ...z.flat().filter(Number.isFinite)),
    colorscale: heatScale(),
    showscale: false,
    xgap: nodes.length > 24 ? 0 : 1,
    ygap: nodes.length > 24 ? 0 : 1,
    text: z.map((row) => row.map(short)),
    texttemplate: hasNumbers ? "%{text}" : "",
    textfont: { size: 11 },
    hovertext: z.map((row, node) => row.map((weight, other) => describe(weight, node, other))),
    hoverinfo: "text",
    hoverongaps: false,
  };
}

function layout(nodes, width) {
  const stride = Math.ceil(nodes.length / MAX_LABELS);
  const tickvals = nodes.map((_, node) => node).filter((node) => node % stride === 0);
  const names = tickvals.map((node) => nodes[node]);
  const ticktext = plotlyTicks(names, 7);
  const axis = {
    tickvals,
    ticktext,
    ticks: "",
    ticklabelstandoff: 3,
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  };
  return {
    ...baseLayout(width, HEIGHT, { ...MARGIN }),
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("card"), font: { color: colour("text") } },
    xaxis: { ...axis, range: [-0.5, nodes.length - 0.5] },
    yaxis: { ...axis, range: [nodes.length - 0.5, -0.5] },
  };
}
