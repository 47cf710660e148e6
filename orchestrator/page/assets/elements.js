// Building the page. Every string is set as text, never as markup.

const byId = (id) => document.getElementById(id);

function add(parent, tag, text = "", className = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

// What has not changed is left alone, so that a selection, the focus and scrolling survive.
const shownIn = new WeakMap();
function fill(holder, data, build) {
  const key = JSON.stringify(data);
  if (shownIn.get(holder) === key) return;
  shownIn.set(holder, key);
  holder.replaceChildren();
  build(holder, data);
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function addPairs(parent, pairs) {
  for (const [name, value] of pairs) {
    add(parent, "dt", name);
    add(parent, "dd", value);
  }
}

function addTrialLink(parent, id, text = id) {
  add(parent, "button", text, "link").onclick = () => openTrials([id]);
}

function addCopyable(parent, title, text) {
  const caption = add(parent, "div", "", "caption");
  const block = add(parent, "pre", text);
  add(caption, "h3", title);
  const button = add(caption, "button", "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(block);
    const copied = await navigator.clipboard.writeText(block.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return block;
}

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
