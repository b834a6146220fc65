// The timeline: a lane for each object, with its solved, stale and doubtful frames and its prompts.

const RULER = 20, LANE = 20, NAMES = 120, STALE = 2;

export class Tracks {
  #state = null;
  #frame = 0;

  constructor(canvas, seek) {
    this.canvas = canvas;
    const scrub = (event) => seek(Math.floor((event.offsetX - NAMES) / this.#frameWidth));
    canvas.addEventListener("pointerdown", (event) => (canvas.setPointerCapture(event.pointerId), scrub(event)));
    canvas.addEventListener("pointermove", (event) => event.buttons && scrub(event));
    new ResizeObserver(() => this.#state && this.draw(this.#state, this.#frame)).observe(canvas.parentElement);
  }

  get #frameWidth() {
    return (this.canvas.clientWidth - NAMES - 6) / this.#state.count;
  }

  draw(state, frame) {
    [this.#state, this.#frame] = [state, frame];
    const { canvas } = this;
    const height = RULER + LANE * Math.max(state.objects.length, 2);
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    const at = (index) => NAMES + index * this.#frameWidth;
    const bar = (colour, start, stop, top, thickness) => {
      context.fillStyle = colour;
      context.fillRect(at(start), top, Math.max(at(stop) - at(start), 1.5), thickness);
    };

    const steps = [1, 2, 5].flatMap((each) => [1, 10, 100, 1e3, 1e4, 1e5].map((power) => each * power));
    const step = Math.min(...steps.filter((each) => each * this.#frameWidth > 70));
    for (let index = 0; at(index) < canvas.clientWidth - 36; index += step) {
      bar("#363a43", index, index, 3, 12);
      context.fillStyle = "#9a9fab";
      context.fillText(index, at(index) + 5, 9);
    }
    state.objects.forEach((object, lane) => {
      const top = RULER + lane * LANE;
      context.fillStyle = "#c9ccd3";
      context.fillText(object.name.length > 17 ? `${object.name.slice(0, 16)}…` : object.name, 0, top + 8, NAMES - 8);
      bar("#101114", 0, state.count, top, 15);
      for (const [start, stop, kind] of object.stretches) {
        bar(`rgb(${object.colour.join(" ")} / ${kind === STALE ? 0.2 : 0.6})`, start, stop, top, 15);
      }
      for (const [first, last] of object.doubts) bar("#ffc247", first, last + 1, top + 11, 4);
      context.fillStyle = "#fff";
      for (const x of object.prompts.map((index) => at(index + 0.5))) {
        context.fill(new Path2D(`M${x} ${top + 2} l5.5 5.5 l-5.5 5.5 l-5.5 -5.5z`));
      }
    });
    const [first, last] = state.part;
    if (first) bar("#1a1c21cc", 0, first, 0, height);
    if (last !== null && last + 1 < state.count) bar("#1a1c21cc", last + 1, state.count, 0, height);
    context.fillStyle = "#6ea8ff";
    context.fillRect(at(frame + 0.5) - 1, 0, 2, height);
  }
}
