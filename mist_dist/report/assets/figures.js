// Figures: the twin of `figure` in plots/specs.py.

const markup = new RegExp(data.markup, "g");

function inert(value) {
  if (Array.isArray(value)) return value.map(inert);
  if (typeof value !== "string") return structuredClone(value);
  return value.replace(markup, (character) => `&#${character.charCodeAt(0)};`);
}

const isBlank = (spec) => typeof spec === "string" && spec.startsWith("$");

function fill(spec, values) {
  if (isBlank(spec)) return inert(values[spec.slice(1)]);
  if (spec?.constructor !== Object) return structuredClone(spec);
  return Object.fromEntries(Object.entries(spec).map(([key, part]) => [key, fill(part, values)]));
}

function fits(spec, values) {
  if (isBlank(spec)) return spec.slice(1) in values;
  return spec?.constructor !== Object || Object.values(spec).every((part) => fits(part, values));
}

const narrow = matchMedia("(max-width: 700px)");

// `title` says what the plot shows, in the files that a reader saves from it.
function draw(node, chart, title, extra = {}) {
  if (!node) return;
  const spec = data.specs[chart.kind];
  const traces = chart.series.flatMap((series) => {
    const values = { ...chart, ...series };
    return spec.traces.filter((trace) => fits(trace, values)).map((trace) => fill(trace, values));
  });
  const layout = { ...fill(spec.layout, chart), template: { layout: data.theme }, ...extra };
  if (matchMedia("(pointer: coarse)").matches || narrow.matches) layout.dragmode = false;
  node.dataset.title = [data.corpus, title].filter(Boolean).join(": ");
  const saving = [
    { name: "Save as PNG", icon: Plotly.Icons.camera, click: saveImage },
    { name: "Save the numbers as CSV", icon: Plotly.Icons.disk, click: saveNumbers },
  ];
  Plotly.react(node, traces, layout, { responsive: true, displaylogo: false, modeBarButtons: [saving] });
}

function download(node, url, suffix) {
  const name = node.dataset.title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 120);
  Object.assign(element("a"), { href: url, download: `${name}.${suffix}` }).click();
}

async function saveImage(node) {
  const title = { text: inert(node.dataset.title), x: 0.01, y: 0.98, yanchor: "top", font: { size: 14 } };
  const figure = { data: node.data, layout: { ...node.layout, title, margin: { t: 80 } } };
  const size = { width: Math.max(node.clientWidth, 900), height: node.clientHeight + 80, scale: 2 };
  download(node, await Plotly.toImage(figure, { format: "png", ...size }), "png");
}

function cell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = value.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));
  return `"${text.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

function rowsOf({ name, customdata, x, y, z, error_x: error }) {
  if (z) return z.flatMap((row, i) => row.map((value, j) => [y[i], "correlation", x[j], value]));
  const across = typeof y[0] === "string"; // bars have their labels on the y axis
  const [labels, values] = across ? [y, x] : [x, y];
  return labels.flatMap((label, i) => [
    [name, typeof customdata?.[0] === "string" ? customdata[0] : "value", label, values[i]],
    ...(error ? [[name, "lower", label, values[i] - error.arrayminus[i]]] : []),
    ...(error ? [[name, "upper", label, values[i] + error.array[i]]] : []),
  ]);
}

function saveNumbers(node) {
  const rows = [["series", "measure", "at", "value"], ...node.data.flatMap(rowsOf)];
  const text = rows.map((row) => row.map(cell).join(",")).join("\r\n");
  download(node, `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${text}`)}`, "csv");
}
