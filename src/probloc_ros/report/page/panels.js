// Fills in the replay report's text, and initializes the page.
const MIN_CALIBRATION_DISTANCE = 5; // m of tracked driving
const OPTION_PATTERN = /((?:--mount -?\d\S* \S+ -?\d+(?:\.\d+)?(?: --upside-down)?|--set \w+=\S*\w)(?: --set \w+=\S*\w)*)/;
const LAYER_COLOURS = {
  explained: ["#12a150", "#3ddc84"],
  unexplained: ["#f2711c", "#ff9147"],
  guessed: ["#8b93a1", "#7d8797"],
  particles: ["#6d28d9", "#b79cff"],
  hypotheses: ["#e69f00", "#f0b429"],
  ellipse: ["#4f46e5", "#a5b4fc"],
  relocalized: ["#9d174d", "#f9a8d4"],
  series: ["#46566e", "#aebbd0"],
};

function formatSigned(value, decimals = 2) {
  return (Number(value.toFixed(decimals)) < 0 ? "\u2212" : "+") + Math.abs(value).toFixed(decimals);
}

// Returns the elements of a command-line option with a button that copies it.
function createCopyableOption(option) {
  const [code, button] = [createElement("code", "", option), createElement("button", "", "Copy")];
  button.onclick = () => {
    // navigator.clipboard is undefined on a page that is served over plain HTTP.
    getSelection().selectAllChildren(code);
    if (document.execCommand("copy")) button.textContent = "Copied";
  };
  return [code, button];
}

function createAdvice({ title, text }) {
  const parts = text.split(OPTION_PATTERN).flatMap((part, i) => (i % 2 ? createCopyableOption(part) : part));
  return createElement("article", "", createElement("h2", "", title), createElement("p", "", ...parts));
}

function fillEstimate({ pose, covariance, state, clock, stamp, fitness, hypotheses, remedies }) {
  const sigma = pose && `${(100 * Math.sqrt(covariance[0] + covariance[2])).toFixed(1)} cm, ${toDegrees(Math.sqrt(covariance[3])).toFixed(1)}\u00b0`;
  getElement("state").replaceChildren(createDot(state), " ", state);
  getElement("clock").textContent = clock;
  fillRows("estimate", {
    [state === "tracking" ? "position" : "best guess"]: pose && `${pose[0].toFixed(2)}, ${pose[1].toFixed(2)} m`,
    heading: pose && `${pose[2].toFixed(3)} rad`,
    uncertainty: state === "tracking" ? sigma : { ambiguous: "may be elsewhere", lost: "may be anywhere" }[state],
    fitness: pose && fitness.toFixed(2),
    hypotheses: hypotheses.length || null,
    stamp: `${stamp.toFixed(3)} s`,
    recovery: remedies || "none",
  });
}

function fillSummary() {
  const { scans, distance, tracking, fitness, spread, cpu_ms_per_s: cpu, settings, inputs, advice } = summary;
  const changedSettings = Object.entries(settings).map(([name, value]) => `${name}=${value}`).join(" ");
  document.title = `${data.name}${changedSettings && ` (${changedSettings})`}: probloc replay`;
  getElement("name").textContent = data.name;
  getElement("subtitle").textContent = changedSettings && `with ${changedSettings}`;
  getElement("headline").textContent = data.headline;
  // The medians cover only the tracked scans, so they would misrepresent a run that was mostly lost.
  const medians = { "Median fitness": fitness?.toFixed(2), "Median uncertainty": spread && `${(100 * spread).toFixed(1)} cm` };
  fillRows("figures", {
    Tracking: `${Math.floor(1000 * tracking) / 10} %`,
    Scans: scans.toLocaleString("en"),
    Driven: `${distance.toFixed(1)} m`,
    ...(tracking > 0.5 ? medians : {}),
    "CPU load, of one core": `${Number((cpu / 10).toPrecision(2))} %`,
  });
  getElement("advice").append(...advice.map(createAdvice));
  fillRows("inputs", inputs);
  getElement("settings-note").textContent = changedSettings ? "All others are at their defaults." : "All are at their defaults.";
  fillRows("settings", settings);
}

