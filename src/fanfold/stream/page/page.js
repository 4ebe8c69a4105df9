// Draws status.json once a second. Text reaches the page only as text nodes.
const NODE = { width: 150, height: 46, column: 240, row: 72 };
const CHART = { width: 340, height: 110, left: 52, top: 8, bottom: 18 };

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

function duration(seconds) {
  const [scale, unit] = seconds >= 1 || !seconds ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function drawGraph(components) {
  const places = new Map(), heights = [];
  for (const { name, inputs } of components) {
    const column = Math.max(0, ...inputs.map(({ source }) => places.get(source).column + 1));
    heights[column] = (heights[column] ?? 0) + 1;
    places.set(name, { column, x: 1 + column * NODE.column, y: 8 + (heights[column] - 1) * NODE.row });
  }
  const edges = components.flatMap(({ name, inputs }) => inputs.flatMap(({ source, stream, grouping }) => {
    const from = places.get(source), to = places.get(name);
    const [x1, y1, x2, y2] = [from.x + NODE.width, from.y + NODE.height / 2, to.x - 7, to.y + NODE.height / 2];
    // An edge that skips a column dips under the nodes between.
    const dip = to.column - from.column > 1 ? NODE.row * 0.65 : 0, bend = Math.min((x2 - x1) / 2, 70);
    const label = stream === "main" ? grouping : `${stream}, ${grouping}`;
    return [
      svg("path", { class: "edge", d: `M${x1} ${y1}C${x1 + bend} ${y1 + dip} ${x2 - bend} ${y2 + dip} ${x2} ${y2}` }),
      svg("path", { class: "head", d: `M${x2} ${y2 - 4}l7 4l-7 4z` }),
      svg("text", { x: (x1 + x2) / 2, y: (y1 + y2) / 2 + dip * 0.75 - 5, "text-anchor": "middle" }, label),
    ];
  }));
  const nodes = components.map(({ name, kind, tasks, samples }) => {
    const { x, y } = places.get(name), middle = { x: NODE.width / 2, "text-anchor": "middle" };
    return svg("g", { class: "node", transform: `translate(${x} ${y})` },
      svg("title", {}, name),
      svg("rect", { width: NODE.width, height: NODE.height, rx: kind === "spout" ? NODE.height / 2 : 5 }),
      svg("text", { ...middle, y: 19, class: "title" }, name.length > 17 ? `${name.slice(0, 16)}…` : name),
      svg("text", { ...middle, y: 36 }, `${kind} × ${tasks} · ${compact(samples.at(-1)?.rate ?? 0)}/s`));
  });
  const size = { width: (heights.length - 1) * NODE.column + NODE.width + 2, height: Math.max(...heights) * NODE.row };
  fill(document.getElementById("graph"), size, []).replaceChildren(...edges, ...nodes);
}

function totalsRow(component) {
  const cell = (field, format) => {
    const value = component[field], isBad = value && (field === "failed" || field === "replayed");
    return html("td", isBad ? { class: "bad" } : {}, value === null ? "–" : format(value));
  };
  return html("tr", {}, html("td", {}, component.name),
    ...["tasks", "emitted", "acked", "failed", "replayed"].map((field) => cell(field, whole)),
    cell("batch", compact),
    ...["p50", "p90", "p99"].map((field) => cell(field, duration)));
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

function chart(title, samples, fields, format) {
  const top = roundUp(Math.max(0, ...samples.flatMap((sample) => fields.map((field) => sample[field] ?? 0))));
  const last = samples.at(-1)?.time ?? 0, span = Math.max(last - (samples[0]?.time ?? 0), 10);
  const x = (time) => CHART.width - 2 - ((last - time) / span) * (CHART.width - 2 - CHART.left);
  const y = (value) => CHART.top + (1 - value / top) * (CHART.height - CHART.top - CHART.bottom);
  const axis = [0, top / 2, top].flatMap((value) => [
    svg("line", { class: "grid", x1: CHART.left, x2: CHART.width, y1: y(value), y2: y(value) }),
    svg("text", { x: CHART.left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const lines = fields.map((field) => {
    const steps = samples.map((sample, place) => sample[field] === null ? "" :
      `${samples[place - 1]?.[field] == null ? "M" : "L"}${x(sample.time)} ${y(sample[field])}h0`);
    return svg("path", { class: `line ${field}`, d: steps.join("") });
  });
  const key = fields.length > 1 ? fields.map((field) => html("span", { class: field }, field)) : [];
  return html("figure", {}, html("figcaption", {}, title, ...key),
    svg("svg", { viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": title },
      ...axis, ...lines,
      svg("text", { x: CHART.left, y: CHART.height - 3 }, `${whole(span)} s ago`),
      svg("text", { x: CHART.width, y: CHART.height - 3, "text-anchor": "end" }, "now")));
}

function charts({ name, samples }) {
  return html("section", {}, html("h2", {}, name), html("div", { class: "row" },
    chart("Tuples acked a second", samples, ["rate"], compact),
    chart("Latency", samples, ["p50", "p90", "p99"], duration),
    chart("Batch size", samples, ["batch"], compact)));
}

async function refresh() {
  const state = document.getElementById("state");
  try {
    const { name, seconds, components } = await (await fetch("status.json")).json();
    const wired = components.filter(({ kind, inputs }) => kind === "spout" || inputs.length);
    document.title = `${name} · fanfold`;
    document.getElementById("name").textContent = name;
    state.textContent = `Running for ${whole(seconds)} s`;
    drawGraph(wired);
    document.getElementById("totals").replaceChildren(...components.map(totalsRow));
    document.getElementById("charts").replaceChildren(...wired.map(charts));
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    state.textContent = "Not answering: these are its last figures";
  }
  setTimeout(refresh, 1000);
}

refresh();
