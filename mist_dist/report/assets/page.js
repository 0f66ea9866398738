// The correlations, and the start.

let matrixPlace = data.correlations?.charts.length >> 1;

function showMatrix() {
  if (!data.correlations) return;
  const chart = data.correlations.charts[matrixPlace];
  const caption = data.correlations.captions[matrixPlace];
  const node = byId("matrix");
  node.style.height = `${narrow.matches ? node.clientWidth : 90 + 22 * chart.names.length}px`;
  if (timed) setSlider(byId("matrix-time"), matrixPlace, (byId("matrix-at").textContent = caption));
  const ids = { type: "category", autorange: "reversed", tickvals: inert(chart.names), ticktext: chart.ticks };
  const compact = { yaxis: ids, font: { size: 8 } };
  draw(node, chart, `correlations ${caption}`.trim(), narrow.matches ? compact : {});
}

function showAll() {
  readAddress();
  for (const show of [showOverview, showTopic, showTime, showSearch, showMatrix]) show();
  data.training.forEach((chart, place) => draw(byId(`training-${place}`), chart, chart.metric));
}

const packed = new Blob([bytes(byId("plotly-gzip").textContent)]).stream();
const library = await new Response(packed.pipeThrough(new DecompressionStream("gzip"))).text();
document.head.append(element("script", library));
showAll();
addEventListener("popstate", showAll);
narrow.addEventListener("change", showAll);

const overview = byId("overview");
overview.on("plotly_click", ({ points: [point], event }) =>
  timed ? openTopic(point.data.meta, timeUnder(overview, event) ?? view.time) : openTopic(point.customdata),
);
overview.on("plotly_legendclick", ({ data: traces, curveNumber }) => {
  openTopic(traces[curveNumber].meta);
  return false;
});
for (const id of ["words", "changes"]) byId(id)?.on("plotly_click", openWord);
for (const item of document.querySelectorAll("button[data-topic]")) {
  item.onclick = () => openTopic(Number(item.dataset.topic), item.dataset.time);
}
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = () => (byId(link.hash.slice(1)).scrollIntoView(), false); // the address keeps the view
}
const listen = (id, kind, action) => byId(id)?.addEventListener(kind, action);
listen("shares", "click", (event) => {
  const time = !event.target.closest(".modebar") && timeUnder(byId("shares"), event);
  if (time) choose({ time });
});
listen("filter", "input", ({ target }) => filterList(target.value));
listen("time", "change", ({ target }) => typeTime(target));
listen("time-slider", "input", ({ target }) => choose({ time: data.clock.captions[target.valueAsNumber] }, true));
listen("query", "input", ({ target }) => choose({ word: target.value }, true));
listen("matrix-time", "input", ({ target }) => {
  matrixPlace = target.valueAsNumber;
  showMatrix();
});
document.body.dataset.ready = "true";
