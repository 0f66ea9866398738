// Users' text reaches the page only through textContent, or through `inert` on its way to plotly.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { lexicon, topics } = data;
const timed = data.trend.times.length > 1;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function bytes(base64) {
  const text = atob(base64);
  const result = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) result[i] = text.charCodeAt(i);
  return result;
}

// A function from all but the last index of a packed array to that row.
function unpacked({ shape, wide, base64 }, convert = (value) => value) {
  const values = new (wide ? Uint32Array : Uint16Array)(bytes(base64).buffer);
  return (...indices) => {
    const start = indices.reduce((total, index, axis) => (total + index) * shape[axis + 1], 0);
    return Array.from(values.subarray(start, start + shape.at(-1)), convert);
  };
}

const chance = (value) => Math.exp(-value / lexicon.log_steps);
const leading = unpacked(lexicon.leading);
const leadingChances = unpacked(lexicon.leading_chances, chance);
const wordTopics = unpacked(lexicon.topics);
const wordPaths = unpacked(lexicon.paths, chance);
const neighbours = unpacked(lexicon.neighbours);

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

function draw(node, chart, extra = {}) {
  if (!node) return;
  const spec = data.specs[chart.kind];
  const traces = chart.series.flatMap((series) => {
    const values = { ...chart, ...series };
    return spec.traces.filter((trace) => fits(trace, values)).map((trace) => fill(trace, values));
  });
  const layout = { ...fill(spec.layout, chart), template: { layout: data.theme }, ...extra };
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]] };
  Plotly.react(node, traces, layout, config);
}

// Topics.

let current = data.first;

function mark(topic) {
  const { name, colour } = topics[topic].series;
  return { topic, name, colour };
}

function showTopic(topic) {
  current = topic;
  const entry = topics[topic];
  for (const button of byId("list").querySelectorAll("button")) {
    button.setAttribute("aria-current", Number(button.dataset.topic) === topic);
  }
  byId("topic").style.setProperty("--topic", entry.series.colour);
  byId("topic-id").textContent = topic;
  byId("keywords").textContent = entry.keywords.join(", ");
  byId("facts").textContent = entry.facts;
  byId("examples").replaceChildren(...entry.examples.map(quotation));
  showWords(entry.middle);
  if (entry.changes) {
    byId("changes-period").textContent = entry.changes.period;
    draw(byId("changes"), entry.changes);
  }
  if (entry.partners) draw(byId("partners"), entry.partners, { showlegend: true });
  showEffects(entry.effects);
}

function quotation({ id, time, share, text }) {
  const passage = element("p", text);
  passage.dir = "auto";
  const source = [id, time, `${share} this topic`].filter(Boolean).join(" · ");
  return element("blockquote", passage, element("cite", source));
}

function showWords(place) {
  const extra = { showlegend: false };
  if (byId("words-time")) {
    byId("words-time").value = place;
    byId("words-at").textContent = data.captions[place];
    const x = data.rankings.times[place];
    const line = { color: data.theme.font.color, width: 1, dash: "dot" };
    extra.shapes = [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line }];
  }
  const drawn = [topics[current].series, topics[current].observed, ...data.trend.series];
  draw(byId("shares"), { ...data.trend, series: drawn }, extra);
  const names = leading(place, current).map((word) => lexicon.words[word]);
  const series = { ...mark(current), names, values: leadingChances(place, current) };
  draw(byId("words"), { kind: "words", series: [series] });
}

function showEffects(charts) {
  for (const old of byId("effects").querySelectorAll(".plot")) Plotly.purge(old);
  const plots = charts.map((chart) => {
    const plot = element("div");
    plot.className = "plot";
    plot.style.height = `${70 + 20 * chart.series[0].names.length}px`;
    return plot;
  });
  const panels = charts.map(({ feature, omitted }, place) => {
    const note = omitted ? `highest and lowest; mist effects has ${omitted} more` : "";
    return element("div", element("h4", `By ${feature} `, element("small", note)), plots[place]);
  });
  byId("effects").replaceChildren(...panels);
  charts.forEach((chart, place) => draw(plots[place], chart));
}