function fillOdometry() {
  const errors = summary.odometry_errors;
  const note = getElement("odometry-note");
  if (!errors) {
    note.textContent = "The motion came from the scans, so there is no odometry to assess.";
  } else if (summary.tracked_distance < MIN_CALIBRATION_DISTANCE) {
    note.textContent = `Not known: the robot was tracked over only ${summary.tracked_distance.toFixed(1)} m.`;
  } else {
    note.textContent = "The true motion relative to the odometry. The localizer compensates for this.";
    fillRows("odometry", {
      distance: `${formatSigned(100 * (errors.distance_scale - 1))} %`,
      turns: `${formatSigned(100 * (errors.turn_scale - 1))} %`,
      "drift when driving straight": `${formatSigned(toDegrees(errors.drift))}\u00b0 per m`,
      "noise over 1 m": `${(100 * errors.distance_noise).toFixed(1)} cm`,
      "noise over a turn of 1 rad": `${toDegrees(errors.turn_noise).toFixed(1)}\u00b0`,
    });
  }
}

function fillLidars() {
  for (const [frame, lidar] of Object.entries(summary.lidars)) {
    if (!lidar.lessons || summary.tracked_distance < MIN_CALIBRATION_DISTANCE) continue;
    const rows = createRows({
      "first ray, after the stamp": `${formatSigned(1000 * lidar.first_ray, 0)} ms`,
      "first ray to last": `${formatSigned(1000 * lidar.sweep, 0)} ms`,
      "mount yaw, relative to TF": `${formatSigned(toDegrees(lidar.yaw_error))}\u00b0`,
      "mount x and y, relative to TF": `${formatSigned(100 * lidar.x_error, 1)}, ${formatSigned(100 * lidar.y_error, 1)} cm`,
    });
    getElement("lidars").append(createElement("h2", "", `Calibration of "${frame}"`), createElement("dl", "rows", ...rows));
  }
}

function fillEvents() {
  const list = getElement("events");
  for (const { scan, kind, title, detail } of data.events) {
    list.append(createListItem({ layer: getEventLayer(kind), title, detail, value: framesByScan.get(scan).clock, onclick: () => navigateToScan(scan) }));
  }
  if (data.eventCount > data.events.length) list.append(createElement("li", "muted", `and ${data.eventCount - data.events.length} more`));
}

function fillChanges() {
  const hasGlass = data.changes.some(({ kind }) => kind === "glass");
  const glassNote = hasGlass ? " The lidar sees through glass except at normal incidence, so such walls may still exist." : "";
  const emptyNote = summary.tracking ? "None was detected while tracking." : "Not known: the robot was never located.";
  getElement("changes-note").textContent = data.changes.length ? `Click one to see it in a scan. probloc update-map updates the map.${glassNote}` : emptyNote;
  getElement("change-tools").hidden = !data.changes.length;
  data.changes.forEach(({ kind, points, resolution, scan }, index) => {
    const [min, max] = computeBounds(points);
    const size = (Math.hypot(max[0] - min[0], max[1] - min[1]) + resolution).toFixed(1);
    const centre = [0, 1].map((axis) => ((min[axis] + max[axis]) / 2).toFixed(1)).join(", ");
    const title = `${data.labels[kind]} \u00b7 ${size} m`;
    getElement("changes").append(createListItem({ layer: kind, title, value: `at ${centre}`, onclick: () => navigateToScan(scan, index) }));
  });
}

function fillLegend() {
  const present = new Set([...data.paths.map(([state]) => state), ...data.changes.map(({ kind }) => kind)]);
  const frameLayers = { explained: "Scan on the map", unexplained: "Scan off the map", ellipse: "95 % ellipse", particles: "Particles", hypotheses: "Hypotheses" };
  if (present.has("lost") || present.has("ambiguous")) frameLayers.guessed = "Scan at a guess";
  view.fillLegend([...Object.entries(data.labels).filter(([layer]) => present.has(layer)), ...Object.entries(frameLayers)]);
}

initializeTheme(LAYER_COLOURS, () => showFrame(view.frame));
for (const initialize of [fillSummary, fillOdometry, fillLidars, fillEvents, fillChanges, fillLegend, connectControls, restoreState]) initialize();
