// The replay's layers on the map: the path, the map changes and one frame.
const UNITS_PER_METRE = 200; // of encoded points; also in html.py
const MAX_FOLLOW_SPAN = 14; // m across the view when it starts to follow the robot
const MIN_GOOD_FITNESS = 0.7;
const MIN_LABELLED_PROBABILITY = 0.005;
const CHI_SQUARED_95 = 5.991; // two degrees of freedom

// Returns the map coordinates of points that html.py encoded in the frame of a pose.
function decodePoints(text, [x, y, yaw]) {
  const units = decodeBase64(text);
  const [cos, sin] = [Math.cos(yaw), Math.sin(yaw)];
  return Array.from({ length: units.byteLength / 4 }, (_, i) => {
    const [forward, left] = [0, 2].map((offset) => units.getInt16(4 * i + offset, true) / UNITS_PER_METRE);
    return [x + cos * forward - sin * left, y + sin * forward + cos * left];
  });
}

class ReplayMapView extends MapView {
  frame = null;
  selectedChange = null;
  isFollowing = false;

  setBounds(bounds) {
    super.setBounds(bounds);
    this.isFollowing = false;
  }

  pan(right, down) {
    super.pan(right, down);
    this.isFollowing = false;
  }

  toggleFollowing() {
    this.isFollowing = !this.isFollowing;
    if (this.isFollowing) this.span = Math.min(this.span, MAX_FOLLOW_SPAN);
  }

  draw() {
    getElement("follow").setAttribute("aria-pressed", this.isFollowing);
    if (this.isFollowing && this.frame?.pose) this.centre = this.frame.pose.slice(0, 2);
    super.draw();
  }

  drawLayers(context) {
    for (const [state, points] of data.paths) {
      if (!this.hiddenLayers.has(state)) strokePolyline(context, points.map((point) => this.toPixel(point)), colours[state], 2);
    }
    for (const { kind, points, resolution } of data.changes) this.drawPoints(context, kind, points, Math.max(2.5, resolution * this.scale));
    if (this.selectedChange) this.drawSelection(context, this.selectedChange);
    if (this.frame?.pose) this.drawFrame(context, this.frame);
  }

  // At an unreliable pose, a point on a wall is a coincidence, so the whole scan is drawn in one neutral colour.
  drawFrame(context, frame) {
    const isUnreliable = frame.state === "lost" || (frame.state === "ambiguous" && frame.fitness < MIN_GOOD_FITNESS);
    for (const layer of ["explained", "unexplained"]) this.drawPoints(context, isUnreliable ? "guessed" : layer, decodePoints(frame[layer], frame.pose), 3.5);
    if (!isUnreliable && !this.hiddenLayers.has("ellipse")) this.drawEllipse(context, frame);
    const hypotheses = frame.hypotheses.length > 1 && !this.hiddenLayers.has("hypotheses") ? frame.hypotheses : [];
    for (const hypothesis of hypotheses) {
      const isProbable = hypothesis[3] >= MIN_LABELLED_PROBABILITY;
      this.drawArrow(context, hypothesis, colours.hypotheses, isProbable ? 10 : 6);
      if (isProbable && !isUnreliable) this.addLabel(`${Math.round(100 * hypothesis[3])} %`, this.toPixel(hypothesis), 9);
    }
    this.drawArrow(context, frame.pose, colours[frame.state], 13);
    const weights = decodeBase64(frame.weights); // in 255ths of the largest
    decodePoints(frame.particles, frame.pose).forEach((point, index) => {
      this.drawPoints(context, "particles", [point], 1.5 + 2 * Math.sqrt(weights.getUint8(index) / 255));
    });
  }

  drawSelection(context, { kind, points }) {
    const [[left, bottom], [right, top]] = computeBounds(points).map((corner) => this.toPixel(corner));
    const [x0, y0, x1, y1] = [left - 12, top - 12, right + 12, bottom + 12];
    context.setLineDash([7, 4]);
    strokePolyline(context, [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]], colours[kind], 2);
    context.setLineDash([]);
    this.addLabel(data.labels[kind], [x0, y0], 0);
  }

  drawEllipse(context, { pose, covariance: [xx, xy, yy] }) {
    const [mean, halfDifference] = [(xx + yy) / 2, Math.hypot((xx - yy) / 2, xy)];
    const radii = [mean + halfDifference, Math.max(mean - halfDifference, 0)].map((variance) => Math.sqrt(CHI_SQUARED_95 * variance) * this.scale);
    context.beginPath();
    context.ellipse(...this.toPixel(pose), ...radii, -Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: `${colours.ellipse}22`, strokeStyle: colours.ellipse, lineWidth: 2 });
    context.fill();
    context.stroke();
  }
}
