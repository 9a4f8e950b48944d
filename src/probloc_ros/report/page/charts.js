// The state ribbon and the charts, which share one time axis.
const [MARGIN_LEFT, MARGIN_RIGHT] = [40, 8]; // pixels; they match the travel of the slider's thumb
const duration = Math.max(summary.duration, 0.001);
const timeToPixel = (time, width) => MARGIN_LEFT + (time / duration) * (width - MARGIN_LEFT - MARGIN_RIGHT);
const pixelToTime = (x, width) => ((x - MARGIN_LEFT) / (width - MARGIN_LEFT - MARGIN_RIGHT)) * duration;
const framesByScan = new Map(data.frames.map((frame) => [frame.scan, frame]));
const getEventLayer = (kind) => ({ found: "tracking", kidnap: "relocalized", input: "amcl" })[kind] ?? kind;

function drawTimeline(currentTime) {
  drawRibbon();
  drawChart("fitness", currentTime, {});
  drawChart("uncertainty", currentTime, { isLogarithmic: true, lostText: "Lost: may be anywhere" });
  drawChart("cpu", currentTime, { isLogarithmic: true });
  drawTimeAxis();
}

// Returns the left and right pixel of each interval that is in `state`.
function findStateIntervals(state, width) {
  const { time, state: states } = data.series;
  const intervals = [];
  states.forEach((each, i) => {
    if (each !== state) return;
    if (states[i - 1] !== state) intervals.push([Math.round(timeToPixel(time[i], width))]);
    intervals.at(-1)[1] = Math.round(timeToPixel(time[i + 1] ?? duration, width));
  });
  return intervals;
}

// Each interval is at least two pixels wide, so that a short one is visible.
function fillStateIntervals(context, state, colour, width, top, bottom) {
  context.fillStyle = colour;
  for (const [left, right] of findStateIntervals(state, width)) context.fillRect(left, top, Math.max(right - left, 2), bottom - top);
}

function drawRibbon() {
  const { context, width, height } = resetCanvas(getElement("ribbon"));
  for (const state of ["tracking", "ambiguous", "lost"]) fillStateIntervals(context, state, colours[state], width, 9, height);
  for (const { scan, kind } of data.events) {
    context.fillStyle = colours[getEventLayer(kind)];
    context.fillRect(timeToPixel(framesByScan.get(scan).time, width) - 1, 0, 2, 6);
  }
}

// Lost intervals are shaded, which explains the gaps in a series.
function drawChart(name, currentTime, { isLogarithmic = false, lostText = "" }) {
  const { context, width, height } = resetCanvas(getElement(name));
  const toAxis = (value) => (isLogarithmic ? Math.log10(Math.max(value, 0.01)) : value);
  const values = data.series[name].filter((value) => value !== null).map(toAxis);
  fillStateIntervals(context, "lost", `${colours.lost}1f`, width, 6, height - 6);
  context.fillStyle = colours.muted;
  context.textAlign = "center";
  for (const [left, right] of findStateIntervals("lost", width)) {
    if (lostText && right - left > context.measureText(lostText).width + 8) context.fillText(lostText, (left + right) / 2, 22);
  }
  if (!values.length) return;
  const min = isLogarithmic ? Math.floor(Math.min(...values)) : Math.min(0, Math.floor(2 * Math.min(...values)) / 2);
  const max = isLogarithmic ? Math.max(Math.ceil(Math.max(...values)), min + 1) : 1;
  const toY = (value) => 6 + ((max - value) / (max - min)) * (height - 12);
  context.textAlign = "right";
  for (let tick = min; tick <= max; tick += isLogarithmic ? Math.ceil((max - min) / 4) : 0.5) {
    strokePolyline(context, [[MARGIN_LEFT, toY(tick)], [width - MARGIN_RIGHT, toY(tick)]], colours.line, 1);
    context.fillText(isLogarithmic ? Number((10 ** tick).toPrecision(1)) : tick, MARGIN_LEFT - 6, toY(tick) + 4);
  }
  let polyline = [];
  [...data.series[name], null].forEach((value, i) => {
    if (value !== null) return polyline.push([timeToPixel(data.series.time[i], width), toY(toAxis(value))]);
    strokePolyline(context, polyline, colours.series, 1.2);
    polyline = [];
  });
  const cursor = timeToPixel(currentTime, width);
  strokePolyline(context, [[cursor, 0], [cursor, height]], colours.text, 1.5);
}

function drawTimeAxis() {
  const { context, width } = resetCanvas(getElement("axis"));
  const minStep = (70 * duration) / width;
  const step = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800].find((each) => each >= minStep) ?? 3600 * Math.ceil(minStep / 3600);
  Object.assign(context, { textAlign: "center", fillStyle: colours.muted });
  for (let time = 0; timeToPixel(time, width) < width - 16; time += step) {
    context.fillText(`${Math.floor(time / 60)}:${String(time % 60).padStart(2, "0")}`, timeToPixel(time, width), 11);
  }
}

// A finger seeks by a tap or a horizontal drag. A vertical drag scrolls the page.
function connectScrubbing(canvas, onSeek, onEnd) {
  let start = null;
  let isSeeking = false;
  const seekToPointer = (event) => onSeek(pixelToTime(event.offsetX, canvas.clientWidth));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    start = event;
    isSeeking = event.pointerType !== "touch";
    if (isSeeking) seekToPointer(event);
  };
  canvas.onpointermove = (event) => {
    if (!start) return;
    isSeeking ||= Math.abs(event.clientX - start.clientX) > Math.max(TAP_TOLERANCE, Math.abs(event.clientY - start.clientY));
    if (isSeeking) seekToPointer(event);
  };
  canvas.onpointerup = (event) => {
    if (!start) return;
    if (isSeeking || Math.abs(event.clientY - start.clientY) < TAP_TOLERANCE) seekToPointer(event);
    start = null;
    onEnd();
  };
  canvas.onpointercancel = () => (start = null);
}
