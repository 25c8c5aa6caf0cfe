// Tables, lists, marked text and attention maps. Users' text enters the page only as text nodes.

const PAGE = 10; // Entries of a list, before its button is pressed.

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });
const percent = (share) => (Number.isFinite(share) ? (100 * share).toFixed(1) : "–");
const spaced = (text) => text.replaceAll(" ", "␣");

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat());
  return made;
}

function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

const tableRow = ([head, ...cells]) =>
  element(
    "tr",
    {},
    element("th", {}, head),
    cells.map((cell) => element("td", {}, cell)),
  );

const table = (header, rows = []) =>
  element(
    "table",
    { class: "counts" },
    element(
      "thead",
      {},
      element(
        "tr",
        {},
        header.map((name) => element("th", {}, name)),
      ),
    ),
    element("tbody", {}, rows.map(tableRow)),
  );

// `whole`, whose `body` gets a page of entries at a time.
function paged(whole, body, entries, show) {
  if (!entries.length) return [element("p", { class: "quiet" }, "None.")];
  const next = () => {
    body.append(...entries.slice(body.children.length, body.children.length + PAGE).map(show));
    more.textContent = `More (${number(entries.length - body.children.length)} left)`;
    more.hidden = body.children.length === entries.length;
  };
  const more = button("", next, { class: "more" });
  next();
  return [whole, more];
}

// A text whose units at `places` are marked, with a caret before those at `gaps`.
function marked(text, units, places, gaps = new Set()) {
  const line = element("span", { dir: "auto", class: "text" });
  let end = 0;
  for (let i = 0; i <= units.length; i++) {
    if (gaps.has(i)) line.append(element("span", { class: "gap", title: "something is missing here" }));
    const start = i < units.length ? text.indexOf(units[i], end) : text.length;
    const [between, unit] = [text.slice(end, start), units[i] ?? ""];
    if (!places.has(i)) line.append(between + unit);
    else if (places.has(i - 1) && !gaps.has(i)) line.lastChild.append(between + unit);
    else line.append(between, element("mark", {}, unit));
    end = start + unit.length;
  }
  line.normalize();
  return line;
}

const placesOf = (edits, kinds, axis) =>
  new Set(edits.filter((e) => kinds.includes(e[0])).map((e) => e[axis]));

function attentionMap({ source, output, weights }) {
  // A model may write a vowel sign or an accent as a token of its own.
  const label = (token) => element("bdi", {}, spaced(token).replace(/^(?=\p{M})/u, "◌"));
  const cell = (weight, i, j) => {
    const made = element("td", { title: `${output[i]} ← ${source[j]}: ${weight}%` });
    made.style.background = `rgb(8 69 148 / ${weight}%)`;
    return made;
  };
  const upright = source.every((token) => graphemes(token).length < 2);
  return element(
    "div",
    { class: "scroll" },
    element(
      "table",
      { class: upright ? "map" : "map turned" },
      element(
        "thead",
        {},
        element(
          "tr",
          {},
          element("th", {}),
          source.map((t) => element("th", {}, label(t))),
        ),
      ),
      element(
        "tbody",
        {},
        weights.map((row, i) =>
          element(
            "tr",
            {},
            element("th", {}, label(output[i])),
            row.map((weight, j) => cell(weight, i, j)),
          ),
        ),
      ),
    ),
  );
}
