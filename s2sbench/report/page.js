// Unpacks the outputs, and counts again whenever the reader chooses.

const TURN_MS = 40; // Of counting, before the browser gets a turn.

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  const data = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  data.sentences = data.sentences.map(([line, source, referenceCount, texts, picks]) => ({
    line,
    source: data.hasSources ? source : "",
    referenceCount,
    texts,
    picks,
  }));
  let column = 0;
  for (const row of data.rows) row.columns = Array.from({ length: row.seeds }, () => column++);
  return data;
}

async function start() {
  const data = await unpack(byId("outputs").textContent);
  const choosers = [byId("first"), byId("second")];
  let view, latest;

  async function update() {
    const rows = choosers.map((chooser) => data.rows[chooser.value]);
    const contest = new Contest(
      rows.map((row) => row.columns),
      byId("unit").value,
      Number(byId("order").value),
    );
    latest = contest;
    byId("wins").ariaBusy = "true";
    let turnEnds = performance.now() + TURN_MS;
    for (const sentence of data.sentences) {
      contest.count(sentence);
      if (performance.now() < turnEnds) continue;
      byId("status").textContent =
        `Counting: ${Math.floor((100 * contest.outcomes.length) / data.sentences.length)}%`;
      await new Promise((resume) => setTimeout(resume));
      if (latest !== contest) return; // The reader has chosen again.
      turnEnds = performance.now() + TURN_MS;
    }
    view = new View(rows, contest);
    view.show();
    byId("status").textContent = "";
    byId("findings").hidden = false;
    byId("wins").ariaBusy = "false";
  }

  choosers.forEach((chooser, side) => {
    chooser.append(...data.rows.map((row, i) => new Option(row.name, i, false, i === data.pair[side])));
  });
  byId("unit").value = data.unit;
  byId("order").value = data.unit === "characters" ? 2 : 1;
  for (const id of ["first", "second", "unit", "order"]) byId(id).addEventListener("change", update);
  byId("search").addEventListener("input", () => view.search());
  byId("telling").addEventListener("change", () => view.showMistakes());
  byId("mapped").addEventListener("change", () => view.showAttention());
  await update();
}

start().catch((error) => {
  byId("status").textContent = `This browser cannot show the outputs: ${error}`;
  throw error;
});
