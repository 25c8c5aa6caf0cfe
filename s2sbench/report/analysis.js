// Sets outputs against their references. It knows nothing of the page.

const MOST_UNITS = 2000; // Of one text. Aligning takes time and memory by the square.
const graphemeSegmenter = new Intl.Segmenter("en", { granularity: "grapheme" });
const wordSegmenter = new Intl.Segmenter("en", { granularity: "word" });
const UNSPACED = /[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/u;
// The segmenter is slow. In Latin, Greek, Cyrillic, Thai, kana, Han and whole Hangul syllables, a grapheme is
// just a character and its marks.
const SIMPLE =
  /^[ -~\u00a0-\u00ac\u00ae-\u052f\u0e01-\u0e5b\u1e00-\u1eff\u2010-\u2027\u3001-\u30ff\u4e00-\u9fff\uac00-\ud7a3]*$/;
const SIMPLE_GRAPHEME = /.[\p{M}\u0e33]*/gu;

const segments = (segmenter, text) => Array.from(segmenter.segment(text), (each) => each.segment);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const add = (counts, key, amount) => counts.set(key, (counts.get(key) ?? 0) + amount);

function remembered(compute) {
  const known = new Map();
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key);
}

function graphemes(text) {
  return SIMPLE.test(text) ? (text.match(SIMPLE_GRAPHEME) ?? []) : segments(graphemeSegmenter, text);
}

// Of text without a space. Each punctuation mark is a word, and scripts without spaces need a dictionary.
const wordsOfChunk = remembered((chunk) => {
  const starts = new Set(
    UNSPACED.test(chunk) ? Array.from(wordSegmenter.segment(chunk), (s) => s.index) : [],
  );
  const words = [];
  let place = 0;
  let afterMark = true;
  for (const grapheme of graphemes(chunk)) {
    const isMark = /^\p{P}/u.test(grapheme);
    if (isMark || afterMark || starts.has(place)) words.push(grapheme);
    else words[words.length - 1] += grapheme;
    afterMark = isMark;
    place += grapheme.length;
  }
  return words;
});

// Each gives pieces of the text, in order. Only spaces lie between them.
const UNITS = {
  words: (text) => UNITS.tokens(text).flatMap(wordsOfChunk),
  tokens: (text) => text.split(" ").filter(Boolean),
  characters: graphemes,
};

const split = (unit, text) => UNITS[unit](text).slice(0, MOST_UNITS);

let costs = new Uint16Array(0); // Shared by all alignments.

// The fewest edits from a reference to an output, in order. An edit is [kind, i, j]: it lies at place i of the
// reference and place j of the output.
function align(reference, output) {
  let [start, n, m] = [0, reference.length, output.length];
  while (start < n && start < m && reference[start] === output[start]) start++;
  while (n > start && m > start && reference[n - 1] === output[m - 1]) (n--, m--);
  [n, m] = [n - start, m - start];
  const width = m + 1;
  if (costs.length < (n + 1) * width) costs = new Uint16Array(2 * (n + 1) * width);
  const unlike = (i, j) => (reference[start + i] === output[start + j] ? 0 : 1);
  // costs[i, j] is the distance between what is left from i and from j on.
  for (let j = 0; j <= m; j++) costs[n * width + j] = m - j;
  for (let i = n - 1; i >= 0; i--) {
    costs[i * width + m] = n - i;
    for (let j = m - 1, at = i * width + j; j >= 0; j--, at--) {
      costs[at] = Math.min(costs[at + width + 1] + unlike(i, j), costs[at + width] + 1, costs[at + 1] + 1);
    }
  }
  const edits = [];
  for (let i = 0, j = 0; i < n || j < m;) {
    const at = i * width + j;
    const both = i < n && j < m;
    if (both && !unlike(i, j)) (i++, j++);
    else if (both && costs[at] === costs[at + width + 1] + 1)
      edits.push(["replaced", start + i++, start + j++]);
    else if (i < n && costs[at] === costs[at + width] + 1) edits.push(["missing", start + i++, start + j]);
    else edits.push(["added", start + i, start + j++]);
  }
  return edits;
}

// An output against the nearest of its references. `match` runs from 0 to 1.
function judge(references, output) {
  let best = null;
  references.forEach((reference, nearest) => {
    const edits = align(reference, output);
    const match = 1 - edits.length / Math.max(1, reference.length, output.length);
    if (!best || match > best.match) best = { nearest, reference, output, edits, match };
  });
  return best;
}

const JOINT = "\n"; // No text holds it.

function ngrams(units, order) {
  const counts = new Map();
  for (let i = 0; i + order <= units.length; i++) {
    add(counts, order === 1 ? units[i] : units.slice(i, i + order).join(JOINT), 1);
  }
  return counts;
}

