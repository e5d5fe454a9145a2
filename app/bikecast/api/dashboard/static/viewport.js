// From latitude and longitude to the map's pixels, with zoom and drag.

const KM_A_DEGREE = 111.2;
const PADDING_PX = 30;
const DRAG_PX = 4;
const MOST_ZOOM = 60;

const quantile = (values, level) =>
  values.toSorted((one, other) => one - other)[Math.floor(level * (values.length - 1))];

export class Viewport {
  zoom = 1;
  #pan = [0, 0];
  #pressed = null;
  #node;
  #redraw;

  constructor(node, redraw) {
    this.#node = node;
    this.#redraw = redraw;
    node.onpointermove = (event) => this.#drag(event);
    node.onpointerdown = (event) => (this.#pressed = event);
    node.onwheel = (event) => {
      if (!event.ctrlKey) return; // a bare wheel scrolls the page; a pinch on a touchpad comes with Ctrl
      event.preventDefault();
      const { left, top, width, height } = node.getBoundingClientRect();
      this.zoomBy(event.deltaY < 0 ? 1.15 : 1 / 1.15, [
        event.clientX - left - width / 2,
        event.clientY - top - height / 2,
      ]);
    };
  }

  zoomBy(factor, about = [0, 0]) {
    const zoom = Math.min(MOST_ZOOM, Math.max(1, this.zoom * factor));
    this.#pan = this.#pan.map((pan, axis) => (zoom > 1 ? about[axis] + ((pan - about[axis]) * zoom) / this.zoom : 0));
    this.zoom = zoom;
    this.#node.classList.toggle("zoomed", zoom > 1);
    this.#redraw();
  }

  /** Gives each place its `x` and `y`. One far from all others, as at 0, 0, is `astray` and does not set the scale. */
  project(places) {
    const { width, height } = this.#node.getBoundingClientRect();
    const [latitude, longitude] = ["latitude", "longitude"].map((name) =>
      quantile(
        places.map((place) => place[name]),
        0.5,
      ),
    );
    const squeeze = Math.cos((latitude * Math.PI) / 180);
    const km = places.map((place) => [
      (place.longitude - longitude) * squeeze * KM_A_DEGREE,
      (latitude - place.latitude) * KM_A_DEGREE,
    ]);
    const reach = Math.max(
      30,
      8 *
        quantile(
          km.map((point) => Math.hypot(...point)),
          0.8,
        ),
    );
    const near = km.filter((point) => Math.hypot(...point) <= reach);
    const spans = [0, 1].map((axis) =>
      [0, 1].map((end) =>
        quantile(
          near.map((point) => point[axis]),
          end,
        ),
      ),
    );
    const sizes = [width, height];
    const pxPerKm =
      this.zoom *
      Math.min(
        ...spans.map(([low, high], axis) => Math.max(sizes[axis] - 2 * PADDING_PX, 1) / Math.max(high - low, 0.2)),
      );
    const pixel = (point, axis) =>
      sizes[axis] / 2 + this.#pan[axis] + (point[axis] - (spans[axis][0] + spans[axis][1]) / 2) * pxPerKm;
    km.forEach((point, at) =>
      Object.assign(places[at], { x: pixel(point, 0), y: pixel(point, 1), astray: Math.hypot(...point) > reach }),
    );
    const area = spans.reduce((product, [low, high]) => product * Math.max(high - low, 0.2), 1);
    const shows = ({ x, y }) => x > -PADDING_PX && x < width + PADDING_PX && y > -PADDING_PX && y < height + PADDING_PX;
    return { width, height, pxPerKm, shows, spacing: pxPerKm * Math.sqrt(area / near.length) };
  }

  #drag(event) {
    if (!event.buttons || !this.#pressed || this.zoom === 1) return;
    const moved = [event.clientX - this.#pressed.clientX, event.clientY - this.#pressed.clientY];
    if (Math.hypot(...moved) < DRAG_PX) return;
    this.#node.setPointerCapture(event.pointerId);
    this.#pressed = event;
    this.#pan = this.#pan.map((pan, axis) => pan + moved[axis]);
    this.#redraw();
  }
}
