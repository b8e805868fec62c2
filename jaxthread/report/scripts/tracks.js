// Selecting along the query, by pointer, keys or numbers, and showing the selection there.
{
  const tracks = document.getElementById("tracks");
  const field = document.querySelector("#find input");
  const residues = document.querySelectorAll("[data-residue]");
  const bars = document.querySelectorAll(".along");

  onDrag(tracks, (event) =>
    event.target.matches(".tracks > span:not(.ruler)") ? undefined : residueIn(bars[0], event)[0],
  );
  onDrag(document.getElementById("sequence"), ({ target }) =>
    target.dataset.residue ? Number(target.dataset.residue) : undefined,
  );

  let anchor = -1;
  tracks.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -length, End: length };
    if (!(event.key in steps)) return;
    event.preventDefault();
    const [first, last] = state.spans[0] ?? [-1, -1];
    const [fixed, moving] = anchor === last ? [last, first] : [first, last];
    const reached = clamp(moving + steps[event.key], 0, length - 1);
    anchor = event.shiftKey ? fixed : reached;
    select([[anchor, reached]]);
  };

  // From such as "12, 30-45", counted from 1. Returns whether all are residues of the query.
  function selectByNumber(text) {
    const parts = text.split(",").filter((part) => part.trim());
    const found = parts.map((part) => part.match(/^\s*(\d+)\s*(?:[-–]\s*(\d+)\s*)?$/));
    const spans = found.map((match) => (match ? [match[1] - 1, (match[2] ?? match[1]) - 1] : [-1]));
    const isValid = spans.flat().every((i) => i >= 0 && i < length);
    if (isValid) select(spans);
    return isValid;
  }
  field.oninput = () => field.setCustomValidity("");
  field.form.onsubmit = (event) => {
    event.preventDefault();
    if (selectByNumber(field.value)) return;
    field.setCustomValidity(`Give numbers from 1 to ${length}, such as 12 or 5-40.`);
    field.reportValidity();
  };
  for (const link of document.querySelectorAll("a.select")) {
    link.onclick = (event) => {
      event.preventDefault();
      selectByNumber(link.dataset.residues);
    };
  }

  views.push(() => {
    const across = stripes(state.spans, alongQuery);
    bars.forEach((bar) => bar.style.setProperty("--across", across));
    residues.forEach((one) => one.classList.toggle("selected", isSelected(+one.dataset.residue)));
    tracks.setAttribute("aria-valuenow", (state.spans[0]?.[0] ?? 0) + 1);
  });
}
