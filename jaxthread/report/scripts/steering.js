// Turning and zooming the 3D view, in ways that leave the page free to scroll.
function steer(viewer, box, reset) {
  // 3Dmol would take every wheel and touch for itself.
  const early = { capture: true, passive: true };
  box.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), early);
  for (const kind of ["touchstart", "touchmove", "touchend"]) {
    box.addEventListener(kind, (event) => event.stopPropagation(), early);
  }
  const turn = (across, down) => viewer.rotate(across, "vy").rotate(down, "vx");
  box.onpointermove = (event) => {
    if (event.pointerType === "touch") turn(event.movementX / 2, event.movementY / 2);
  };

  const [closer, further] = [() => viewer.zoom(1.25), () => viewer.zoom(0.8)];
  const keys = {
    ArrowLeft: () => turn(-15, 0),
    ArrowRight: () => turn(15, 0),
    ArrowUp: () => turn(0, -15),
    ArrowDown: () => turn(0, 15),
    "+": closer,
    "=": closer,
    "-": further,
  };
  box.onkeydown = (event) => {
    if (!(event.key in keys) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  for (const [id, action] of Object.entries({ closer, further, reset })) {
    document.getElementById(id).onclick = action;
  }
}
