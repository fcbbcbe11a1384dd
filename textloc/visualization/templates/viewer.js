"use strict";

const HIT_SELECTOR = "g.hit, g.filter-match";

// A full-window image viewer with pan and zoom. The page's script (gallery.js or serve.js) manages the URL.
class Viewer {
  static ZOOM_STEP = 1.5;
  static MAX_FIT_SCALE = 1.25; // screen pixels per background pixel, before any zoom
  static MAX_SCALE = 8;
  static HIT_HEIGHT = 32; // screen pixels: the height to which a hit is zoomed
  static PAN_STEP = 80; // screen pixels
  static MIN_SWIPE = 60; // screen pixels

  // `onClose()` and `onStep(offset)` must change the URL, which in turn calls `showImage` or `hideImage`.
  constructor({ onClose, onStep }) {
    this.dialog = document.getElementById("viewer");
    this.viewport = this.dialog.querySelector(".viewport");
    this.actions = {
      close: onClose,
      previous: () => onStep(-1),
      next: () => onStep(1),
      in: () => this.zoomView(Viewer.ZOOM_STEP),
      out: () => this.zoomView(1 / Viewer.ZOOM_STEP),
      fit: () => this.fitImage(),
      boxes: () => document.getElementById("boxes").click(),
      copy: (button) => this.copyText(button),
    };
    this.dialog.addEventListener("click", ({ target }) => {
      const button = target.closest("[data-action]");
      if (button) this.actions[button.dataset.action](button);
    });
    this.dialog.addEventListener("cancel", (event) => {
      event.preventDefault();
      onClose();
    });
    document.addEventListener("keydown", (event) => this.dialog.open && this.handleKey(event));
    this.trackPointers();
    new ResizeObserver(() => this.updateViewBox()).observe(this.viewport);
  }

  showImage(svg, aside) {
    const focusedId = this.dialog.contains(document.activeElement) && document.activeElement.id;
    this.svg = svg;
    this.viewport.replaceChildren(svg ?? "");
    this.dialog.querySelector("aside").replaceWith(aside);
    if (!this.dialog.open) this.dialog.showModal();
    if (focusedId) document.getElementById(focusedId)?.focus();
    if (!this.dialog.contains(document.activeElement)) this.viewport.focus();
    (aside.querySelector("mark.best") ?? aside.querySelector("mark"))?.scrollIntoView({ block: "nearest" });
    if (!svg) return;
    [this.width, this.height] = [svg.viewBox.baseVal.width, svg.viewBox.baseVal.height];
    // Overlays are in reverse order of priority, so the best hit is last.
    this.hit = [...svg.querySelectorAll(HIT_SELECTOR)].at(-1)?.querySelector("polygon");
    this.fitImage();
    if (this.hit) this.zoomToHit();
  }

  hideImage() {
    this.dialog.close();
    this.viewport.replaceChildren();
    this.svg = null;
  }

  // The view is the image point (x, y) at the center of the viewport, at `scale` screen pixels per image pixel.
  fitImage() {
    this.scale = this.x = this.y = 0;
    this.isUserView = false;
    this.updateViewBox();
  }

  zoomToHit() {
    const xs = Array.from(this.hit.points, ({ x }) => x);
    const ys = Array.from(this.hit.points, ({ y }) => y);
    const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
    const sides = [1, 3].map((corner) => Math.hypot(xs[corner] - xs[0], ys[corner] - ys[0]));
    const fitScale = Math.min(this.viewport.clientWidth / (right - left), this.viewport.clientHeight / (bottom - top));
    this.scale = Math.min(Viewer.HIT_HEIGHT / Math.min(...sides), 0.8 * fitScale, Viewer.MAX_SCALE);
    [this.x, this.y] = [(left + right) / 2, (top + bottom) / 2];
    this.updateViewBox();
  }

  updateViewBox() {
    const { clientWidth, clientHeight } = this.viewport;
    if (!this.svg || !clientWidth) return;
    const sharpScale = Viewer.MAX_FIT_SCALE * this.svg.dataset.resolution;
    this.minScale = Math.min(clientWidth / this.width, clientHeight / this.height, sharpScale);
    this.scale = Math.max(this.scale, this.minScale);
    const [viewWidth, viewHeight] = [clientWidth / this.scale, clientHeight / this.scale];
    const clampCenter = (center, viewSize, size) =>
      viewSize >= size ? size / 2 : Math.min(Math.max(center, viewSize / 2), size - viewSize / 2);
    [this.x, this.y] = [clampCenter(this.x, viewWidth, this.width), clampCenter(this.y, viewHeight, this.height)];
    this.svg.setAttribute("viewBox", [this.x - viewWidth / 2, this.y - viewHeight / 2, viewWidth, viewHeight].join(" "));
  }

  panView(dx, dy) {
    this.x += dx / this.scale;
    this.y += dy / this.scale;
    this.isUserView = true;
    this.updateViewBox();
  }

