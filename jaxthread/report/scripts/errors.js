// The map of the predicted aligned error. Its image's red is 8 times the error in angstroms.
{
  const map = document.getElementById("pae");
  const step = Number(map?.dataset.step);

  function errorAt(column, row) {
    const context = document.createElement("canvas").getContext("2d");
    context.drawImage(map.querySelector("img"), -column / step, -row / step);
    return Math.round(context.getImageData(0, 0, 1, 1).data[0] / 8);
  }

  if (map) {
    // A long chain's map has only every `step`th residue.
    const placeOf = (event) => residueIn(map, event).map((i) => i - (i % step));
    onDrag(map, placeOf, ([left, top], [right, bottom]) => {
      const isOne = left === right && top === bottom;
      select([[top, bottom], [left, right]], isOne ? errorAt(left, top) : null);
    });
    views.push(() => {
      const [rows, columns] = state.spans.length === 2 ? state.spans.map((s) => [s]) : [state.spans, state.spans];
      map.style.setProperty("--crossed", `${stripes(rows, alongQuery, "bottom")}, ${stripes(columns, alongQuery)}`);
    });
  }
}
