// Opening a video, and exporting.

import { post, upload } from "./api.js";

const $ = (id) => document.getElementById(id);
const MOST_UPLOAD_BYTES = 4e9;
const FORMATS = {
  ".mov": "QuickTime, for editors", ".mp4": "MP4", ".webm": "WebM", ".mkv": "Matroska",
  "/": "A folder of frames", ".png": "One PNG", ".jpg": "One JPEG", ".json": "JSON", ".txt": "Text",
};
const PICTURE = [".mp4", ".mov", ".webm", ".mkv", "/", ".png", ".jpg"];
const STYLES = {
  cutout: ["Cut-out with alpha", [".mov", ".webm", "/", ".png"]],
  background: ["Over the new background", PICTURE],
  matte: ["Matte", [".mov", "/", ".mp4", ".webm", ".mkv", ".png"]],
  overlay: ["Overlay", PICTURE],
  masks: ["Masks", ["/", ".mp4", ".mov", ".webm", ".mkv", ".png"]],
  soft: ["Probabilities", ["/", ".mp4", ".mov", ".webm", ".mkv", ".png"]],
  coco: ["COCO labels", [".json"]],
  mot: ["MOT tracks", [".txt"]],
  yolo: ["YOLO data set", ["/"]],
};

export const fileName = (path) => path.split(/[\\/]/).at(-1);

// Closes the dialog once `work` has given the new state, or shows in it why not.
async function submit(dialog, work, take) {
  const [error, button] = [".error", ".primary"].map((each) => dialog.querySelector(each));
  [error.textContent, button.disabled] = ["", true];
  try {
    take(await work());
    dialog.close();
  } catch (failure) {
    error.textContent = failure.message;
  }
  button.disabled = false;
}

function prepare(dialog, work, take) {
  dialog.querySelector(".cancel").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => (dialog.querySelector(".error").textContent = ""));
  dialog.addEventListener("submit", (event) => (event.preventDefault(), submit(dialog, work, take)));
}

export function setUpOpening(take) {
  const dialog = $("open-dialog");
  const show = () => dialog.open || dialog.showModal();
  const send = async (file) => {
    if (file.size > MOST_UPLOAD_BYTES) throw new Error(`${file.name} is larger than 4 GB. Open it by its path instead.`);
    return upload(file);
  };
  const openFile = (file) => file && (show(), submit(dialog, () => send(file), take));
  prepare(dialog, () => post("open", { path: $("path").value }), take);
  $("file").addEventListener("change", () => (openFile($("file").files[0]), ($("file").value = "")));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => (event.preventDefault(), openFile(event.dataTransfer.files[0])));
  return show;
}

// `look` gives the edge and the background that the page shows.
export function setUpExport(getState, look, take) {
  const dialog = $("export-dialog");
  const values = () => {
    const style = $("style").value;
    const { background, ...edge } = look();
    const own = { background: { style: "cutout", background, ...edge }, cutout: edge, matte: edge }[style];
    return { video: getState().path, style, output: $("output").value, overwrite: $("overwrite").checked, ...own };
  };
  const showCommand = async () => {
    const asked = JSON.stringify(values());
    const answer = await post("command", values()).catch(() => ({ command: "" }));
    if (asked === JSON.stringify(values())) $("command").value = answer.command;
  };
  const name = () => {
    const stem = fileName(getState().path).replace(/\.\w+$/, "");
    $("output").value = `${stem}_${$("style").value}${$("format").value}`;
  };
  const listFormats = () => {
    const fits = (suffix) => getState().count === 1 || ![".png", ".jpg"].includes(suffix);
    $("format").replaceChildren(...STYLES[$("style").value][1].filter(fits).map((each) => new Option(FORMATS[each], each)));
    name();
  };
  $("style").append(...Object.entries(STYLES).map(([key, [title]]) => new Option(title, key)));
  $("style").addEventListener("input", listFormats);
  $("format").addEventListener("input", name);
  dialog.addEventListener("input", showCommand);
  prepare(dialog, () => post("export", values()), take);
  return () => {
    $("overwrite").checked = false;
    listFormats();
    showCommand();
    dialog.showModal();
  };
}