  // Keeps the image point under `pointer` fixed. Without a pointer, centers the hit if it is visible.
  zoomView(factor, pointer) {
    if (!this.svg) return;
    const getOffset = ({ clientX, clientY }) => [clientX - left - width / 2, clientY - top - height / 2];
    const { left, top, width, height } = this.viewport.getBoundingClientRect();
    if (!pointer && this.hit) {
      const box = this.hit.getBoundingClientRect();
      const [dx, dy] = getOffset({ clientX: box.left + box.width / 2, clientY: box.top + box.height / 2 });
      if (Math.abs(dx) < width / 2 && Math.abs(dy) < height / 2) [this.x, this.y] = [this.x + dx / this.scale, this.y + dy / this.scale];
    }
    const [dx, dy] = pointer ? getOffset(pointer) : [0, 0];
    const previousScale = this.scale;
    this.scale = Math.max(Math.min(previousScale * factor, Viewer.MAX_SCALE), this.minScale);
    this.panView(dx * (this.scale / previousScale - 1), dy * (this.scale / previousScale - 1));
  }

  get isZoomed() {
    return this.svg && this.scale > this.minScale * 1.01;
  }

  // The arrow keys pan once the user has zoomed. After only the automatic zoom to a hit, they change the image.
  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=number]")) return;
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    const keys = { "+": "in", "=": "in", "-": "out", 0: "fit", b: "boxes", ArrowLeft: "previous", ArrowRight: "next" };
    if (direction && this.isZoomed && (this.isUserView || direction[1])) {
      this.panView(Viewer.PAN_STEP * direction[0], Viewer.PAN_STEP * direction[1]);
    } else if (event.key in keys) this.actions[keys[event.key]]();
    else return;
    event.preventDefault();
  }

  // Drag to pan, pinch or scroll to zoom, and swipe an unzoomed image to change it.
  trackPointers() {
    const pointers = new Map();
    let swipeStartX = null;
    const addListener = (name, listener) => this.viewport.addEventListener(name, listener, { passive: false });
    addListener("pointerdown", (event) => {
      this.viewport.setPointerCapture(event.pointerId);
      swipeStartX = event.pointerType === "touch" && !pointers.size && !this.isZoomed ? event.clientX : null;
      pointers.set(event.pointerId, event);
    });
    addListener("pointermove", (event) => {
      const previous = pointers.get(event.pointerId);
      if (!previous) return;
      const second = [...pointers.values()].find((pointer) => pointer !== previous);
      const getDistance = ({ clientX, clientY }) => Math.hypot(clientX - second.clientX, clientY - second.clientY) || 1;
      if (second) this.zoomView(getDistance(event) / getDistance(previous), second);
      else this.panView(previous.clientX - event.clientX, previous.clientY - event.clientY);
      pointers.set(event.pointerId, event);
    });
    addListener("pointerup", ({ clientX }) => {
      if (swipeStartX === null || Math.abs(clientX - swipeStartX) <= Viewer.MIN_SWIPE) return;
      this.actions[clientX < swipeStartX ? "next" : "previous"]();
    });
    addListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
    addListener("dblclick", (event) => (this.isZoomed ? this.fitImage() : this.zoomView(3, event)));
    addListener("wheel", (event) => {
      event.preventDefault();
      this.zoomView(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), event); // a trackpad pinch sets ctrlKey
    });
  }

  // navigator.clipboard is unavailable over plain HTTP from another machine, so copy a selection instead.
  copyText(button) {
    getSelection().selectAllChildren(this.dialog.querySelector(".text"));
    if (!document.execCommand("copy")) return;
    getSelection().removeAllRanges();
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy text"), 1500);
  }
}

// Opens the links that match `selector` through `applyUrl`, and returns the function that closes the viewer.
// Opening the viewer adds exactly one history entry, and closing it goes back over that entry.
function interceptLinks(selector, { getClosedUrl, isOpen, applyUrl }) {
  // The second click of a double click on a link must not act on the viewer that the first click opened.
  let wasLinkClicked = false;
  const suppressDoubleClick = (event) => {
    if (!event.detail) return; // from the keyboard or a script
    if (event.detail === 1) wasLinkClicked = Boolean(event.target.closest(selector));
    else if (wasLinkClicked) event.stopPropagation(), event.preventDefault();
  };
  for (const name of ["mousedown", "click", "dblclick"]) addEventListener(name, suppressDoubleClick, { capture: true });

  document.addEventListener("click", (event) => {
    const link = event.target.closest(selector);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (isOpen()) history.replaceState(history.state, "", link.href);
    else history.pushState({ ...history.state, isViewerEntry: true }, "", link.href);
    applyUrl();
  });
  addEventListener("popstate", applyUrl);
  return () => {
    if (history.state?.isViewerEntry) return history.back();
    history.replaceState(null, "", getClosedUrl());
    applyUrl();
  };
}

// Focuses a card's link and brings it on screen, after the browser has restored the history entry's scroll position.
function revealLink(link) {
  link?.focus({ preventScroll: true });
  requestAnimationFrame(() => link?.scrollIntoView({ block: "nearest" }));
}
