// Synchronizes the slider, the charts and the map, and stores their state in the URL's fragment.
const FRAME_INTERVAL = 50; // ms
const FRAMES_PER_URL_UPDATE = 8; // Safari allows 100 history updates in 30 s.
const view = new ReplayMapView(getElement("map"));
const slider = Object.assign(getElement("slider"), { max: duration });
let playbackTimer = null;

function showFrame(frame) {
  view.frame = frame;
  slider.value = frame.time;
  fillEstimate(frame);
  markCurrentItem("events", data.events.findLastIndex(({ scan }) => scan <= frame.scan));
  view.draw();
  drawTimeline(frame.time);
}

function seekToTime(time) {
  stopPlayback();
  showFrame(data.frames.reduce((nearest, frame) => (Math.abs(frame.time - time) <= Math.abs(nearest.time - time) ? frame : nearest)));
}

// Returns false if there is no such frame.
function stepFrames(count) {
  const frame = data.frames[data.frames.indexOf(view.frame) + count];
  if (frame) showFrame(frame);
  return Boolean(frame);
}

function startPlayback() {
  let frameCount = 0;
  if (view.frame === data.frames.at(-1)) showFrame(data.frames[0]);
  getElement("play").textContent = "Pause";
  playbackTimer = setInterval(() => {
    if (!stepFrames(1)) stopPlayback();
    if (!playbackTimer || ++frameCount % FRAMES_PER_URL_UPDATE === 0) saveState();
  }, FRAME_INTERVAL);
}

function stopPlayback() {
  clearInterval(playbackTimer);
  playbackTimer = null;
  getElement("play").textContent = "Play";
}

// `index` is -1 for no selection.
function selectChange(index) {
  view.selectedChange = data.changes[index] ?? null;
  const count = data.changes.length;
  getElement("change-position").textContent = view.selectedChange ? `Map change ${index + 1} of ${count}` : `${count} map change${count > 1 ? "s" : ""}`;
  getElement("clear-change").disabled = !view.selectedChange;
  markCurrentItem("changes", index);
}

// Shows a scan with the robot in view, and a map change if one is given. Back returns to the previous view.
function navigateToScan(scan, changeIndex = -1) {
  stopPlayback();
  saveState();
  const frame = framesByScan.get(scan);
  selectChange(changeIndex);
  if (view.selectedChange) view.setBounds(padBounds([...computeBounds(view.selectedChange.points), frame.pose], 2));
  else if (frame.pose) view.setBounds(padBounds([frame.pose], 9));
  showFrame(frame);
  history.pushState(null, "", serializeState());
  revealMap();
}

// Steps through the map changes cyclically.
function stepChanges(direction) {
  const current = view.selectedChange ? data.changes.indexOf(view.selectedChange) : Math.min(-direction, 0);
  const index = (current + direction + data.changes.length) % data.changes.length;
  navigateToScan(data.changes[index].scan, index);
}

function serializeState() {
  const parameters = [`scan=${view.frame.scan}`, ...view.serializeState()];
  if (view.isFollowing) parameters.push("follow");
  if (view.selectedChange) parameters.push(`change=${data.changes.indexOf(view.selectedChange)}`);
  return `#${parameters.join("&")}`;
}

function saveState() {
  history.replaceState(null, "", serializeState());
}

// A sandboxed page has no session storage.
function accessSession(action) {
  try {
    action(sessionStorage);
  } catch (error) {
    if (error.name !== "SecurityError") throw error;
  }
}

function restoreState() {
  // A reload during playback uses a URL that is a few frames old. The session has the state at unload.
  accessSession((storage) => {
    const unloadState = storage.getItem(location.href);
    storage.removeItem(location.href);
    if (unloadState) history.replaceState(null, "", unloadState);
  });
  const parameters = new URLSearchParams(location.hash.slice(1));
  stopPlayback();
  view.restoreState(parameters);
  view.isFollowing = parameters.has("follow");
  selectChange(parseNumbers(parameters, "change")[0]);
  showFrame(framesByScan.get(parseNumbers(parameters, "scan")[0]) ?? data.frames.at(-1));
}

function connectControls() {
  const actions = {
    play: () => (playbackTimer ? stopPlayback() : startPlayback()),
    follow: () => view.toggleFollowing(),
    "previous-change": () => stepChanges(-1),
    "next-change": () => stepChanges(1),
    "clear-change": () => selectChange(-1),
  };
  for (const [id, action] of Object.entries(actions)) {
    getElement(id).onclick = () => {
      action();
      view.draw();
      saveState();
    };
  }
  slider.oninput = () => seekToTime(Number(slider.value));
  slider.onchange = saveState;
  onkeydown = (event) => {
    if (event.key === "Escape") getElement("clear-change").click();
    const frameCount = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!frameCount || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    stopPlayback();
    stepFrames(frameCount);
  };
  onkeyup = (event) => event.key.startsWith("Arrow") && saveState();
  // Selecting the address bar pauses playback, so that the URL has the frame on screen.
  onblur = () => playbackTimer && getElement("play").click();
  onpagehide = () => playbackTimer && accessSession((storage) => storage.setItem(location.href, serializeState()));
  connectMapControls(view, saveState);
  for (const canvas of document.querySelectorAll(".timeline canvas")) connectScrubbing(canvas, seekToTime, saveState);
  onresize = () => showFrame(view.frame);
  onpopstate = restoreState;
}
