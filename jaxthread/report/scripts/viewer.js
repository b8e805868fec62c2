// The model in 3D. Each thing that can be shown is a layer, which is built when it is asked for.
function draw(section, box) {
  const viewer = $3Dmol.createViewer(box, { backgroundColor: "white", cartoonQuality: length > 400 ? 4 : 8 });
  const form = document.getElementById("shown");
  const pdb = atob(document.querySelector("[download='model.pdb']").href.split(",")[1]);
  const colourOf = (name) => getComputedStyle(document.querySelector(`.swatch.${name}`)).getPropertyValue("--colour");
  const byElement = (carbon) => (atom) => (atom.elem === "C" ? carbon(atom) : $3Dmol.elementColors.Jmol[atom.elem] ?? "#aaa");
  const model = viewer.addModel(pdb, "pdb");
  const trace = model.selectedAtoms({ atom: "CA" });

  function layer(atoms, style) {
    const added = viewer.addModel();
    added.addAtoms(atoms);
    added.setStyle({}, style);
    return added;
  }

  // C-alphas, joined where they are neighbours in a chain.
  function wire(points, color, radius) {
    const near = (a, b) => b && Math.hypot(a.x - b.x, a.y - b.y, a.z - b.z) < 4.3;
    const atoms = points.map(({ x, y, z }, index) => {
      const bonds = [index - 1, index + 1].filter((other) => near(points[index], points[other]));
      return { x, y, z, index, elem: "C", bonds, bondOrder: bonds.map(() => 1) };
    });
    return layer(atoms, { stick: { color, radius }, sphere: { color, radius } });
  }

  function ligands(xyz) {
    if (!xyz) return [];
    const [added, colour] = [viewer.addModel(xyz, "xyz"), colourOf("ligand")];
    const colorfunc = byElement(() => colour);
    added.setStyle({}, { stick: { colorfunc, radius: 0.3 } });
    added.setStyle({ bonds: 0 }, { sphere: { color: colour, radius: 1.2 } });
    return [added];
  }

  function copy({ motion, ligands: xyz }) {
    const moved = model.selectedAtoms({ atom: ["N", "CA", "C", "O"] }).map((atom) => {
      const [x, y, z] = motion.map((row) => row[0] * atom.x + row[1] * atom.y + row[2] * atom.z + row[3]);
      return { ...atom, x, y, z, clickable: false };
    });
    const chain = layer(moved, { cartoon: { color: colourOf("copy"), arrows: true } });
    return [chain, ...ligands(form.ligands?.checked && xyz)];
  }

  function overlay() {
    const laid = scene.overlays[state.hit.id];
    if (!laid) return [];
    const tenths = new Int16Array(Uint8Array.from(atob(laid.tenths), (c) => c.charCodeAt()).buffer);
    const points = Array.from({ length: tenths.length / 3 }, (_, i) => {
      const [x, y, z] = laid.centre.map((middle, axis) => middle + tenths[3 * i + axis] / 10);
      return { x, y, z };
    });
    return [wire(points, colourOf("template"), 0.16)];
  }

  function selection() {
    const [residues, color] = [selected(), colourOf("selected")];
    viewer.removeAllLabels();
    if (!residues.length) return [];
    for (const i of residues.length > 2 ? [] : residues) {
      const { x, y, z } = trace[i];
      viewer.addLabel(labelOf(i), { position: { x, y, z }, fontSize: 13, backgroundColor: color }, undefined, true);
    }
    const atoms = residues.length > 40 ? [] : model.selectedAtoms({ resi: residues.map((i) => i + 1) });
    const sticks = layer(atoms, { stick: { colorfunc: byElement(() => color), radius: 0.32 } });
    return [wire(residues.map((i) => trace[i]), color, 0.7), sticks];
  }

  const builders = {
    hit: () => (form.hit.checked ? overlay() : []),
    ligands: () => ligands(form.ligands?.checked && scene.ligands),
    assembly: () => (form.assembly?.checked ? scene.copies.flatMap(copy) : []),
    selection,
  };
  const layers = {};
  function rebuild(...names) {
    for (const name of names) {
      layers[name]?.forEach((old) => viewer.removeModel(old));
      layers[name] = builders[name]();
    }
  }

  function paint() {
    const colours = scene.colours[(section.dataset.colour = form.colour.value)];
    const colorfunc = (atom) => colours[atom.resi - 1];
    model.setStyle({}, { cartoon: { colorfunc, arrows: true } });
    if (!form.sides?.checked) return;
    const stick = { colorfunc: byElement(colorfunc), radius: 0.16 };
    model.setStyle({ atom: ["N", "C", "O", "OXT"], invert: true }, { stick }, true);
  }

  function reset() {
    viewer.setView([...viewer.getView().slice(0, 4), ...scene.turn]);
    // A disordered tail would leave the rest tiny.
    const isFolded = (atom) => !scene.domains.some(Boolean) || scene.domains[atom.resi - 1] > 0;
    viewer.zoomTo({ model: [model, ...layers.assembly], predicate: isFolded }).render();
  }

  form.onchange = ({ target: { name } }) => {
    if (name in builders) rebuild(name);
    else paint();
    if (name === "ligands") rebuild("assembly");
    if (name === "assembly") reset();
    else viewer.render();
  };
  // A drag changes the selection more often than it can be drawn.
  const stale = new Set();
  views.push((change) => {
    if (!stale.size) {
      requestAnimationFrame(() => {
        rebuild(...stale);
        stale.clear();
        viewer.render();
      });
    }
    stale.add(change.hit ? "hit" : "selection");
    if (change.hit) form.hit.checked = true;
    document.getElementById("laid").textContent = nameOfHit();
  });

  model.setClickable({}, true, (atom) => select([[atom.resi - 1, atom.resi - 1]]));
  document.getElementById("laid").textContent = nameOfHit();
  paint();
  rebuild(...Object.keys(builders));
  reset();
  steer(viewer, box, reset);
  box.viewer = viewer;
}

update({});
// The rest of the page is painted first.
requestAnimationFrame(() =>
  setTimeout(() => {
    const [section, box] = ["model", "viewer"].map((id) => document.getElementById(id));
    section.classList.add("drawn");
    try {
      draw(section, box);
    } catch (error) {
      console.warn("The still picture stays, since the 3D view failed:", error);
      section.classList.remove("drawn");
      box.replaceChildren();
    }
    document.documentElement.classList.add("ready");
  }),
);
