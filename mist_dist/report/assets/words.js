// Following a word.

const searched = lexicon.words.slice(0, lexicon.searched);
const folded = searched.map(fold);
const SUGGESTED = 8;

const chip = (word) => button(searched[word], () => choose({ word: searched[word] }));

// A phrase that is no word of the page, such as "oil prices" or "covid-19", stands for its parts.
function matches(text) {
  const query = fold(text.trim());
  const whole = searched.includes(text) ? searched.indexOf(text) : folded.indexOf(query);
  const parts = whole < 0 ? query.split(/[^\p{L}\p{M}\p{N}]+/u).filter(Boolean) : [query];
  const exact = whole < 0 ? parts.map((part) => folded.indexOf(part)).filter((word) => word >= 0) : [whole];
  const holding = (test) => [...folded.keys()].filter((word) => parts.some((part) => test(folded[word].indexOf(part))));
  const similar = new Set([...exact, ...holding((at) => at === 0), ...holding((at) => at > 0)]);
  similar.delete(whole);
  return { word: exact[0] ?? -1, similar: [...similar].slice(0, SUGGESTED) };
}

function showSearch() {
  if (byId("query").value !== view.word) byId("query").value = view.word;
  const { word, similar } = matches(view.word);
  const nothing = view.word.trim() && word < 0 && !similar.length ? ["Not among the words on this page."] : [];
  byId("suggestions").replaceChildren(...nothing, ...similar.map(chip));
  byId("found").style.visibility = word < 0 ? "hidden" : "visible";
  if (word >= 0) showWord(word);
}

function showWord(word) {
  const own = wordTopics(word);
  const lines = own.map((topic, place) => ({ ...mark(topic), values: wordPaths(word, place) }));
  const layers = lines.map((line) => ({
    ...line,
    values: line.values.map((value, time) => value * topics[placeOf(line.topic)].shares_at_rankings[time]),
  }));
  const rest = wordPaths(word, own.length).map((total, time) =>
    Math.max(0, layers.reduce((left, layer) => left - layer.values[time], total)),
  );
  const series = [...layers, { ...data.other_topics, values: rest }];
  document.querySelector(".word").textContent = searched[word];
  const title = `use of ${searched[word]}`;
  if (timed) {
    draw(byId("usage"), { ...data.rankings, series }, title);
  } else {
    const column = (key) => series.flatMap((layer) => layer[key]);
    const bars = { name: "", names: column("name"), colour: column("colour"), topics: column("topic") };
    draw(byId("usage"), { kind: "sizes", share_title: "Share of all words", series: [{ ...bars, values: column("values") }] }, title);
  }
  draw(byId("trajectory"), { ...data.rankings, kind: "trajectory", series: lines }, `${title} within topics`);
  byId("neighbours").replaceChildren(...neighbours(word).map(chip));
}

function openWord({ points: [point] }) {
  choose({ word: lexicon.words.find((word) => inert(word) === point.y) });
  byId("search").scrollIntoView({ behavior: "smooth" });
}
