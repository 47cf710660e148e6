// Putting a sweep on the page.

const stored = JSON.parse(byId("data").textContent);
const source = stored ? new FileSource(stored) : new LiveSource();
const trialTable = new TrialTable(document.querySelector("[data-table=trials]"));
const smallTables = new Map([...document.querySelectorAll("[data-table]:not([data-table=trials])")].map((holder) => [holder, new SmallTable(holder, 10)]));
const figureHolders = [...document.querySelectorAll("[data-figure]")];
let figures = {};

function showTrouble({ message }) {
  byId("trouble").hidden = !message;
  setText(byId("trouble"), message);
}

function showHeading({ title, lines, saved }) {
  setText(byId("title"), (document.title = title));
  setText(byId("saved"), saved);
  fill(byId("state"), lines, addPairs);
}

async function showSummary(summary) {
  const { headline, best, config, advice, no_model, tables } = summary;
  fill(byId("headline"), [headline, best], (holder) => {
    for (const line of headline) add(holder, "p", line);
    if (best !== null) addTrialLink(holder, best, `Open trial ${best}`);
  });
  fill(byId("advice"), advice, (list) => advice.forEach(({ text }) => add(list, "li", text)));
  fill(byId("config"), config, (holder) => config && addCopyable(holder, "Its config", config));
  byId("config").hidden = !config;
  setText(byId("no-model"), no_model);
  byId("model").hidden = Boolean(no_model);
  for (const [holder, table] of smallTables) {
    holder.hidden = !tables[holder.dataset.table];
    if (!holder.hidden) table.update(tables[holder.dataset.table]);
  }
  figures = summary.figures;
  for (const holder of figureHolders) holder.hidden = !figures[holder.dataset.figure];
  for (const section of document.querySelectorAll(".optional")) {
    section.hidden = !section.querySelector(":is([data-table], [data-figure]):not([hidden])");
  }
  await drawFigures();
  document.body.dataset.drawn = "all";
}

// One at a time from the top, so that the page answers while the rest arrive. After its first
// drawing, a figure is brought up to date only when it is in view, or nearly.
const drawnAs = new WeakMap(), nearView = new Set();
async function drawFigures() {
  for (const holder of figureHolders) {
    const figure = figures[holder.dataset.figure];
    if (!figure || (drawnAs.has(holder) && !nearView.has(holder))) continue;
    const key = JSON.stringify([figure, narrow.matches, dark.matches]);
    if (drawnAs.get(holder) === key) continue;
    drawnAs.set(holder, key);
    await draw(holder, figure);
    await pause(0);
  }
}

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) nearView[isIntersecting ? "add" : "delete"](target);
  if (document.body.dataset.drawn) drawFigures();
}, { rootMargin: "400px" });
for (const holder of figureHolders) observer.observe(holder);
narrow.onchange = dark.onchange = drawFigures;
for (const holder of smallTables.keys()) holder.hidden = true;
source.run();