function openTopic(topic) {
  if (!Number.isInteger(topic)) return;
  showTopic(topic);
  byId("topic").scrollIntoView({ behavior: "smooth" });
}

// Words.

const searched = lexicon.words.slice(0, lexicon.searched);
const fold = (word) => word.normalize("NFKC").toLowerCase();
const folded = searched.map(fold);

function chip(word) {
  const button = element("button", searched[word]);
  button.onclick = () => search(searched[word]);
  return button;
}

function search(text) {
  if (byId("query").value !== text) byId("query").value = text;
  const query = fold(text.trim());
  const word = searched.includes(text) ? searched.indexOf(text) : folded.indexOf(query);
  const places = query ? [...folded.keys()].filter((other) => other !== word) : [];
  const similar = [
    ...places.filter((other) => folded[other].startsWith(query)),
    ...places.filter((other) => folded[other].indexOf(query) > 0),
  ];
  const nothing = query && word < 0 && !similar.length ? ["Not among the words on this page."] : [];
  byId("suggestions").replaceChildren(...nothing, ...similar.slice(0, 8).map(chip));
  byId("found").style.visibility = word < 0 ? "hidden" : "visible";
  if (word >= 0) showWord(word);
}

function showWord(word) {
  const own = wordTopics(word);
  const lines = own.map((topic, place) => ({ ...mark(topic), values: wordPaths(word, place) }));
  const layers = lines.map((line) => ({
    ...line,
    values: line.values.map((value, time) => value * topics[line.topic].shares_at_rankings[time]),
  }));
  const rest = wordPaths(word, own.length).map((total, time) =>
    Math.max(0, layers.reduce((left, layer) => left - layer.values[time], total)),
  );
  const series = [...layers, { ...data.other_topics, values: rest }];
  document.querySelector(".word").textContent = searched[word];
  if (timed) {
    draw(byId("usage"), { ...data.rankings, series });
  } else {
    const column = (key) => series.flatMap((layer) => layer[key]);
    const bars = { name: "", names: column("name"), colour: column("colour"), topics: column("topic") };
    draw(byId("usage"), { kind: "sizes", share_title: "Share of all words", series: [{ ...bars, values: column("values") }] });
  }
  draw(byId("trajectory"), { ...data.rankings, kind: "trajectory", series: lines });
  byId("neighbours").replaceChildren(...neighbours(word).map(chip));
}

function openWord({ points: [point] }) {
  const shown = lexicon.words.find((word) => inert(word) === point.y);
  search(shown);
  byId("search").scrollIntoView({ behavior: "smooth" });
}

// Correlations.

function showMatrix(place) {
  const chart = data.correlations.charts[place];
  byId("matrix").style.height = `${90 + 22 * chart.series[0].names.length}px`;
  if (byId("matrix-time")) {
    byId("matrix-time").value = place;
    byId("matrix-at").textContent = data.correlations.captions[place];
  }
  draw(byId("matrix"), chart);
}

// Start.

const packed = new Blob([bytes(byId("plotly-gzip").textContent)]).stream();
const library = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
document.head.append(element("script", library));

const overview = byId("overview");
draw(overview, data.overview, overview.clientWidth < 700 ? { showlegend: false } : {});
showTopic(current);
search(topics[current].keywords[0]);
if (data.correlations) showMatrix(data.correlations.charts.length >> 1);
data.training.forEach((chart, place) => draw(byId(`training-${place}`), chart));

overview.on("plotly_click", ({ points: [point] }) => openTopic(point.customdata ?? point.data.meta));
overview.on("plotly_legendclick", ({ data: traces, curveNumber }) => {
  openTopic(traces[curveNumber].meta);
  return false;
});
for (const id of ["words", "changes"]) byId(id)?.on("plotly_click", openWord);
for (const button of document.querySelectorAll("button[data-topic]")) {
  button.onclick = () => openTopic(Number(button.dataset.topic));
}
byId("words-time")?.addEventListener("input", ({ target }) => showWords(target.valueAsNumber));
byId("matrix-time")?.addEventListener("input", ({ target }) => showMatrix(target.valueAsNumber));
byId("query").addEventListener("input", ({ target }) => search(target.value));
document.body.dataset.ready = "true";
