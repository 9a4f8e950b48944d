// Mouse, trackpad and touch input on the map, its toolbar and its legend.
const PIXELS_PER_DOUBLING = 400; // of wheel movement; one notch of a mouse wheel is about 100
const TAP_TOLERANCE = 8; // pixels that a pointer may move during a click

// One pointer pans and two pointers zoom. `onChange` is called after each gesture, and `onClick` with a map point.
function connectMapControls(view, onChange, onClick = () => {}) {
  const { canvas } = view;
  const pointers = new Map();
  let travel = 0;
  const measurePointers = () => {
    const [first, second = first] = pointers.values();
    return { middle: [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2], distance: Math.hypot(first[0] - second[0], first[1] - second[1]) };
  };
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    travel = pointers.size > 1 ? Infinity : 0;
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const previous = measurePointers();
    pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    const { middle, distance } = measurePointers();
    const shift = [middle[0] - previous.middle[0], middle[1] - previous.middle[1]];
    travel += Math.hypot(...shift);
    view.pan(...shift);
    if (distance && previous.distance) view.zoom(distance / previous.distance, middle);
    view.draw();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const wasDown = pointers.delete(event.pointerId);
    onChange();
    if (wasDown && event.type === "pointerup" && travel < TAP_TOLERANCE) onClick(view.toPoint([event.offsetX, event.offsetY]));
  };
  let wheelTimer;
  canvas.onwheel = (event) => {
    event.preventDefault();
    // deltaY is in pixels, lines or pages. A trackpad pinch arrives as a fine wheel movement with Ctrl.
    const pixels = event.deltaY * [1, 33, 100][event.deltaMode] * (event.ctrlKey ? 5 : 1);
    view.zoom(2 ** (-clamp(pixels, -150, 150) / PIXELS_PER_DOUBLING), [event.offsetX, event.offsetY]);
    view.draw();
    clearTimeout(wheelTimer);
    wheelTimer = setTimeout(onChange, 200);
  };
  const withRedraw = (action) => (event) => {
    action(event);
    view.draw();
    onChange();
  };
  getElement("fit").onclick = withRedraw(() => view.setBounds(data.bounds));
  getElement("zoom-in").onclick = withRedraw(() => view.zoom(1.5));
  getElement("zoom-out").onclick = withRedraw(() => view.zoom(1 / 1.5));
  getElement("legend").onchange = withRedraw(({ target }) => view.hiddenLayers[target.checked ? "delete" : "add"](target.name));
}
