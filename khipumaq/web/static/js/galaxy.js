// The galaxy under the hand: turning, zooming, pointing and opening.

import { Camera } from "./camera.js";
import { button, debounced, fill, h, prefersStillness } from "./dom.js";
import { counted } from "./format.js";
import { facts, projectTag, timeTag, titleOf } from "./labels.js";
import { go, onLeaving, param, setParams } from "./router.js";
import { Sky } from "./sky.js";
import { onThemeChange } from "./theme.js";
import { sessionUrl } from "./urls.js";

const WHOLE = "whole";
const TURNS = {
  ArrowLeft: [-0.12, 0],
  ArrowRight: [0.12, 0],
  ArrowUp: [0, -0.12],
  ArrowDown: [0, 0.12],
};
const ZOOMS = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 };
// A pointer that has moved further than this, in pixels, is turning and not clicking.
const SLIP = 4;
// It drifts at first, to show that it has depth, and then rests, to spare the battery.
const DRIFT_MILLISECONDS = 5000;
const REST_MILLISECONDS = 200;

/**
 * `{element, focusOn, keepCamera}`. A focus is as `Sky.light` takes it, with the `goal` to fly to.
 * A camera that the reader has moved is kept in the address, and the flight is then left out.
 */
export function galaxyView(galaxy, signal) {
  const label = `A galaxy of ${counted(galaxy.nodes.length, "session")}. Arrows turn it, and + and - zoom. The lists beside it lead to the sessions.`;
  const canvas = h("canvas", { tabindex: 0, role: "application", "aria-label": label });
  const tip = h("div.tip", { hidden: true });
  const sky = new Sky(canvas, galaxy);
  const kept = Camera.from(param("camera"));
  const camera = kept ?? new Camera();
  let driftsUntil = kept || prefersStillness() ? 0 : performance.now() + DRIFT_MILLISECONDS;
  let [frame, goal, hovered, grip, isMoved] = [0, null, null, null, Boolean(kept)];
  const keepCamera = () => isMoved && setParams({ camera: String(camera) });
  const keepAtRest = debounced(REST_MILLISECONDS, signal, keepCamera);
  onLeaving(signal, keepCamera);

  function repaint() {
    frame ||= requestAnimationFrame((now) => {
      frame = 0;
      if (signal.aborted || !sky.width) return;
      const drift = Math.max(0, driftsUntil - now) / DRIFT_MILLISECONDS;
      camera.turn(0.002 * drift, 0);
      if (goal === WHOLE)
        goal = camera.framing(
          galaxy.nodes.map((node) => node.at),
          sky.width,
          sky.height,
        );
      if (goal && camera.approach(goal, prefersStillness() ? 1 : 0.18)) goal = null;
      sky.paint(camera, hovered);
      if (drift || goal) repaint();
      else keepAtRest();
    });
  }

  function move(change) {
    [driftsUntil, isMoved] = [0, true];
    hover(null);
    change();
    repaint();
  }

  const zoom = (factor) =>
    move(() => {
      goal = null;
      camera.zoomBy(factor);
    });

  function hover(star) {
    if (star === hovered) return;
    hovered = star;
    tip.hidden = !star;
    canvas.classList.toggle("pointing", Boolean(star));
    repaint();
    if (!star) return;
    driftsUntil = 0;
    fill(
      tip,
      h("b", {}, titleOf(star.node)),
      facts(projectTag(star.node.project), star.node.colleague, timeTag(star.node.ended)),
    );
    tip.style.left = `${Math.max(8, Math.min(star.x + 14, sky.width - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.min(star.y + 14, sky.height - tip.offsetHeight - 8)}px`;
  }

  const handlers = {
    pointerdown(event) {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      grip = { x: event.offsetX, y: event.offsetY, isTurning: false };
    },
    pointermove({ offsetX: x, offsetY: y }) {
      if (!grip) return hover(sky.starAt(x, y));
      if (!grip.isTurning && Math.hypot(x - grip.x, y - grip.y) < SLIP) return;
      move(() => camera.turn((x - grip.x) / -200, (y - grip.y) / 200));
      grip = { x, y, isTurning: true };
    },
    pointerup({ offsetX, offsetY }) {
      const star = grip && !grip.isTurning && sky.starAt(offsetX, offsetY);
      grip = null;
      if (star) go(sessionUrl(star.node.session_id));
    },
    pointercancel: () => (grip = null),
    pointerleave: () => hover(null),
    wheel(event) {
      event.preventDefault();
      zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.0015)));
    },
    keydown(event) {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (TURNS[event.key]) move(() => camera.turn(...TURNS[event.key]));
      else if (ZOOMS[event.key]) zoom(ZOOMS[event.key]);
      else return;
      event.preventDefault();
    },
  };
  for (const [name, handler] of Object.entries(handlers))
    canvas.addEventListener(name, handler, { passive: false });

  const refresh = () => {
    sky.measure();
    repaint();
  };
  const watcher = new ResizeObserver(refresh);
  watcher.observe(canvas);
  signal.addEventListener("abort", () => watcher.disconnect());
  onThemeChange(refresh, signal);

  const controls = h(
    "div.controls",
    {},
    h("span.quiet", {}, "Drag to turn. Click a star to open it."),
    button("Zoom in", () => zoom(1.4)),
    button("Zoom out", () => zoom(1 / 1.4)),
    button("Fit", () => move(() => (goal = WHOLE))),
  );
  const focusOn = (focus) => {
    sky.light(focus);
    if (!Camera.from(param("camera"))) [goal, isMoved] = [focus?.goal ?? WHOLE, false];
    repaint();
  };
  return { element: h("div.galaxy", {}, canvas, tip, controls), focusOn, keepCamera };
}
