// Where the data comes from: the file itself, or grovetune watch.

class FileSource {
  constructor(data) {
    this.data = data;
  }

  async run() {
    showHeading(this.data.heading);
    trialTable.update(this.data.table, true);
    await showSummary(this.data.summary);
  }

  async trial(id) {
    const bytes = Uint8Array.from(atob(this.data.packs[Math.floor(id / this.data.pack)]), (letter) => letter.charCodeAt(0));
    const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    return (await new Response(unpacked).json()).find((trial) => trial.id === id);
  }
}

const LOOK = 400, RETRY = 3000; // milliseconds
const REST = 4; // times as long as the figures took, before they are drawn again

class LiveSource {
  version = "";

  async run() {
    trialTable.sorting = ["id", -1];
    await Promise.all([this.keep(() => this.takeChanges()), this.keep(() => this.takeSummary())]);
  }

  // A page that nobody can see asks for nothing.
  async keep(step) {
    for (;;) {
      try {
        if (!document.hidden) await step();
        await pause(LOOK);
      } catch (error) {
        showTrouble(error);
        await pause(RETRY);
      }
    }
  }

  async takeChanges() {
    const { version, heading, table, whole, trouble } = await this.get("changes", { since: this.version });
    this.version = version;
    showHeading(heading);
    showTrouble({ message: trouble });
    if (table) trialTable.update(table, whole);
    await showOpenTrials();
  }

  async takeSummary() {
    const version = this.version, began = performance.now();
    if (!version || version === this.summarised) return;
    await showSummary(await this.get("summary"));
    this.summarised = version;
    await pause(REST * (performance.now() - began));
  }

  trial(id) {
    return this.get(`trials/${id}`);
  }

  async get(path, query = {}) {
    const token = new URLSearchParams(location.search).get("token");
    const response = await fetch(`${path}?${new URLSearchParams({ ...query, token })}`).catch(() => null);
    if (!response) throw new Error("grovetune watch does not answer, so this page is no longer kept up to date.");
    if (!response.ok) throw new Error(await response.text());
    const found = await response.json();
    if (found.refusal) throw new Error(found.refusal);
    return found;
  }
}
