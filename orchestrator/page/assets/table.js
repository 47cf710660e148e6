// Tables. Only one page of rows is ever in the document, which keeps a long one quick.

class PagedTable {
  first = 0;
  rows = [];

  constructor(holder, pageSize) {
    this.pageSize = pageSize;
    this.note = add(holder, "p", "", "note");
    const table = add(add(holder, "div", "", "scroll"), "table");
    this.head = add(add(table, "thead"), "tr");
    this.body = add(table, "tbody");
    this.nav = add(holder, "nav");
    [this.back, this.place, this.next] = [add(this.nav, "button", "Previous"), add(this.nav, "span"), add(this.nav, "button", "Next")];
    this.back.onclick = () => this.show(this.first - pageSize);
    this.next.onclick = () => this.show(this.first + pageSize);
  }

  show(first = this.first) {
    const count = this.rows.length;
    this.first = first < count ? Math.max(first, 0) : 0;
    const last = Math.min(this.first + this.pageSize, count);
    this.showRows(this.rows.slice(this.first, last));
    setText(this.place, count ? `${this.first + 1} to ${last} of ${count}` : "No trials");
    this.back.disabled = this.first === 0;
    this.next.disabled = last === count;
  }
}

class SmallTable extends PagedTable {
  update({ header, rows, note }) {
    this.rows = rows;
    this.nav.hidden = rows.length <= this.pageSize;
    setText(this.note, note);
    fill(this.head, header, (head) => header.forEach((name) => add(head, "th", name)));
    this.show();
  }

  showRows(rows) {
    fill(this.body, rows, (body) => {
      for (const row of rows) {
        const line = add(body, "tr");
        for (const value of row) {
          const cell = add(line, "td", value.trials ? "" : value);
          for (const id of value.trials ?? []) addTrialLink(cell, id);
        }
      }
    });
  }
}

const MOST_COMPARED = 8;

class TrialTable extends PagedTable {
  columns = [];
  trials = new Map();
  sorted = [];
  chosen = new Set();
  sorting = null; // a column's name, and 1 or -1

  constructor(holder) {
    super(holder, 25);
    byId("filter").oninput = () => this.arrange(0);
    byId("compare").onclick = () => openTrials([...this.chosen]);
    this.showChosen();
  }

  // `whole` says that these rows take the place of all others.
  update({ columns, rows, answers, objectives, left_out }, whole) {
    const anchor = this.first ? this.rows[this.first].cells[0] : null;
    if (whole) [this.columns, this.trials] = [[], new Map()];
    this.objectives = new Map(Object.entries(objectives));
    this.sorting ??= [columns[2], this.objectives.get(columns[2])];
    const places = columns.map((name) => (this.columns.includes(name) ? this.columns.indexOf(name) : this.columns.push(name) - 1));
    rows.forEach((row, index) => {
      const cells = [];
      row.forEach((cell, column) => (cells[places[column]] = cell?.integer ? BigInt(cell.integer) : cell));
      this.trials.set(row[0], { cells, isAnswer: answers[index] });
    });
    if (whole) setText(this.note, left_out ? `${left_out} columns are left out. Open a trial to see all of it.` : "");
    this.sort();
    this.arrange(this.first, anchor);
  }

  sort() {
    const [name, sign] = this.sorting, column = this.columns.indexOf(name);
    // The value of a trial that was stopped, or is infeasible, is no rival to a whole one's.
    const tier = ({ cells, isAnswer }) => (cells[column] == null ? 2 : this.objectives.has(name) && !isAnswer ? 1 : 0);
    this.sorted = [...this.trials.values()];
    for (const trial of this.sorted) trial.tier = tier(trial);
    this.sorted.sort((a, b) => a.tier - b.tier || (a.tier < 2 && sign * order(a.cells[column], b.cells[column])) || a.cells[0] - b.cells[0]);
  }

  // A reader who has paged on stays at the trial `anchor`, however many come before it.
  arrange(first, anchor = null) {
    let matches = () => true, problem = "";
    try {
      matches = filterFrom(byId("filter").value, this.columns);
    } catch (error) {
      problem = error.message;
    }
    setText(byId("filter-problem"), problem);
    this.rows = this.sorted.filter((trial) => matches(trial.cells));
    const anchored = anchor === null ? -1 : this.rows.findIndex((trial) => trial.cells[0] === anchor);
    this.showHead();
    this.show(anchored < 0 ? first : anchored);
  }

  showHead() {
    fill(this.head, this.columns, (head) => {
      add(head, "th").ariaLabel = "compare";
      for (const name of this.columns) {
        add(add(head, "th"), "button", name).onclick = () => {
          this.sorting = [name, this.sorting[0] === name ? -this.sorting[1] : (this.objectives.get(name) ?? 1)];
          this.sort();
          this.arrange(0);
        };
      }
    });
    const [sorted, sign] = this.sorting;
    this.columns.forEach((name, column) => (this.head.children[column + 1].ariaSort = name !== sorted ? null : sign > 0 ? "ascending" : "descending"));
  }

  showRows(trials) {
    const texts = trials.map(({ cells, isAnswer }) => [isAnswer, ...this.columns.map((_, column) => String(cells[column] ?? ""))]);
    fill(this.body, texts, (body) => {
      for (const { cells, isAnswer } of trials) {
        const line = add(body, "tr", "", isAnswer ? "" : "no-answer"), id = cells[0];
        const box = Object.assign(add(add(line, "td"), "input"), { type: "checkbox", checked: this.chosen.has(id), ariaLabel: `compare trial ${id}` });
        box.onchange = () => this.choose(id, box);
        addTrialLink(add(line, "td"), id);
        for (let column = 1; column < this.columns.length; column++) addCell(line, cells[column] ?? "");
        line.onclick = ({ target }) => {
          if (target.cellIndex > 0 && getSelection().isCollapsed) openTrials([id]);
        };
      }
    });
  }

  choose(id, box) {
    box.checked &&= this.chosen.size < MOST_COMPARED;
    this.chosen[box.checked ? "add" : "delete"](id);
    this.showChosen();
  }

  showChosen() {
    byId("compare").disabled = this.chosen.size < 2;
    byId("compare").textContent = this.chosen.size < 2 ? "Tick to compare" : `Compare ${this.chosen.size}`;
  }
}

function addCell(line, value) {
  const cell = add(line, "td", asShown(value));
  if (asShown(value) !== value) cell.title = value;
}
