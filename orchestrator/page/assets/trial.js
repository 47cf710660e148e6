// The dialog that shows one trial, or several side by side.

const dialog = document.querySelector("dialog");
const TEXTS = { error: "Error", config: "Config", command: "Command that runs it again", folder: "Folder", log: "The end of its log" };
let openIds = [];

byId("close").onclick = () => dialog.close();
dialog.onclose = () => (openIds = dialog.open ? openIds : []);
dialog.onclick = ({ target, clientX: x, clientY: y }) => {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
};

async function openTrials(ids) {
  openIds = ids;
  await showOpenTrials(true).catch(showTrouble);
}

async function showOpenTrials(afresh = false) {
  const ids = openIds;
  if (!ids.length) return;
  const trials = await Promise.all(ids.map((id) => source.trial(id)));
  if (ids !== openIds) return;
  dialog.classList.toggle("wide", ids.length > 3);
  if (!dialog.open) dialog.showModal();
  setText(byId("opened"), ids.length > 1 ? `Trials ${ids.join(", ")}` : `Trial ${ids[0]}`);
  const about = trials.map(({ id, facts, metrics, params, same_config }) => ({ id, facts, metrics, params, same_config }));
  fill(byId("about"), about, ids.length > 1 ? addComparison : addFacts);
  if (afresh) byId("texts").replaceChildren(...Object.keys(TEXTS).map(() => document.createElement("div")));
  Object.entries(TEXTS).forEach(([key, title], index) => showText(byId("texts").children[index], title, ids.length > 1 ? null : trials[0][key], key === "log"));
  await showCurves(trials, afresh);
  if (afresh) dialog.scrollTop = 0;
}

function addFacts(parent, [{ facts, metrics, same_config }]) {
  const list = add(parent, "dl");
  addPairs(list, [...Object.entries(facts), ...Object.entries(metrics)]);
  if (!same_config.length) return;
  addPairs(list, [["same config", ""]]);
  for (const id of same_config) addTrialLink(list.lastChild, id);
}

function addComparison(parent, trials) {
  const table = add(add(parent, "div", "", "scroll"), "table"), head = add(table, "tr");
  add(head, "th", "trial");
  for (const { id } of trials) addTrialLink(add(head, "th"), id);
  for (const part of ["metrics", "params", "facts"]) {
    for (const name of new Set(trials.flatMap((trial) => Object.keys(trial[part])))) {
      const values = trials.map((trial) => (Object.hasOwn(trial[part], name) ? trial[part][name] : ""));
      const line = add(table, "tr", "", part === "params" && new Set(values).size > 1 ? "differs" : "");
      add(line, "th", name);
      const numbers = values.map((value) => (/^-?\d+\.\d{7,}/.test(value) && Number(value)) || value);
      const hidesNothing = new Set(numbers.map(asShown)).size === new Set(values).size;
      for (const value of hidesNothing ? numbers : values) addCell(line, value);
    }
  }
  add(parent, "p", "The parameters that differ are shaded.", "note");
}

// A log follows its end, unless the reader has scrolled up in it.
function showText(holder, title, text, follows) {
  holder.hidden = !text;
  if (!text) return;
  const block = holder.querySelector("pre") ?? addCopyable(holder, title, "");
  const isAtEnd = block.scrollTop + block.clientHeight >= block.scrollHeight - 4;
  if (!follows || isAtEnd) setText(block, text);
  if (follows && isAtEnd) block.scrollTop = block.scrollHeight;
}

async function showCurves(trials, afresh) {
  if (afresh) {
    for (const old of byId("curve").children) Plotly.purge(old);
    byId("curve").replaceChildren(document.createElement("div"));
  }
  const data = trials.map(({ id, curve }, index) => ({
    x: curve.map(([step]) => step), y: curve.map(([, value]) => value), name: `trial ${id}`, line: { color: PALETTE[index] },
  }));
  if ((byId("curve").hidden = !data.some(({ x }) => x.length > 1))) return;
  const axis = () => ({ gridcolor: "rgba(143,154,166,0.22)", zeroline: false, automargin: true, exponentformat: "e" });
  const layout = {
    height: 240, margin: { l: 45, r: 10, t: 20, b: 40 }, plot_bgcolor: "rgba(0,0,0,0)",
    legend: { orientation: "h", y: 1, yanchor: "bottom" }, xaxis: { ...axis(), title: { text: "step" } }, yaxis: axis(),
  };
  await draw(byId("curve").firstChild, { data, layout });
}
