// The server holds all that is lasting. This shows its state, and sends it the user's actions.

import { getPicture, getState, post } from "./api.js";
import { fileName, setUpExport, setUpOpening } from "./dialogs.js";
import { Stage } from "./stage.js";
import { Tracks } from "./tracks.js";

const $ = (id) => document.getElementById(id);
const radio = (name, value) => document.querySelector(`[name=${name}]${value ? `[value="${value}"]` : ":checked"}`);
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

let state = null, frame = 0, objectId = null, playing = null;
let actions = Promise.resolve(), waiting = 0, changes = 0, loading = null, shownKey = "", listKey = "", toldJob = "", messageTimer, restTimer;

const active = () => state.objects.find((each) => each.id === objectId);
const look = () => Object.fromEntries(["grow", "shrink", "feather", "background"].map((id) => [id, $(id).value || 0]));

function tell(text, isBad = false) {
  Object.assign($("message"), { textContent: text, hidden: !text, className: isBad ? "bad" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").hidden = true), 9000);
}

// Actions go one after the other, so that quick clicks keep their order.
function act(action, values = {}) {
  const video = state.path;
  waiting += 1;
  const slow = setTimeout(() => tell("Working… On first use, movos downloads and compiles its networks."), 3000);
  document.body.classList.add("waiting");
  return (actions = actions.then(async () => {
    try {
      const answer = await post(action, { video, ...values });
      tell("");
      await take(answer);
    } catch (error) {
      tell(error.message, true);
      render();
    }
    clearTimeout(slow);
    changes += 1;
    waiting -= 1;
    document.body.classList.toggle("waiting", waiting > 0);
  }));
}

async function mark(action, values) {
  setPlaying(false);
  const index = frame;
  if (!active()) await addObject();
  await act(action, { frame: index, object: objectId, ...values });
}

async function addObject() {
  const before = state.objects.map((each) => each.id);
  await act("add_object");
  objectId = state.objects.find((each) => !before.includes(each.id))?.id ?? objectId;
  render();
}

function choose(changed) {
  const [first, last] = state.part;
  act("choose", { preset: state.preset, first, last, ...changed });
}

const stage = new Stage($("stage"), {
  click: ([x, y], excludes) => mark("click", { x, y, excludes }),
  box: (corners) => mark("box", { corners }),
  brush: (path, width, erases) => mark("brush", { path, width, erases }),
  resized: () => loadPicture(),
});
const tracks = new Tracks($("tracks"), (index) => (setPlaying(false), seek(index)));
const showOpening = setUpOpening((opened) => ((changes += 1), take(opened)));
const showExport = setUpExport(() => state, look, take);

function take(next) {
  if (!next) return showOpening();
  const isNewVideo = next.path !== state?.path;
  state = next;
  if (isNewVideo) {
    setPlaying(false);
    const place = JSON.parse(sessionStorage.getItem("place"));
    [frame, objectId] = place?.path === state.path ? [place.frame, place.objectId] : [0, null];
    stage.size = state.size;
    stage.fit();
    $("open-dialog").close();
  }
  if (!active()) objectId = state.objects[0]?.id ?? null;
  return seek(frame);
}

function seek(index) {
  frame = clamp(index, 0, state.count - 1);
  render();
  return loadPicture();
}

// One request at a time, always for the latest wish. So scrubbing and playing skip what the server has no time for.
function loadPicture() {
  loading ??= (async () => {
    await null;
    for (let wish = wishedPicture(); wish && wish.key !== shownKey; wish = wishedPicture()) {
      shownKey = wish.key;
      try {
        stage.show(await getPicture(wish.values));
        prepareSoon();
        $("stage").dataset.shows = `${wish.values.frame} ${wish.values.view}`;
      } catch (error) {
        tell(error.message, true);
      }
    }
    loading = null;
  })();
  return loading;
}

// On a frame that the user rests on, the server gets ready for a click.
function prepareSoon() {
  clearTimeout(restTimer);
  const prepare = () => playing || post("prepare", { video: state.path, frame, object: objectId }).catch(() => null);
  restTimer = setTimeout(prepare, 400);
}

function wishedPicture() {
  if (!state) return null;
  const own = Math.max(...state.size);
  const shown = 64 * Math.ceil((own * stage.scale * (playing ? 1 : devicePixelRatio)) / 64);
  const values = { frame, view: radio("view").value, longest: Math.min(own, shown), ...look() };
  const kinds = state.objects.map((each) => each.stretches.find(([start, stop]) => start <= frame && frame < stop)?.[2]);
  return { values, key: JSON.stringify([values, state.path, state.revision, kinds]) };
}

function setPlaying(isOn) {
  const [first, last] = [state.part[0] ?? 0, state.part[1] ?? state.count - 1];
  playing = isOn ? { since: performance.now(), from: frame < first || frame >= last ? first : frame } : null;
  $("play").firstElementChild.textContent = isOn ? "Pause" : "Play";
  const own = playing;
  const tick = () => {
    if (playing !== own) return;
    const index = own.from + Math.floor(((performance.now() - own.since) / 1000) * state.rate);
    if (index >= last) setPlaying(false);
    if (index !== frame) seek(Math.min(index, last));
    requestAnimationFrame(tick);
  };
  if (isOn) requestAnimationFrame(tick);
}

function nextDoubt() {
  const starts = state.objects.flatMap((object) => object.doubts.map(([first]) => [first, object.id])).sort((a, b) => a[0] - b[0]);
  const next = starts.find(([first]) => first > frame) ?? starts[0];
  setPlaying(false);
  objectId = next[1];
  seek(next[0]);
}

function render() {
  const object = active(), seconds = Math.floor(frame / state.rate);
  const isMarked = state.objects.some((each) => each.automatic || each.prompts.length);
  sessionStorage.setItem("place", JSON.stringify({ path: state.path, frame, objectId }));
  document.body.classList.remove("closed");
  document.title = `${fileName(state.path)} · movos`;
  $("name").textContent = fileName(state.path);
  $("position").textContent = `${frame} / ${state.count - 1} · ${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, "0")}`;
  $("undo").disabled = !state.can_undo;
  $("redo").disabled = !state.can_redo;
  $("export").disabled = $("propagate").disabled = !isMarked;
  $("clear").disabled = !object?.prompts.includes(frame);
  $("next-doubt").disabled = !state.objects.some((each) => each.doubts.length);
  $("find").hidden = state.objects.some((each) => each.automatic);
  for (const [id, value] of Object.entries({ preset: state.preset, first: state.part[0], last: state.part[1] })) {
    if (document.activeElement !== $(id)) $(id).value = value ?? "";
  }
  stage.objectId = objectId;
  stage.tool = radio("tool").value;
  $("brush-row").hidden = stage.tool !== "brush";
  $("hint").textContent = hint(object);
  renderObjects();
  renderJob();
  tracks.draw(state, frame);
}

function hint(object) {
  if (playing) return "";
  if (stage.tool === "brush") return "Drag to paint. Drag with the right button to erase.";
  if (object?.prompts.length) return "";
  if (object?.automatic) return "movos finds the main object by itself. Click to add a part, or right-click to take one away.";
  return "Click on an object, or drag a box around it.";
}

function renderObjects() {
  const key = JSON.stringify(state.objects.map(({ id, name, hidden }) => [id, name, hidden]));
  if (key !== listKey) $("objects").replaceChildren(...state.objects.map(objectRow));
  listKey = key;
  if (objectId) radio("object", objectId).checked = true;
}

function objectRow({ id, name, hidden, colour }) {
  const row = $("object-row").content.firstElementChild.cloneNode(true);
  const [choice, title, hide, remove] = row.children;
  row.style.setProperty("--colour", `rgb(${colour.join(" ")})`);
  row.classList.toggle("concealed", hidden);
  Object.assign(choice, { value: id, ariaLabel: `Choose ${name}` });
  title.value = name;
  hide.textContent = hidden ? "Show" : "Hide";
  const select = () => ((objectId = id), render(), stage.draw());
  choice.addEventListener("change", select);
  title.addEventListener("focus", select);
  title.addEventListener("change", () => (act("change_object", { object: id, name: title.value }), title.blur()));
  hide.addEventListener("click", () => act("change_object", { object: id, hidden: !hidden }));
  remove.addEventListener("click", () => act("remove", { object: id }));
  return row;
}

function renderJob() {
  const { job, count, part } = state;
  const isRunning = Boolean(job && !job.is_over);
  const [first, last] = [part[0] ?? 0, part[1] ?? count - 1];
  $("progress").hidden = !isRunning;
  $("propagate").hidden = isRunning && !job.is_stopping;
  $("stop").hidden = !$("propagate").hidden;
  $("job").textContent = "";
  if (isRunning && job.is_stopping) {
    $("job").textContent = "Stopping…";
  } else if (isRunning && job.frame === null) {
    $("job").textContent = "Starting… The first use downloads and compiles networks";
    $("progress").removeAttribute("value");
  } else if (isRunning) {
    $("job").textContent = `${job.kind === "export" ? "Exporting" : "Tracking"} frame ${job.frame}`;
    $("progress").value = (job.frame - first + 1) / (last - first + 1);
  } else if (job?.message && !job.has_failed) {
    $("job").textContent = job.message;
  }
  if (job?.message && job.message !== toldJob) tell(job.message, job.has_failed);
  toldJob = job?.message;
}

const CLICKS = {
  open: showOpening, export: showExport, "add-object": addObject, "next-doubt": nextDoubt,
  undo: () => act("undo"), redo: () => act("redo"), propagate: () => act("propagate"), stop: () => act("stop"),
  find: () => act("find_main_object"), clear: () => act("remove", { object: objectId, frame }),
  play: () => (setPlaying(!playing), seek(frame)),
};
for (const [id, handler] of Object.entries(CLICKS)) $(id).addEventListener("click", handler);
for (const id of ["first", "last"]) $(id).addEventListener("change", () => (choose({ [id]: $(id).value || null }), $(id).blur()));
$("preset").addEventListener("change", () => (choose({ preset: $("preset").value }), $("preset").blur()));
$("brush-size").addEventListener("input", () => (stage.brushSize = $("brush-size").valueAsNumber));
$("background").addEventListener("change", () => (radio("view", "background").checked = true));
addEventListener("change", () => state && seek(frame));

const BUTTON_KEYS = { " ": "play", e: "export", n: "add-object", d: "next-doubt", p: "propagate", escape: "stop", delete: "clear", backspace: "clear" };
const RADIO_KEYS = { 1: "overlay", 2: "cutout", 3: "matte", 4: "background", c: "point", b: "brush" };

addEventListener("keydown", (event) => {
  // A dialog that has closed may still hold the focus.
  const isTyping = event.target.matches("input:not([type=radio]), select, textarea") && !event.target.closest("dialog");
  if (!state || isTyping || event.altKey || document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase(), step = event.shiftKey ? 10 : 1;
  const press = (id) => $(id).hidden || $(id).click();
  const moves = { arrowleft: frame - step, arrowright: frame + step, home: 0, end: state.count };
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" && key !== "y") return;
    press(key === "y" || event.shiftKey ? "redo" : "undo");
  } else if (key in BUTTON_KEYS) press(BUTTON_KEYS[key]);
  else if (key in RADIO_KEYS) document.querySelector(`[type=radio][value=${RADIO_KEYS[key]}]`).click();
  else if (key in moves) setPlaying(false), seek(moves[key]);
  else if (key === "i" || key === "o") choose({ [key === "i" ? "first" : "last"]: frame });
  else if (key === "0") stage.fit();
  else return;
  event.preventDefault();
});

// Polling also keeps a second tab up to date. An answer from before an action's own is dropped.
for (;;) {
  const before = changes;
  try {
    const next = await getState();
    if (before === changes && !waiting) take(next);
  } catch (error) {
    tell(error.message, true);
  }
  await new Promise((resolve) => setTimeout(resolve, 400));
}
