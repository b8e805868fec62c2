// What every view shares: the selected residues and the chosen hit. Residues count from 0.
const scene = JSON.parse(document.getElementById("scene").textContent);
const length = scene.sequence.length;
const state = {
  spans: [], // each [first, last]
  error: null, // the PAE, if one pair was picked on its map
  hit: document.querySelector("article.chosen"),
};
const views = [];

function update(change) {
  Object.assign(state, change);
  views.forEach((view) => view(change));
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const isSelected = (i) => state.spans.some(([first, last]) => first <= i && i <= last);
const selected = () => [...scene.sequence].map((_, i) => i).filter(isSelected);

function select(spans, error = null) {
  const inside = (span) => span.map((i) => clamp(i, 0, length - 1)).sort((a, b) => a - b);
  update({ spans: spans.map(inside), error });
}

// A CSS background of a pink stripe for each span, where `place` turns an edge into a length.
function stripes(spans, place, direction = "right") {
  const stripe = ([first, last]) => {
    const [from, to] = [place(first), `max(${place(last + 1)}, ${place(first)} + 2px)`];
    const [edge, inside] = [`#e6007e 0 calc(${from} + 1px)`, `#e6007e30 0 calc(${to} - 1px)`];
    return `linear-gradient(to ${direction}, #0000 ${from}, ${edge}, ${inside}, #e6007e 0 ${to}, #0000 0)`;
  };
  return spans.map(stripe).join() || "none";
}
const alongQuery = (edge) => `${(100 * edge) / length}%`;

// The residue under the pointer, in an element that spans the query.
function residueIn(element, event) {
  const box = element.getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((share) => clamp(Math.floor(share * length), 0, length - 1));
}

// Calls `act` with the places of a click or a drag. A finger that scrolls the page does neither.
function onDrag(element, placeOf, act = (start, end) => select([[start, end]])) {
  let start;
  const follow = (event) => {
    const end = start === undefined ? undefined : placeOf(event);
    if (end !== undefined) act(start, end);
  };
  element.addEventListener("pointerdown", (event) => {
    start = event.button ? undefined : placeOf(event);
    if (start !== undefined) event.target.releasePointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (event.pointerType !== "touch") follow(event);
  });
  element.addEventListener("pointerup", follow);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (start = undefined));
}
