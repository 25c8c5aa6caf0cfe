// Shows a Contest.

const FREQUENCIES = [
  [1, 1],
  [2, 4],
  [5, 19],
  [20, 99],
  [100, Infinity],
];
const SIDES = [0, 1];

// All that is shown of one pair of rows.
class View {
  constructor(rows, contest) {
    Object.assign(this, { rows, contest, wins: SIDES.map((side) => contest.wins(side)) });
  }

  name = (side) => element("bdi", { class: `side side${side}` }, this.rows[side].name);
  letter = (side) => element("span", { class: `side side${side}`, title: this.rows[side].name }, "AB"[side]);

  fill(id, heading, content) {
    byId(id).replaceChildren(
      ...SIDES.map((side) =>
        element(
          "div",
          {},
          element("h4", {}, this.letter(side), " ", heading(this.name(side))),
          content(side),
        ),
      ),
    );
  }

  showSummary() {
    const { outcomes, tallies, unit } = this.contest;
    const ties = outcomes.length - this.wins[0].length - this.wins[1].length;
    const line = (label, value) => [label, ...tallies.map(value)];
    const totals = table(
      ["", ...SIDES.map(this.letter)],
      [
        line(`sentences won (${number(ties)} tie)`, (_, side) => number(this.wins[side].length)),
        line("mean match %", (tally) => percent(tally.match / outcomes.length)),
        ...Object.keys(tallies[0].edits).map((kind) =>
          line(`${kind}, per 100 ${unit}`, (tally) => percent(tally.edits[kind] / tally.wanted)),
        ),
        line("length, % of the references'", (tally) => percent(tally.written / tally.wanted)),
      ],
    );
    const bands = FREQUENCIES.map(([low, high]) => ({
      label: low === high ? "once" : high === Infinity ? `${low} times or more` : `${low}–${high} times`,
      ...this.contest.recall(low, high),
    })).filter((band) => band.wanted);
    const recall = table(
      [
        `${this.contest.order}-grams that the references have`,
        "count",
        ...SIDES.map((s) => [this.letter(s), " right %"]),
      ],
      bands.map(({ label, wanted, shares }) => [label, number(wanted), ...shares.map(percent)]),
    );
    byId("summary").replaceChildren(
      ...[totals, recall]
        .slice(0, bands.length > 1 ? 2 : 1)
        .map((each) => element("div", { class: "scroll" }, each)),
    );
  }

  // Pressing an entry's label keeps only the sentences that pass its test.
  counts(header, entries, side, describe) {
    const whole = table([header[0], ...SIDES.map(this.letter), ...header.slice(1)]);
    return paged(whole, whole.tBodies[0], entries, ([key, ...counts]) => {
      const { label, test, more = [] } = describe(key);
      const choose = () => this.narrow(label(), test);
      const figures = [...(side ? counts.reverse() : counts), ...more].map(number);
      return tableRow([button(label(), choose, { class: "link" }), ...figures]);
    });
  }

  showNgrams() {
    const { unit, order, wanted } = this.contest;
    const describe = (key) => ({
      label: () =>
        element(
          "bdi",
          {},
          key
            .split(JOINT)
            .map(spaced)
            .join(unit === "characters" ? "" : " "),
        ),
      test: ({ references }) => wantedNgrams(references, order).has(key),
      more: [wanted.get(key)],
    });
    this.fill(
      "ngrams",
      (name) => [name, " gets these right more often"],
      (side) =>
        this.counts([`${order}-gram`, "in references"], this.contest.ahead(side, "right"), side, describe),
    );
  }

