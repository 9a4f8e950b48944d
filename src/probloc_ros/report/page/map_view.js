// A map with pan, zoom, labels and a legend of layers. Each report subclasses it and implements drawLayers(context).
// Points are converted to pixels in doubles, because a canvas transform would round a georeferenced origin.
const MIN_SPAN = 0.5; // m across the view
const LABEL_HEIGHT = 16; // pixels

class MapView {
  constructor(canvas) {
    this.canvas = canvas;
    this.hiddenLayers = new Set();
    this.labels = [];
    this.themedMaps = new Map();
    this.image = Object.assign(new Image(), { src: data.map.image, onload: () => this.draw() });
    this.setBounds(data.bounds);
  }

  // Pixels per metre. `span` is the metres across the shorter side, so that a URL shows the same area on any screen.
  get scale() {
    return Math.min(this.canvas.clientWidth, this.canvas.clientHeight) / this.span;
  }

  setView(centre, span) {
    const [[left, bottom], [right, top]] = data.bounds;
    this.centre = centre;
    this.span = clamp(span, MIN_SPAN, Math.max(3 * (right - left), 3 * (top - bottom), 1.5 * data.map.size));
  }

  setBounds([[left, bottom], [right, top]]) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const span = Math.min(width, height) * Math.max((right - left) / width, (top - bottom) / height);
    this.setView([(left + right) / 2, (bottom + top) / 2], span);
  }

  // Moves the map by a number of pixels.
  pan(right, down) {
    this.centre = [this.centre[0] - right / this.scale, this.centre[1] + down / this.scale];
  }

  // Zooms about a pixel, by default the centre.
  zoom(factor, [x, y] = this.toPixel(this.centre)) {
    const previousScale = this.scale;
    this.setView(this.centre, this.span / factor);
    const shift = 1 / previousScale - 1 / this.scale;
    this.centre[0] += (x - this.canvas.clientWidth / 2) * shift;
    this.centre[1] -= (y - this.canvas.clientHeight / 2) * shift;
  }

  toPixel([x, y]) {
    const { width, height, scale } = this.viewport;
    return [width / 2 + (x - this.centre[0]) * scale, height / 2 - (y - this.centre[1]) * scale];
  }

  toPoint([x, y]) {
    const { width, height, scale } = this.viewport;
    return [this.centre[0] + (x - width / 2) / scale, this.centre[1] - (y - height / 2) / scale];
  }

  // Returns the view's parameters for the URL's fragment.
  serializeState() {
    const parameters = [`at=${this.centre.map((value) => value.toFixed(3))}`, `span=${this.span.toPrecision(5)}`];
    return this.hiddenLayers.size ? [...parameters, `hide=${[...this.hiddenLayers]}`] : parameters;
  }

  // A missing or invalid parameter takes its default.
  restoreState(parameters) {
    const numbers = [...parseNumbers(parameters, "at"), ...parseNumbers(parameters, "span")];
    this.setBounds(data.bounds);
    if (numbers.length === 3 && numbers.every(Number.isFinite)) this.setView(numbers.slice(0, 2), numbers[2]);
    this.hiddenLayers = new Set(parameters.get("hide")?.split(","));
    for (const checkbox of getElement("legend").querySelectorAll("input")) checkbox.checked = !this.hiddenLayers.has(checkbox.name);
  }

  // Adds a checkbox for each [layer, label].
  fillLegend(layers) {
    for (const [name, label] of layers) {
      const checkbox = Object.assign(createElement("input", ""), { type: "checkbox", name, autocomplete: "off" });
      checkbox.style.accentColor = `var(--${name})`;
      getElement("legend").append(createElement("label", "", checkbox, label));
    }
  }

  draw() {
    const { context, width, height } = resetCanvas(this.canvas);
    this.viewport = { width, height, scale: this.scale };
    this.labels = [];
    const metres = computeRoundStep(120 / this.scale);
    this.addLabel(`${Number(metres.toPrecision(1))} m`, [14, height - 14], 0);
    if (this.image.naturalWidth) this.drawRaster(context, this.getThemedMap(), data.map);
    this.drawLayers(context);
    strokePolyline(context, [[14, height - 14], [14 + metres * this.scale, height - 14]], colours.text, 3);
    this.drawLabels(context);
  }

  // Returns the map's image in the theme's colours. Its grey levels 0, 127 and 254 are unknown, free and wall.
  getThemedMap({ isFloorTransparent = false } = {}) {
    const key = `${colours.wall} ${isFloorTransparent}`;
    if (this.themedMaps.has(key)) return this.themedMaps.get(key);
    const { naturalWidth: width, naturalHeight: height } = this.image;
    const context = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d", { willReadFrequently: true });
    context.drawImage(this.image, 0, 0);
    const pixels = context.getImageData(0, 0, width, height);
    const [bytes, words] = [pixels.data, new Uint32Array(pixels.data.buffer)];
    const palette = new Uint32Array(Uint8Array.from(["unknown", "free", "wall"].flatMap((name) => [...parseColour(colours[name]), 255])).buffer);
    if (isFloorTransparent) palette[1] = 0;
    for (let i = 0; i < words.length; i++) words[i] = palette[(bytes[4 * i] + 64) >> 7];
    context.putImageData(pixels, 0, 0);
    this.themedMaps.set(key, context.canvas);
    return context.canvas;
  }

  // Draws an image whose pixel (0, 0) has its outer corner at the pose `origin`, with `resolution` metres per pixel.
  drawRaster(context, image, { origin, resolution }) {
    const size = resolution * this.scale;
    context.save();
    context.translate(...this.toPixel(origin));
    context.rotate(-origin[2]);
    context.scale(size, -size);
    context.imageSmoothingEnabled = size < 2;
    context.imageSmoothingQuality = "high";
    context.drawImage(image, 0, 0);
    context.restore();
  }

  drawPoints(context, layer, points, size) {
    if (this.hiddenLayers.has(layer)) return;
    context.fillStyle = colours[layer];
    for (const point of points) {
      const [x, y] = this.toPixel(point);
      context.fillRect(x - size / 2, y - size / 2, size, size);
    }
  }

  drawArrow(context, pose, colour, size) {
    const [x, y] = this.toPixel(pose);
    const corners = [[0, size], [2.5, size], [Math.PI, size / 3], [-2.5, size], [0, size]];
    strokePolyline(context, corners.map(([angle, radius]) => [x + radius * Math.cos(pose[2] + angle), y - radius * Math.sin(pose[2] + angle)]), colours.card, 4);
    context.fillStyle = colour;
    context.fill();
  }

  // Queues a label to be drawn `offset` pixels diagonally from `pixel`. Earlier labels take priority.
  addLabel(text, pixel, offset) {
    this.labels.push({ text, pixel, offset });
  }

  // Draws each label in the first of its four corners that is on screen and clear of labels and toolbars, if any is.
  drawLabels(context) {
    const { width, height } = this.viewport;
    const toolbars = [...this.canvas.parentElement.querySelectorAll(".toolbar")];
    const occupied = toolbars.map((toolbar) => [toolbar.offsetLeft, toolbar.offsetTop, toolbar.offsetWidth, toolbar.offsetHeight]);
    Object.assign(context, { font: "600 12px system-ui, sans-serif", strokeStyle: colours.card, fillStyle: colours.text, lineWidth: 4 });
    for (const { text, pixel: [x, y], offset } of this.labels) {
      const length = context.measureText(text).width;
      const isClear = ([left, top]) =>
        left >= 0 && top >= 0 && left + length <= width && top + LABEL_HEIGHT <= height &&
        occupied.every(([a, b, across, down]) => left >= a + across || left + length <= a || top >= b + down || top + LABEL_HEIGHT <= b);
      const corner = [y - offset - LABEL_HEIGHT, y + offset].flatMap((top) => [[x + offset, top], [x - offset - length, top]]).find(isClear);
      if (!corner) continue;
      occupied.push([...corner, length, LABEL_HEIGHT]);
      context.strokeText(text, corner[0], corner[1] + 11);
      context.fillText(text, corner[0], corner[1] + 11);
    }
  }
}
