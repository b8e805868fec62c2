// The line at the foot of the window that says what is selected.
const labelOf = (i) => `${scene.sequence[i]}${i + 1}`;
{
  const line = document.querySelector("#status span");

  function aboutOne(i) {
    const column = groupsOfHit().flatMap(columnsOf).find(({ residue }) => residue === i);
    const match = column?.partner
      ? `matches ${column.partner} of ${nameOfHit()}, with confidence 0.${column.digit} to ${(+column.digit + 1) / 10}`
      : `no match in ${nameOfHit()}`;
    const domain = scene.domains[i] ? `domain ${scene.domains[i]}` : "no domain";
    return [labelOf(i), domain, `predicted lDDT ${scene.lddt[i].toFixed(2)}`, match].join(" · ");
  }

  function about(residues) {
    if (state.error !== null) {
      const [held, other] = state.spans.map(([i]) => labelOf(i));
      const error = state.error < 30 ? `about ${state.error} Å` : "30 Å or more";
      return `With ${held} held in place, the expected error of ${other} is ${error}`;
    }
    if (residues.length === 1) return aboutOne(residues[0]);
    const spans = state.spans.map((span) => [...new Set(span)].map(labelOf).join("–"));
    const mean = residues.reduce((sum, i) => sum + scene.lddt[i], 0) / residues.length;
    return `${spans.join(", ")} · ${residues.length} residues · mean predicted lDDT ${mean.toFixed(2)}`;
  }

  document.querySelector("#status button").onclick = () => select([]);
  addEventListener("keydown", (event) => event.key === "Escape" && select([]));
  views.push(() => (line.textContent = state.spans.length ? about(selected()) : ""));
}
