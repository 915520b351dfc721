// Paints the galaxy on a canvas.

import { visible } from "./dom.js";
import { oneLine } from "./format.js";
import { hueOf } from "./record.js";

// Beyond these, a frame would take too long, and lines would only be a haze.
const MOST_EDGES = 1500;
const MOST_ROUND_STARS = 2500;
const MOST_GLOWS = 24;
const MOST_LABELS = 24;
const MOST_BRIDGES = 12;

export class Sky {
  constructor(canvas, galaxy) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.galaxy = galaxy;
    this.stars = galaxy.nodes.map((node) => ({
      node,
      x: 0,
      y: 0,
      scale: 1,
      size: Math.min(1.8, 0.7 + Math.log1p(node.episodes) / 5),
    }));
    this.byProject = Map.groupBy(this.stars, (star) => star.node.project);
    this.byId = new Map(this.stars.map((star) => [star.node.session_id, star]));
    this.light(null);
  }

  /** `focus` is null, or `{has(node), link}` with two points to join. The rest is dimmed. */
  light(focus) {
    this.focus = focus;
    for (const star of this.stars) star.isLit = !focus || focus.has(star.node);
    const lit = this.galaxy.edges.filter(
      ([one, other]) => this.stars[one].isLit && this.stars[other].isLit,
    );
    this.edges =
      lit.length > MOST_EDGES * 4
        ? []
        : lit.sort((one, other) => other[2] - one[2]).slice(0, MOST_EDGES);
    this.litClusters = new Set(
      this.stars.filter((star) => star.isLit).map((star) => star.node.cluster),
    );
  }

  /** Takes the canvas's size and the page's colours anew. */
  measure() {
    const { canvas } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    [this.ink, this.paper, this.font] = [style.color, style.backgroundColor, style.fontFamily];
    this.isDark = parseInt(this.paper.match(/\d+/), 10) < 128;
  }

  starAt(x, y) {
    let [best, least] = [null, 12];
    for (const star of this.stars) {
      const distance = Math.hypot(star.x - x, star.y - y) + (star.isLit ? 0 : 4);
      if (distance < least) [best, least] = [star, distance];
    }
    return best;
  }

  paint(camera, hovered) {
    const project = camera.projection(this.width, this.height);
    const radius =
      Math.max(1.1, Math.min(4.5, 48 / Math.sqrt(this.stars.length))) * camera.zoom ** 0.45;
    for (const star of this.stars) project(star.node.at, star);
    const clusters = this.galaxy.clusters.filter((cluster) => this.litClusters.has(cluster.id));
    this.pen.clearRect(0, 0, this.width, this.height);
    for (const cluster of clusters.slice(0, MOST_GLOWS)) this.#glow(cluster, project(cluster.at));
    this.#edges();
    this.#links(project);
    for (const [name, stars] of this.byProject) this.#stars(stars, this.#colour(name), radius);
    this.#labels(clusters, project);
    if (hovered) this.#ring(hovered, radius * hovered.size * hovered.scale + 4);
  }

  #colour(project, alpha = 1) {
    return `oklch(${this.isDark ? "0.78 0.14" : "0.6 0.15"} ${hueOf(project)} / ${alpha})`;
  }

  #glow(cluster, { x, y, scale, unit }) {
    const radius = Math.min(cluster.radius * unit * scale * 1.6, 220);
    const glow = this.pen.createRadialGradient(x, y, 0, x, y, radius);
    glow.addColorStop(0, this.#colour(cluster.projects[0].project, 0.16));
    glow.addColorStop(1, this.#colour(cluster.projects[0].project, 0));
    Object.assign(this.pen, { fillStyle: glow, globalAlpha: 1 });
    this.pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
  }

  #edges() {
    const { pen, stars } = this;
    Object.assign(pen, { strokeStyle: this.ink, globalAlpha: 0.13, lineWidth: 0.6 });
    pen.beginPath();
    for (const [one, other] of this.edges) {
      pen.moveTo(stars[one].x, stars[one].y);
      pen.lineTo(stars[other].x, stars[other].y);
    }
    pen.stroke();
  }

  #links(project) {
    const { pen, focus } = this;
    const bridges = focus ? [] : this.galaxy.bridges.slice(0, MOST_BRIDGES);
    const pairs = bridges.map((bridge) => bridge.sessions.map((id) => this.byId.get(id)));
    if (focus?.link) pairs.push(focus.link.map((at) => project(at)));
    Object.assign(pen, { strokeStyle: this.ink, globalAlpha: focus ? 0.9 : 0.55, lineWidth: 1.3 });
    pen.setLineDash(focus?.isGap ? [3, 6] : []);
    pen.beginPath();
    for (const [one, other] of pairs) {
      const rise = 10 + Math.hypot(one.x - other.x, one.y - other.y) / 4;
      pen.moveTo(one.x, one.y);
      pen.quadraticCurveTo((one.x + other.x) / 2, (one.y + other.y) / 2 - rise, other.x, other.y);
    }
    pen.stroke();
    pen.setLineDash([]);
  }

  #stars(stars, colour, radius) {
    const { pen } = this;
    const isRound = this.stars.length <= MOST_ROUND_STARS || radius > 2.2;
    pen.fillStyle = colour;
    for (const { x, y, scale, size, isLit } of stars) {
      if (x < -20 || y < -20 || x > this.width + 20 || y > this.height + 20) continue;
      const r = radius * size * scale;
      // What is further away is fainter.
      pen.globalAlpha = isLit ? Math.min(1, 0.85 * scale ** 3) : 0.1;
      if (isRound) {
        pen.beginPath();
        pen.arc(x, y, r, 0, 2 * Math.PI);
        pen.fill();
      } else pen.fillRect(x - r * 0.8, y - r * 0.8, r * 1.6, r * 1.6);
    }
  }

  /** The largest clusters first, and none over another or off the edge. */
  #labels(clusters, project) {
    const { pen } = this;
    const font = `500 12px ${this.font}`;
    Object.assign(pen, {
      font,
      textAlign: "center",
      lineJoin: "round",
      lineWidth: 4,
      globalAlpha: 0.95,
    });
    Object.assign(pen, { fillStyle: this.ink, strokeStyle: this.paper });
    const taken = [];
    for (const cluster of clusters) {
      const spot = project(cluster.at);
      if (spot.x < 0 || spot.x > this.width) continue;
      const text = oneLine(visible(cluster.label.split(" · ")[0]), 32);
      const half = pen.measureText(text).width / 2 + 8;
      const x = Math.max(half, Math.min(this.width - half, spot.x));
      const reach = cluster.radius * spot.unit * spot.scale * 0.75;
      const isFree = (y) =>
        y > 16 &&
        y < this.height &&
        !taken.some(
          (other) => Math.abs(other.y - y) < 18 && Math.abs(other.x - x) < other.half + half,
        );
      const y = [spot.y - reach - 6, spot.y + reach + 14].find(isFree);
      if (!y) continue;
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
      if (taken.push({ x, y, half }) === MOST_LABELS) break;
    }
  }

  #ring({ x, y }, radius) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.ink, globalAlpha: 1, lineWidth: 1.5 });
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.stroke();
  }
}
