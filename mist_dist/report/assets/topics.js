// The overview, the list, and one topic at one time.

const sharesAt = data.clock && unpacked(data.clock.shares, chance);
const LEADERS = 6;
const QUOTED_REACH = 0.02; // of the corpus's period, at which a quotation counts half

function openTopic(id, time = view.time) {
  if (placeOf(id) < 0) return;
  choose({ topic: placeOf(id), time });
  byId("topic").scrollIntoView({ behavior: "smooth" });
}

function showOverview() {
  draw(byId("overview"), data.overview, "all topics", { showlegend: timed && !narrow.matches });
}

// The caption of the time under the pointer, or null outside the plot's axes.
function timeUnder(node, { clientX }) {
  const axis = node._fullLayout.xaxis;
  const across = clientX - node.getBoundingClientRect().left - axis._offset;
  if (across < 0 || across > axis._length) return null;
  const { captions } = data.clock;
  return captions[nearest(captions, String(axis.c2d(axis.p2c(across))))];
}

function filterList(text) {
  for (const item of byId("list").querySelectorAll("button")) {
    item.hidden = !fold(`${item.textContent} ${item.title}`).includes(fold(text.trim()));
  }
}

function showTopic() {
  const entry = topics[view.topic];
  for (const item of byId("list").querySelectorAll("button")) {
    item.setAttribute("aria-current", Number(item.dataset.topic) === idOf(view.topic));
  }
  document.body.style.setProperty("--topic", entry.series.colour);
  byId("topic-id").textContent = idOf(view.topic);
  byId("keywords").textContent = [entry.given_name, entry.keywords.join(", ")].filter(Boolean).join(": ");
  byId("facts").textContent = entry.facts;
  byId("own-events").replaceChildren(...entry.events.map(eventChip));
  const title = `topic ${entry.series.name}`;
  if (entry.changes) {
    byId("changes-period").textContent = entry.changes.period;
    draw(byId("changes"), entry.changes, `${title}, ${entry.changes.period}`);
  }
  if (entry.partners) draw(byId("partners"), entry.partners, `${title}, closest topics`, { showlegend: true });
  if (entry.effects.length) showEffects(entry.effects, title);
}

function eventChip({ kind, start, peak, end, usual, share }) {
  const when = kind === "burst" && end !== start ? `${start} to ${end}` : start;
  return button(`${kind}, ${when}: ${percent(usual)} → ${percent(share)}`, () => choose({ time: peak }));
}

function showTime() {
  const { series, observed, middle, examples } = topics[view.topic];
  const moment = view.time ? nearest(data.moments, view.time) : middle;
  const title = `topic ${series.name}`;
  if (timed) {
    const { captions } = data.clock;
    const place = nearest(captions, view.time ?? data.moments[moment]);
    setSlider(byId("time-slider"), place, captions[place]);
    byId("time").value = view.time ?? "";
    byId("time").placeholder = byId("leaders-at").textContent = captions[place];
    byId("leaders").replaceChildren(...leaders(sharesAt(place)));
    const x = dated ? captions[place] : Number(captions[place]);
    const line = { color: data.theme.font.color, width: 1, dash: "dot" };
    const shapes = [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line }];
    const chart = { ...data.trend, series: [series, observed, ...data.trend.series] };
    draw(byId("shares"), chart, `${title}, share over time`, { showlegend: false, shapes });
  }
  const when = byId("words-at") ? (byId("words-at").textContent = data.moments[moment]) : "";
  const names = leading(moment, view.topic).map((word) => lexicon.words[word]);
  const bars = { ...mark(view.topic), names, values: leadingChances(moment, view.topic) };
  draw(byId("words"), { kind: "words", series: [bars] }, `${title}, words ${when}`.trim());
  byId("examples").replaceChildren(...closest(examples).map(quotation));
}

function leaders(shares) {
  const order = [...shares.keys()].sort((a, b) => shares[b] - shares[a]).slice(0, LEADERS);
  return order.map((topic) => button(`${mark(topic).name} ${percent(shares[topic])}`, () => choose({ topic })));
}

function closest(examples) {
  if (!view.time) return examples.slice(0, data.quoted);
  const { captions } = data.clock;
  const reach = QUOTED_REACH * (instant(captions.at(-1)) - instant(captions[0]));
  const score = ({ share, time }) => share ** 2 / (1 + ((instant(time) - instant(view.time)) / reach) ** 2) || 0;
  return [...examples].sort((a, b) => score(b) - score(a)).slice(0, data.quoted);
}

function quotation({ id, time, share, text }) {
  const passage = element("p", text);
  passage.dir = "auto";
  const source = [id, time, `${Math.round(100 * share)}% this topic`].filter(Boolean).join(" · ");
  return element("blockquote", passage, element("cite", source));
}

function typeTime(field) {
  const known = !field.value.trim() || !Number.isNaN(instant(field.value));
  field.setCustomValidity(known ? "" : `Write a time like ${data.clock.captions[0]}`);
  if (field.reportValidity()) choose({ time: field.value.trim() || null });
}

function showEffects(charts, title) {
  const holder = byId("own-effects");
  for (const old of holder.querySelectorAll(".plot")) Plotly.purge(old);
  const plots = charts.map((chart) => {
    const plot = element("div");
    plot.className = "plot";
    plot.style.height = `${70 + 20 * chart.series[0].names.length}px`;
    return plot;
  });
  const panels = charts.map(({ feature, omitted }, place) => {
    const note = omitted ? `mist effects has ${omitted} more` : "";
    return element("div", element("h4", `By ${feature} `, element("small", note)), plots[place]);
  });
  holder.replaceChildren(...panels);
  charts.forEach((chart, place) => draw(plots[place], chart, `${title}, by ${chart.feature}`));
}
