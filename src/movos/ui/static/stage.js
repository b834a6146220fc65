// The picture: zoom and pan, and the clicks, boxes and strokes on it. Points are in the frame's own pixels.

const LEAST_DRAG = 5;

export class Stage {
  size = [1, 1];
  tool = "point";
  brushSize = 24;
  objectId = null;
  #zoom = 1;
  #shift = [0, 0];
  #picture = null;
  #drag = null;
  #pending = [];
  #pointer = null;

  // `handlers` has click, box and brush, which return promises, and resized.
  constructor(canvas, handlers) {
    this.canvas = canvas;
    this.handlers = handlers;
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    canvas.addEventListener("pointerup", () => this.#release());
    canvas.addEventListener("pointerleave", () => ((this.#pointer = null), this.draw()));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    new ResizeObserver(() => this.#viewChanged()).observe(canvas);
  }

  // Screen pixels for each of the frame's.
  get scale() {
    const { clientWidth, clientHeight } = this.canvas;
    return this.#zoom * Math.min((clientWidth - 24) / this.size[0], (clientHeight - 24) / this.size[1]);
  }

  get #origin() {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    return room.map((side, axis) => (side - this.size[axis] * this.scale) / 2 + this.#shift[axis]);
  }

  show(picture) {
    this.#picture?.image.close();
    this.#picture = picture;
    this.draw();
  }

  fit() {
    this.#zoom = 1;
    this.#shift = [0, 0];
    this.#viewChanged();
  }

  draw() {
    const { canvas, scale } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!this.#picture) return;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(...this.#origin);
    context.scale(scale, scale);
    context.imageSmoothingEnabled = scale < 3;
    context.drawImage(this.#picture.image, 0, 0, ...this.size);
    for (const marks of this.#picture.marks.filter((each) => each.id === this.objectId)) {
      marks.points.forEach((point) => this.#drawClick(context, point, false));
      marks.exclude.forEach((point) => this.#drawClick(context, point, true));
    }
    for (const gesture of [...this.#pending, this.#drag].filter(Boolean)) this.#drawGesture(context, gesture);
    if (this.tool === "brush" && this.#pointer) {
      context.beginPath();
      context.arc(...this.#pointer, this.brushSize / 2 / scale, 0, 2 * Math.PI);
      Object.assign(context, { strokeStyle: "#fff", lineWidth: 1 / scale });
      context.stroke();
    }
  }

  #drawClick(context, [x, y], excludes) {
    const unit = 1 / this.scale;
    context.beginPath();
    context.arc(x, y, 7 * unit, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: excludes ? "#1a1c21" : "#2f7df6", strokeStyle: "#fff", lineWidth: 1.5 * unit });
    context.fill();
    context.moveTo(x - 3.5 * unit, y);
    context.lineTo(x + 3.5 * unit, y);
    if (!excludes) {
      context.moveTo(x, y - 3.5 * unit);
      context.lineTo(x, y + 3.5 * unit);
    }
    context.stroke();
  }

  #drawGesture(context, { kind, path, removes }) {
    const [first, last] = [path[0], path.at(-1)];
    if (kind === "click") this.#drawClick(context, first, removes);
    if (kind === "box") {
      Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 / this.scale });
      context.strokeRect(...first, last[0] - first[0], last[1] - first[1]);
    }
    if (kind === "brush") {
      const strokeStyle = removes ? "#000a" : "#fffa";
      Object.assign(context, { strokeStyle, lineWidth: this.brushSize / this.scale, lineCap: "round", lineJoin: "round" });
      context.beginPath();
      [first, ...path].forEach((point) => context.lineTo(...point));
      context.stroke();
    }
  }

  #pointOf(event) {
    const [left, top] = this.#origin;
    return [(event.offsetX - left) / this.scale, (event.offsetY - top) / this.scale];
  }

  #press(event) {
    document.activeElement?.blur();
    const pans = event.button === 1 || event.altKey;
    const kind = pans ? "pan" : this.tool === "brush" ? "brush" : "click";
    this.#drag = { kind, path: [this.#pointOf(event)], removes: event.button === 2 || event.ctrlKey };
    this.canvas.setPointerCapture(event.pointerId);
    this.draw();
  }

  #move(event) {
    const drag = this.#drag;
    this.#pointer = this.#pointOf(event);
    if (drag?.kind === "pan") {
      this.#shift = this.#shift.map((each, axis) => each + (this.#pointer[axis] - drag.path[0][axis]) * this.scale);
    } else if (drag) {
      drag.path.push(this.#pointer);
      const distance = Math.hypot(...this.#pointer.map((each, axis) => each - drag.path[0][axis])) * this.scale;
      if (drag.kind === "click" && !drag.removes && distance > LEAST_DRAG) drag.kind = "box";
    }
    if (drag || this.tool === "brush") this.draw();
  }

  // The gesture stays on the picture until its mask has come.
  async #release() {
    const gesture = this.#drag;
    this.#drag = null;
    if (!gesture || gesture.kind === "pan") return;
    this.#pending.push(gesture);
    await this.#send(gesture);
    this.#pending = this.#pending.filter((each) => each !== gesture);
    this.draw();
  }

  #send({ kind, path, removes }) {
    if (kind === "brush") return this.handlers.brush(path, this.brushSize / this.scale, removes);
    const inside = (point) => point.map((each, axis) => Math.min(Math.max(each, 0), this.size[axis]));
    const [first, last] = [inside(path[0]), inside(path.at(-1))];
    if (kind === "box") {
      const ends = [Math.min, Math.max].flatMap((end) => [end(first[0], last[0]), end(first[1], last[1])]);
      return this.handlers.box(ends.map(Math.round));
    }
    const isInside = path[0].every((each, axis) => each >= 0 && each < this.size[axis]);
    return isInside ? this.handlers.click(first.map(Math.floor), removes) : null;
  }

  #wheel(event) {
    event.preventDefault();
    const before = this.#pointOf(event);
    this.#zoom = Math.min(Math.max(this.#zoom * Math.exp(-event.deltaY / 400), 1), 32);
    const after = this.#pointOf(event);
    this.#shift = this.#shift.map((each, axis) => (this.#zoom > 1 ? each + (after[axis] - before[axis]) * this.scale : 0));
    this.#viewChanged();
  }

  #viewChanged() {
    this.draw();
    this.handlers.resized();
  }
}
