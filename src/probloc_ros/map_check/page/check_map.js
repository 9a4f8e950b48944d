// The map check's layers: one overlay of the floor's cells, the markers, and the selected cell with its alias.
const { cells, lattice } = data;
const LEVELS = ["level1", "level2", "level3", "level4"];
const WEAK_SUPPORT_FACTOR = 3; // Support below this multiple of data.minSupport is shown as weak.
const MIN_TICK_SPACING = 16; // pixels between direction ticks
const [LOW_MISMATCH, HIGH_MISMATCH] = [3, 6].map((tenths) => Math.round(tenths * data.summary.parameters.tolerance) / 10); // %
const cellsByOffset = new Map(cells.offset.map((offset, cell) => [offset, cell]));

// Returns a key that assigns a level to `values[cell]` metres.
function createDistanceKey(values) {
  const limits = [0, 5, 15, 40];
  return {
    labels: ["up to 5 m", "5 to 15 m", "15 to 40 m", "over 40 m"],
    getLevel: (cell) => limits.findLastIndex((limit) => values[cell] > limit),
  };
}

// For each overlay, the label of each level, and a function that returns a cell's level, or -1 for no colour.
const COLOUR_KEYS = {
  constraint: {
    labels: ["Weakly constrained", null, "Free along the line", "Free in all directions"],
    getLevel(cell) {
      if (cells.support[cell] >= data.minSupport) return cells.support[cell] < WEAK_SUPPORT_FACTOR * data.minSupport ? 0 : -1;
      return cells.crossSupport[cell] < data.minSupport ? 3 : 2;
    },
  },
  alias: {
    labels: [`At least ${HIGH_MISMATCH} % of the scan differs`, `${LOW_MISMATCH} to ${HIGH_MISMATCH} %`, `Under ${LOW_MISMATCH} %`],
    getLevel: (cell) => (cells.alias[cell] ? [Infinity, HIGH_MISMATCH, LOW_MISMATCH].findLastIndex((limit) => cells.mismatch[cell] < limit / 100) : -1),
  },
  distance: createDistanceKey(cells.distance),
  markers: createDistanceKey(cells.distanceWithMarkers),
};

// Returns the cell that contains a map point, or -1.
function findCell([x, y]) {
  const { origin: [left, bottom, yaw], resolution, shape: [, columnCount] } = lattice;
  const column = Math.floor((Math.cos(yaw) * (x - left) + Math.sin(yaw) * (y - bottom)) / resolution);
  const row = Math.floor((Math.cos(yaw) * (y - bottom) - Math.sin(yaw) * (x - left)) / resolution);
  return (column >= 0 && column < columnCount ? cellsByOffset.get(row * columnCount + column) : undefined) ?? -1;
}

// Returns where the rigid transform from `cell` to its alias takes a map point.
function transformToAlias(cell, [x, y]) {
  const [[aliasX, aliasY, rotation], [dx, dy]] = [cells.alias[cell], [x - cells.position[cell][0], y - cells.position[cell][1]]];
  return [aliasX + Math.cos(rotation) * dx - Math.sin(rotation) * dy, aliasY + Math.sin(rotation) * dx + Math.cos(rotation) * dy];
}

class CheckMapView extends MapView {
  overlay = "distance";
  selectedCell = -1;
  selectedRegion = [];
  overlayImages = new Map();

  getOverlayImage() {
    const key = `${this.overlay} ${colours.level1}`;
    if (!this.overlayImages.has(key)) {
      const [height, width] = lattice.shape;
      const context = Object.assign(document.createElement("canvas"), { width, height }).getContext("2d");
      const pixels = context.createImageData(width, height);
      const palette = LEVELS.map((level) => [...parseColour(colours[level]), 255]);
      cells.offset.forEach((offset, cell) => pixels.data.set(palette[COLOUR_KEYS[this.overlay].getLevel(cell)] ?? [], 4 * offset));
      context.putImageData(pixels, 0, 0);
      this.overlayImages.set(key, context.canvas);
    }
    return this.overlayImages.get(key);
  }

  drawLayers(context) {
    // The walls and the unknown area are drawn again over the overlay, whose cells are coarser.
    context.globalCompositeOperation = "source-atop"; // The overlay ends where the map does.
    this.drawRaster(context, this.getOverlayImage(), lattice);
    context.globalCompositeOperation = "source-over";
    if (this.image.naturalWidth) this.drawRaster(context, this.getThemedMap({ isFloorTransparent: true }), data.map);
    if (this.overlay === "constraint") this.drawWeakDirections(context);
    if (this.selectedCell >= 0) this.drawSelection(context, this.selectedCell);
    if (!this.hiddenLayers.has("marker")) data.markerCells.forEach((cell, index) => this.drawMarker(context, cell, index + 1));
  }

  drawWeakDirections(context) {
    const stride = Math.ceil(MIN_TICK_SPACING / (lattice.resolution * this.scale));
    const tiles = new Set();
    cells.offset.forEach((offset, cell) => {
      const tile = `${Math.floor(offset / lattice.shape[1] / stride)} ${Math.floor((offset % lattice.shape[1]) / stride)}`;
      if (COLOUR_KEYS.constraint.getLevel(cell) !== 2 || tiles.has(tile)) return;
      tiles.add(tile);
      const [[x, y], angle] = [this.toPixel(cells.position[cell]), cells.direction[cell]];
      strokePolyline(context, [-6, 6].map((length) => [x + length * Math.cos(angle), y - length * Math.sin(angle)]), colours.text, 1.5);
    });
  }

  // Two arrows show the same view at the selected cell and at its alias, so that a rotation between them is visible.
  drawSelection(context, cell) {
    const [position, alias] = [cells.position[cell], cells.alias[cell]];
    const region = this.selectedRegion.map((each) => cells.position[each]);
    this.drawPoints(context, "selection", region, 3);
    this.addLabel("Selected", this.toPixel(position), 10);
    if (alias && this.overlay !== "constraint") {
      this.drawPoints(context, "alias", region.map((point) => transformToAlias(cell, point)), 3);
      context.setLineDash([7, 4]);
      strokePolyline(context, [position, alias].map((point) => this.toPixel(point)), colours.text, 1.5);
      context.setLineDash([]);
      this.drawArrow(context, alias, colours.alias, 13);
      this.addLabel("Look-alike", this.toPixel(alias), 10);
    }
    this.drawArrow(context, [...position, 0], colours.selection, 13);
  }

  drawMarker(context, cell, number) {
    const [x, y] = this.toPixel(cells.position[cell]);
    context.beginPath();
    context.arc(x, y, 10, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: colours.marker, strokeStyle: colours.card, lineWidth: 4 });
    context.stroke();
    context.fill();
    Object.assign(context, { fillStyle: colours.card, font: "600 12px system-ui, sans-serif" });
    context.fillText(number, x - context.measureText(number).width / 2, y + 4);
  }
}
