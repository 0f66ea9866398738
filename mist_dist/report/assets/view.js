// What the reader has chosen. The address holds it, so a view can be shared, reloaded and undone.

const view = {};
const dated = data.trend.time_axis.type === "date";

// A caption or a typed time as a number, or NaN. Dates are by their own clock, as plotly's are.
function instant(text) {
  if (!dated) return text.trim() ? Number(text) : NaN;
  const parts = text.trim().match(/^(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T](\d\d?):(\d\d)(?::([\d.]+))?)?)?)?$/);
  if (!parts) return NaN;
  const [year, month, day, hour, minute, second] = parts.slice(1).map((part) => part && Number(part));
  if (month > 12 || day > 31) return NaN;
  // A year or a month alone stands for its middle.
  const date = new Date(Date.UTC(2000, (month ?? 7) - 1, day ?? (month ? 15 : 1), hour ?? 0, minute ?? 0, second ?? 0));
  return date.setUTCFullYear(year);
}

// The place of the nearest caption. Those that begin with the text, as 1917-12-04 does, come first.
function nearest(captions, text) {
  const gaps = captions.map((caption) => Math.abs(instant(caption) - instant(text)));
  const inside = [...captions.keys()].filter((place) => dated && captions[place].startsWith(text));
  const places = inside.length ? inside : [...captions.keys()];
  return places.reduce((best, place) => (gaps[place] < gaps[best] ? place : best));
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const topic = placeOf(Number(given.get("topic") ?? NaN));
  const time = given.get("time") ?? "";
  view.topic = topic < 0 ? data.first : topic;
  view.time = timed && !Number.isNaN(instant(time)) ? time : null;
  view.word = given.get("word") ?? topics[data.first].keywords[0];
}

// `passing` changes, as of typing and sliding, make one step of the history together.
function choose(changes, passing = false) {
  Object.assign(view, changes);
  const parts = { topic: idOf(view.topic), ...(view.time && { time: view.time }), word: view.word };
  const merged = passing && history.state === Object.keys(changes).join();
  history[merged ? "replaceState" : "pushState"](passing && Object.keys(changes).join(), "", `#${new URLSearchParams(parts)}`);
  if ("topic" in changes) showTopic();
  if ("topic" in changes || "time" in changes) showTime();
  if ("word" in changes) showSearch();
}

function setSlider(node, place, caption) {
  node.value = place;
  node.setAttribute("aria-valuetext", caption);
}