  showMistakes() {
    const describe = (key) => {
      const shown = (text) => (text ? element("bdi", {}, spaced(text)) : element("i", {}, "nothing"));
      const [wanted, written] = key.split(JOINT);
      return {
        label: () => element("span", {}, shown(wanted), " → ", shown(written)),
        test: ({ sides }) =>
          sides.flat().some(({ judged }) => judged.edits.some((e) => mistakeKey(judged, e) === key)),
      };
    };
    const telling = byId("telling").checked;
    this.fill(
      "mistakes",
      (name) => [name, telling ? " makes these more often" : " makes these most"],
      (side) => {
        const entries = telling ? this.contest.ahead(side, "mistakes") : this.contest.commonest(side);
        return this.counts(["reference → output"], entries, side, describe);
      },
    );
  }

  card({ sentence }, winner) {
    const { references, sides } = this.contest.examine(sentence);
    const line = (kind, label, text, note = "") =>
      element(
        "div",
        { class: kind },
        element("span", { class: "quiet" }, label),
        text,
        element("small", {}, note),
      );
    const all = sides.flat().map((each) => each.judged);
    const referenceLines = [...new Set(all.map((judged) => judged.nearest))].map((place) => {
      const edits = all.filter((judged) => judged.nearest === place).flatMap((judged) => judged.edits);
      const text = marked(
        sentence.texts[place],
        references[place],
        placesOf(edits, ["replaced", "missing"], 1),
      );
      return line(
        "reference",
        "ref.",
        text,
        references.length > 1 ? `${place + 1} of ${references.length}` : "",
      );
    });
    const outputLines = [winner, 1 - winner].flatMap((side) =>
      sides[side].map(({ text, judged, count }) => {
        const { output, edits, match } = judged;
        const shown = marked(
          text,
          output,
          placesOf(edits, ["replaced", "added"], 2),
          placesOf(edits, ["missing"], 2),
        );
        const seeds = this.rows[side].seeds > 1 ? `${count}/${this.rows[side].seeds} seeds, ` : "";
        return line("output", this.letter(side), shown, `${seeds}${Math.round(100 * match)}%`);
      }),
    );
    const source = line(
      "source",
      sentence.source && "source",
      marked(sentence.source, [], new Set()),
      `line ${sentence.line + 1}`,
    );
    return element("div", { class: "card" }, source, referenceLines, outputLines);
  }

  showSentences(test = () => true) {
    this.fill(
      "sentences",
      (name) => [name, " does best"],
      (side) => {
        const list = element("div", {});
        return paged(
          list,
          list,
          this.wins[side].filter((won) => test(won.sentence)),
          (won) => this.card(won, side),
        );
      },
    );
  }

  search() {
    const query = byId("search").value.normalize().toLowerCase();
    const has = (text) => text.toLowerCase().includes(query);
    const columns = this.contest.columns.flat();
    byId("narrowed").replaceChildren();
    this.showSentences(
      ({ source, texts, picks, referenceCount }) =>
        has(source) || texts.slice(0, referenceCount).some(has) || columns.some((c) => has(texts[picks[c]])),
    );
  }

  narrow(label, test) {
    byId("search").value = "";
    byId("narrowed").replaceChildren(
      "Only those with ",
      label,
      " ",
      button("Show all", () => this.search()),
    );
    this.showSentences((sentence) => test(this.contest.examine(sentence)));
    byId("search").scrollIntoView({ block: "center" });
  }

  showAttention() {
    const chooser = byId("mapped");
    const maps = new Map(this.rows.flatMap((row) => row.maps).map((map) => [String(map.line), map.sentence]));
    const chosen = maps.has(chooser.value) ? chooser.value : [...maps.keys()][maps.size >> 1];
    chooser.replaceChildren(
      ...Array.from(maps, ([line, text]) => new Option(text, line, false, line === chosen)),
    );
    byId("attention-part").hidden = !maps.size;
    this.fill(
      "attention",
      (name) => [name],
      (side) => {
        const map = this.rows[side].maps.find((each) => String(each.line) === chosen);
        return map ? attentionMap(map) : element("p", { class: "quiet" }, "This row has no attention map.");
      },
    );
  }

  show() {
    this.showSummary();
    this.search();
    this.showNgrams();
    this.showMistakes();
    this.showAttention();
  }
}
