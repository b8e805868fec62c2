const box = document.getElementById("viewer");
try {
  const viewer = $3Dmol.createViewer(box, { backgroundColor: "white" });
  const model = viewer.addModel(data.model, "pdb");
  const template = viewer.addModel(data.template, "pdb");
  const colour = (atom) => data.bands.find(([least]) => atom.b >= least)[1];
  const grey = { color: "#c4c9d1", style: data.templateHasBackbone ? "rectangle" : "trace" };
  const toggle = document.getElementById("template");
  toggle.onchange = () => {
    template.setStyle({}, toggle.checked ? { cartoon: grey } : {});
    viewer.render();
  };
  model.setStyle({}, { cartoon: { colorfunc: colour, arrows: true } });
  viewer.zoomTo({ model });
  toggle.onchange();
  box.dataset.atoms = model.selectedAtoms({}).length;
} catch (error) {
  box.textContent = `This browser cannot draw the model, which needs WebGL (${error}).`;
}