// As in BLEU: each n-gram counts as often as any one reference has it.
function wantedNgrams(references, order) {
  const [wanted, ...others] = references.map((reference) => ngrams(reference, order));
  for (const counts of others) {
    for (const [key, count] of counts) wanted.set(key, Math.max(count, wanted.get(key) ?? 0));
  }
  return wanted;
}

function mistakeKey(judged, [kind, i, j]) {
  return (kind === "added" ? "" : judged.reference[i]) + JOINT + (kind === "missing" ? "" : judged.output[j]);
}

// One row's totals. Each is a mean over its seeds.
class Tally {
  edits = { replaced: 0, missing: 0, added: 0 };
  mistakes = new Map();
  right = new Map(); // By n-gram.
  match = 0;
  written = 0;
  wanted = 0;

  count(judged, share, wanted, order) {
    for (const edit of judged.edits) {
      this.edits[edit[0]] += share;
      add(this.mistakes, mistakeKey(judged, edit), share);
    }
    for (const [key, count] of ngrams(judged.output, order)) {
      if (wanted.has(key)) add(this.right, key, share * Math.min(count, wanted.get(key)));
    }
    this.match += share * judged.match;
    this.written += share * judged.output.length;
    this.wanted += share * judged.reference.length;
  }
}

// Two rows on the same sentences. `columns` says, for each of the two, where its seeds are among the picks.
class Contest {
  tallies = [new Tally(), new Tally()];
  wanted = new Map(); // How often the references have each n-gram.
  outcomes = [];

  constructor(columns, unit, order) {
    Object.assign(this, { columns, unit, order });
  }

  // The references, and each row's distinct outputs with the share of its seeds that wrote them.
  examine({ texts, picks, referenceCount }) {
    const references = texts.slice(0, referenceCount).map((text) => split(this.unit, text));
    const judged = remembered((pick) => judge(references, split(this.unit, texts[pick])));
    const sides = this.columns.map((columns) => {
      const seeds = new Map();
      for (const column of columns) add(seeds, picks[column], 1);
      return Array.from(seeds, ([pick, count]) => ({
        text: texts[pick],
        judged: judged(pick),
        count,
        share: count / columns.length,
      }));
    });
    return { references, sides };
  }

  count(sentence) {
    const { references, sides } = this.examine(sentence);
    const wanted = wantedNgrams(references, this.order);
    for (const [key, count] of wanted) add(this.wanted, key, count);
    sides.forEach((outputs, side) => {
      for (const { judged, share } of outputs) this.tallies[side].count(judged, share, wanted, this.order);
    });
    // Rounded, so that thirds that add up in another order still tie.
    const gap = (value) => {
      const [first, second] = sides.map((outputs) =>
        sum(outputs.map((each) => each.share * value(each.judged))),
      );
      return Math.round((first - second) * 1e9) / 1e9;
    };
    this.outcomes.push({ sentence, lead: gap((j) => j.match), saved: gap((j) => -j.edits.length) });
  }

  // The sentences that a side wins, the clearest first.
  wins(side) {
    const sign = side ? -1 : 1;
    const won = this.outcomes.filter((outcome) => sign * outcome.lead > 0);
    return won.sort((a, b) => sign * (b.lead - a.lead || b.saved - a.saved));
  }

  // [key, this side's count, the other's], where this side has more. The gap is set against the noise of the
  // counts, or the commonest words would always come first.
  ahead(side, table) {
    const [own, other] = [side, 1 - side].map((each) => this.tallies[each][table]);
    const weight = ([, a, b]) => (a - b) / Math.sqrt(a + b + 1);
    const entries = Array.from(own, ([key, count]) => [key, count, other.get(key) ?? 0]);
    return entries.filter((entry) => weight(entry) > 1e-9).sort((a, b) => weight(b) - weight(a));
  }

  // [key, this side's count, the other's], the commonest first.
  commonest(side) {
    const [own, other] = [side, 1 - side].map((each) => this.tallies[each].mistakes);
    return Array.from(own, ([key, count]) => [key, count, other.get(key) ?? 0]).sort((a, b) => b[1] - a[1]);
  }

  // For the n-grams that the references have from `low` to `high` times: how many, and each side's share right.
  recall(low, high) {
    const keys = [...this.wanted].filter(([, count]) => low <= count && count <= high).map(([key]) => key);
    const total = (counts) => sum(keys.map((key) => counts.get(key) ?? 0));
    const wanted = total(this.wanted);
    return { wanted, shares: this.tallies.map((tally) => total(tally.right) / wanted) };
  }
}
