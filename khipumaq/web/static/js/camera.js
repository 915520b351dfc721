// From where the galaxy is seen.

const DISTANCE = 4;
// In pixels, for the labels.
const MARGIN = 36;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

export class Camera {
  yaw = -0.2;
  pitch = 0.95;
  zoom = 1;
  target = [0, 0, 0];

  /** The camera that `toString` wrote, or null if the text is not one. */
  static from(text) {
    const [yaw, pitch, zoom, ...target] = text.split("_").map(parseFloat);
    if (target.length !== 3 || ![yaw, pitch, zoom, ...target].every(Number.isFinite)) return null;
    const camera = Object.assign(new Camera(), { yaw, pitch, zoom });
    camera.target = target.map((value) => clamp(value, -1, 1));
    camera.turn(0, 0);
    camera.zoomBy(1);
    return camera;
  }

  toString() {
    const numbers = [this.yaw, this.pitch, this.zoom, ...this.target];
    return numbers.map((value) => Number(value.toFixed(4))).join("_");
  }

  turn(yaw, pitch) {
    this.yaw += yaw;
    this.pitch = clamp(this.pitch + pitch, -1.5, 1.5);
  }

  zoomBy(factor) {
    this.zoom = clamp(this.zoom * factor, 0.5, 30);
  }

  /** Goes a share of the way to `{target, zoom}`, and tells whether it has arrived. */
  approach(goal, share) {
    this.target = this.target.map((value, axis) => value + (goal.target[axis] - value) * share);
    this.zoom += (goal.zoom - this.zoom) * share;
    const left = Math.hypot(...this.target.map((value, axis) => goal.target[axis] - value));
    return left < 0.002 && Math.abs(goal.zoom - this.zoom) < 0.01;
  }

  /** The goal from which all these points fill the canvas, turned as it is now. */
  framing(points, width, height) {
    const whole = Object.assign(new Camera(), { yaw: this.yaw, pitch: this.pitch });
    const project = whole.projection(width, height);
    let reach = 0.4;
    for (const at of points) {
      const { x, y } = project(at);
      reach = Math.max(
        reach,
        Math.abs(x - width / 2) / (width / 2 - MARGIN),
        Math.abs(y - height / 2) / (height / 2 - MARGIN),
      );
    }
    return { target: whole.target, zoom: 1 / reach };
  }

  /** A function that writes a point's `x`, `y` and `scale` (1 at the target) into `spot`. */
  projection(width, height) {
    const [sinYaw, cosYaw] = [Math.sin(this.yaw), Math.cos(this.yaw)];
    const [sinPitch, cosPitch] = [Math.sin(this.pitch), Math.cos(this.pitch)];
    const unit = Math.min(width * 0.47, height * 0.58) * this.zoom;
    const { target } = this;
    return (at, spot = {}) => {
      const x = at[0] - target[0];
      const y = at[1] - target[1];
      const z = at[2] - target[2];
      const forward = x * sinYaw + z * cosYaw;
      spot.scale = DISTANCE / (DISTANCE + forward * cosPitch - y * sinPitch);
      spot.x = width / 2 + (x * cosYaw - z * sinYaw) * unit * spot.scale;
      // Above the middle, since what is near is drawn larger, and lower down.
      spot.y = height * 0.45 - (y * cosPitch + forward * sinPitch) * unit * spot.scale;
      spot.unit = unit;
      return spot;
    };
  }
}
