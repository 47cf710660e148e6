// The filter of the trials' table: comparisons such as "lr < 0.01", and words, all of which must hold.

const RELATIONS = {
  "<=": (order) => order <= 0, ">=": (order) => order >= 0, "!=": (order) => order !== 0,
  "==": (order) => order === 0, "<": (order) => order < 0, ">": (order) => order > 0, "=": (order) => order === 0,
};
const WORD = String.raw`(?:"[^"]*"|[^\s,<>=!"]+)`;
const TERM = new RegExp(String.raw`(${WORD})\s*(${Object.keys(RELATIONS).join("|")})\s*(${WORD})?|("[^"]*"|[^\s,]+)`, "g");
const collator = new Intl.Collator(undefined, { numeric: true });
const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

const asShown = (value) => (typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value);

// Numbers come before text.
function order(a, b) {
  if (isNumber(a) && isNumber(b)) return a < b ? -1 : a > b ? 1 : 0;
  return isNumber(b) - isNumber(a) || collator.compare(a, b);
}

// A test of a row's cells. It throws if the text names a column that is not there.
function filterFrom(text, columns) {
  const bare = (word) => word.replace(/^"|"$/g, "");
  const tests = [...text.matchAll(TERM)].map(([, name, relation, value, word]) => {
    if (word) return word === "and" ? () => true : wordTest(bare(word).toLowerCase());
    const column = columns.indexOf(bare(name));
    if (column < 0) throw new Error(`There is no column "${bare(name)}". Put a name that has spaces in quotes.`);
    return value ? comparison(column, relation, bare(value)) : () => true;
  });
  return (cells) => tests.every((test) => test(cells));
}

function wordTest(word) {
  return (cells) => String(cells[0]) === word || cells.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(word));
}

function comparison(column, relation, text) {
  const number = /^-?\d{16,}$/.test(text) ? BigInt(text) : Number(text || NaN);
  const holds = RELATIONS[relation], lower = text.toLowerCase().replace(/^null$/, "none");
  const isEquality = !/[<>]/.test(relation);
  if (!isEquality && Number.isNaN(number)) throw new Error(`"${text}" is not a number, and ${relation} needs one.`);
  return (cells) => {
    const cell = cells[column];
    if (isNumber(cell) && !Number.isNaN(number)) return holds(isEquality && asShown(cell) === number ? 0 : order(cell, number));
    // "stopped" stands for "stopped at step 3".
    const own = typeof cell === "string" ? cell.toLowerCase() : null;
    const same = own === lower || (column === 1 && own.split(/[ ,]/)[0] === lower);
    return isEquality && holds(same ? 0 : 1);
  };
}
