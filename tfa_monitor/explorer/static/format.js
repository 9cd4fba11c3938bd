// Turns numbers and names into the text that the page shows.

const LABELS = new Map([
  ["episode_return", "Return"],
  ["episode_length", "Length"],
  ["mean_entropy", "Mean entropy"],
  ["mean_value", "Mean value"],
  ["env_steps", "Env steps"],
  ["episodes", "Training episodes"],
  ["train_steps", "Train steps"],
  ["seconds", "Seconds"],
  ["episode_id", "Episode id"],
]);

export function labelOf(quantity) {
  return LABELS.get(quantity) ?? quantity;
}

/** Formats a number to five digits. An empty value is a dash, which NaN is not. */
export function formatNumber(value) {
  if (value === null || value === undefined) {
    return "–";
  }
  const number = Number(value);
  const size = Math.abs(number);
  let text;
  if (!Number.isFinite(number)) {
    text = String(number).replace("Infinity", "∞");
  } else if (size >= 1e10 || (size < 1e-4 && size > 0)) {
    text = number.toExponential(3);
  } else if (size >= 1e4) {
    text = Math.round(number).toLocaleString("en-US");
  } else {
    text = number.toLocaleString("en-US", { maximumSignificantDigits: 5 });
  }
  return text.replace(/^-/, "−");
}

export function isNotFinite(value) {
  return value !== null && value !== undefined && !Number.isFinite(Number(value));
}

export function episodeName({ episode, worker }) {
  return worker ? `Episode ${episode} of ${worker}` : `Episode ${episode}`;
}

/** Makes text safe for Plotly, which takes `<b>` or `<a href>` in a label for markup. */
export function plotlyText(text, maxLength = Infinity) {
  const short = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Shortens names for an axis. They lose their middles, and stay long enough to be told apart. */
export function plotlyTicks(names, maxLength) {
  const distinct = new Set(names).size;
  for (let length = maxLength; ; length += 1) {
    const tail = Math.floor((length - 1) / 2);
    const head = length - 1 - tail;
    const ticks = names.map((name) =>
      name.length > length ? `${name.slice(0, head)}…${name.slice(-tail)}` : name,
    );
    if (new Set(ticks).size === distinct) return ticks.map((tick) => plotlyText(tick));
  }
}

/** Quotes one word for a POSIX shell, if it needs that. */
export function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
