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

// A topic is known by its place in `topics`, and shown by its id.
const idOf = (topic) => topics[topic].series.topic;
const placeOf = (id) => topics.findIndex((entry) => entry.series.topic === id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const fold = (text) => text.normalize("NFKC").toLowerCase();

function mark(topic) {
  const { topic: id, name, colour } = topics[topic].series;
  return { topic: id, name, colour };
}

function button(label, action) {
  const node = element("button", label);
  node.onclick = action;
  return node;
}
