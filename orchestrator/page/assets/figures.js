// Drawing figures to suit the screen, and again without undoing what the reader has done to them.

const narrow = matchMedia("(max-width: 600px)"), dark = matchMedia("(prefers-color-scheme: dark)");
const byTouch = matchMedia("(pointer: coarse)");
const STACKED_HEIGHT = 290, CLICK_REACH = 8; // pixels
const readersOwn = new WeakMap(); // for each figure: its axes' ranges, and the slider's place

async function draw(holder, figure) {
  const { data, layout } = structuredClone(figure), isNew = !readersOwn.has(holder);
  if (isNew) readersOwn.set(holder, { axes: {}, stage: null });
  suitScreen(data, layout);
  restore(readersOwn.get(holder), data, layout);
  holder.style.height = `${layout.height}px`;
  holder.style.minWidth = `${layout.meta?.least_width ?? 0}px`;
  await Plotly.react(holder, data, layout, { responsive: true, displayModeBar: false, showTips: false, doubleClick: "autosize" });
  if (isNew) listen(holder, readersOwn.get(holder));
}

function suitScreen(data, layout) {
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  Object.assign(layout, { paper_bgcolor: colour("--card"), uirevision: "kept" });
  layout.font = { ...layout.font, color: colour("--ink") };
  for (const trace of data) trace.textfont = { color: colour("--ink") };
  for (const label of layout.annotations ?? []) label.bgcolor = colour("--card");
  if (narrow.matches || byTouch.matches) layout.dragmode = false; // so that a swipe scrolls the page
  if (narrow.matches && layout.grid) {
    const rows = Object.keys(layout).filter((key) => key.startsWith("xaxis")).length;
    Object.assign(layout.grid, { rows, columns: 1 });
    layout.height = STACKED_HEIGHT * rows + 40;
  }
}

function restore({ axes, stage }, data, layout) {
  for (const [name, axis] of Object.entries(axes)) {
    if (layout[name]) Object.assign(layout[name], structuredClone(axis));
  }
  const slider = layout.sliders?.[0], step = slider?.steps[stage];
  if (!step) return;
  slider.active = stage;
  data.forEach((trace, index) => (trace.visible = step.args[0].visible[index]));
}

// The trial whose line passes nearest to a click. Plotly itself knows only of a line's points,
// and has no public way from values to pixels. A browser test clicks a line, in case this one goes.
function strandAt(holder, { clientX, clientY, target }) {
  const { xaxis, yaxis } = holder._fullLayout, frame = target.getBoundingClientRect();
  let nearest = null, least = CLICK_REACH;
  for (const { x, y, customdata: ids, mode, visible } of holder.data) {
    if (mode !== "lines" || !ids || visible === "legendonly") continue;
    const at = (index) => [frame.left + xaxis.d2p(x[index]) - clientX, frame.top + yaxis.d2p(y[index]) - clientY];
    for (let index = 1; index < ids.length; index++) {
      if (ids[index] !== ids[index - 1] || y[index] === null || y[index - 1] === null) continue;
      const [[ax, ay], [bx, by]] = [at(index - 1), at(index)], [dx, dy] = [bx - ax, by - ay];
      const along = Math.min(Math.max(-(ax * dx + ay * dy) / (dx * dx + dy * dy), 0), 1);
      const distance = Math.hypot(ax + along * dx, ay + along * dy);
      if (distance <= least) [nearest, least] = [ids[index], distance];
    }
  }
  return nearest;
}

function listen(holder, own) {
  const open = ({ points: [point] }) => void (Number.isInteger(point?.customdata) && openTrials([point.customdata]));
  holder.on("plotly_click", (event) => event.points[0]?.data.type !== "icicle" && open(event));
  holder.addEventListener("click", (event) => {
    const id = event.target.matches(".nsewdrag") && !openIds.length ? strandAt(holder, event) : null;
    if (id !== null) openTrials([id]);
  });
  holder.on("plotly_icicleclick", (event) => open(event) ?? false);
  holder.on("plotly_sliderchange", ({ slider }) => (own.stage = slider.active < slider.steps.length - 1 ? slider.active : null));
  holder.on("plotly_relayout", (changes) => {
    for (const key of Object.keys(changes)) {
      const [, name, part] = key.match(/^([xy]axis\d*)\.(range|autorange)/) ?? [];
      if (!name) continue;
      const { type, range } = holder.layout[name];
      own.axes[name] = part === "range" ? { type, range: [...range], autorange: false } : { autorange: true };
    }
  });
}
