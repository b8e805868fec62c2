// Choosing a hit, and linking its alignment to the selection.

// A group's columns, read from its text. Within one group, both numberings count up by one.
function columnsOf(group) {
  const [ourNumber, ours, , theirs, theirNumber, , digits] = group.textContent.split("\n");
  let [residue, counted] = [ourNumber - 1, 0];
  return [...ours].map((letter, k) => {
    const column = { residue: letter === "-" ? undefined : residue++ };
    if (theirs[k] === "-") return column;
    const number = counted ? parseInt(theirNumber) + counted : theirNumber.trim();
    counted += 1;
    return { ...column, partner: theirs[k] + number, digit: digits[k] };
  });
}

const groupsOfHit = () => [...state.hit.querySelectorAll(".columns pre")];
const nameOfHit = () => state.hit.querySelector(".name").textContent;

{
  const links = document.querySelectorAll("a.choose");
  for (const link of links) {
    link.onclick = (event) => {
      event.preventDefault();
      update({ hit: document.querySelector(link.hash) });
      if (!link.closest("table")) state.hit.scrollIntoView();
    };
  }

  onDrag(document.getElementById("alignments"), (event) => {
    const group = event.target.closest("pre");
    if (!group) return undefined;
    // Its second line is the query's letters, which are as many as its columns.
    const [text, range] = [group.firstChild, new Range()];
    const start = text.data.indexOf("\n") + 1;
    range.setStart(text, start);
    range.setEnd(text, text.data.indexOf("\n", start));
    const [box, columns] = [range.getBoundingClientRect(), columnsOf(group)];
    return columns[Math.floor(((event.clientX - box.left) / box.width) * columns.length)]?.residue;
  });

  views.push(() => {
    document.querySelector("article.chosen").classList.remove("chosen");
    state.hit.classList.add("chosen");
    links.forEach((link) => (link.ariaCurrent = link.hash === `#${state.hit.id}` ? "true" : null));
    for (const group of groupsOfHit()) {
      const columns = columnsOf(group);
      const marked = state.spans.flatMap(([first, last]) => {
        const inside = columns.map(({ residue }) => first <= residue && residue <= last);
        return inside.includes(true) ? [[inside.indexOf(true), inside.lastIndexOf(true)]] : [];
      });
      group.style.setProperty("--marks", stripes(marked, (edge) => `${edge}ch`));
    }
  });
}
