// Charts over a row of positions, such as requests or days, with a cursor for the pointer and the keyboard.

const MARGIN = { left: 50, right: 6, top: 22, bottom: 24 };
const TIP_WIDTH = 236;
// A marker is wider than its position can be. Within so many pixels of its head, or of its stem, it is meant.
const REACH = { head: 8, stem: 2 };

function roundStep(span, steps) {
  const rough = span / steps;
  const unit = 10 ** Math.floor(Math.log10(rough));
  return unit * [1, 2, 2.5, 5, 10].find((factor) => factor * unit >= rough);
}

function axes({ count, top, format, labelAt, numbered }, scale, width) {
  const nodes = [];
  const step = roundStep(top, 5);
  for (let index = 0; index * step <= top; index++) {
    const y = Math.round(scale.y(index * step)) + 0.5;
    nodes.push(svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y, y2: y }));
    nodes.push(svg("text", { x: MARGIN.left - 8, y: y + 4, "text-anchor": "end" }, format(index * step)));
  }
  const every = Math.ceil(roundStep(count, Math.max(2, width / 110)));
  for (let index = numbered ? every - 1 : 0; index < count; index += every) {
    const position = { x: scale.x(index + 0.5), y: scale.y(0) + 17, "text-anchor": "middle" };
    nodes.push(svg("text", position, labelAt(index)));
  }
  return nodes;
}

function cursorTarget(event, at, count, stops) {
  const stride = Math.ceil(count / 10);
  if (event.shiftKey && event.key === "ArrowRight") return stops.find((stop) => stop > at) ?? count - 1;
  if (event.shiftKey && event.key === "ArrowLeft") return stops.findLast((stop) => stop < at) ?? 0;
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -stride, PageUp: stride, Home: -count, End: count };
  return Object.hasOwn(steps, event.key) ? at + steps[event.key] : null;
}

/**
 * `draw(scale)` gives the shapes; `describe(index)` gives {title, remark, rows: [[name, value, color]]}.
 * Shift and an arrow jump between `stops`, and the pointer snaps to `markers` and to thin `bars`.
 * Enter or a click calls `onPick(index)`.
 */
function chart(options) {
  const { name, count, height = 280, draw, describe, stops = [], markers = [], bars = [], onPick } = options;
  const top = options.top || 1;
  const picture = svg("svg", { width: "100%", height, "aria-hidden": "true" });
  const cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: height - MARGIN.bottom, hidden: true });
  const tip = h("div", { class: "tip", hidden: true, "aria-hidden": "true" });
  const range = { "aria-valuemin": 1, "aria-valuemax": count, "aria-valuenow": 1 };
  const node = h("div", { class: "chart", tabindex: 0, role: "slider", "aria-label": name, ...range }, picture, tip);
  const plotWidth = () => node.clientWidth - MARGIN.left - MARGIN.right;
  const scale = {
    x: (index) => MARGIN.left + (index * width) / count,
    y: (value) => height - MARGIN.bottom - (value / top) * (height - MARGIN.top - MARGIN.bottom),
  };
  let width = 0;
  let at = 0;

  function show(index) {
    at = Math.max(0, Math.min(count - 1, index));
    const { title, remark, rows } = describe(at);
    const x = scale.x(at + 0.5);
    const line = ([label, value, color]) =>
      h("div", { class: "row spread" }, h("span", null, color && swatch(color), label), h("b", null, value));
    replace(tip, h("h3", null, title), remark && soft(remark), rows.map(line));
    tip.style.left = `${x + TIP_WIDTH + 14 < node.clientWidth ? x + 14 : Math.max(0, x - TIP_WIDTH - 14)}px`;
    fill(cursor, { x1: x, x2: x }, []);
    const spoken = [title, remark, ...rows.map(([label, value]) => `${label} ${value}`)].filter(Boolean);
    fill(node, { "aria-valuenow": at + 1, "aria-valuetext": spoken.join(", ") }, []);
    for (const each of [tip, cursor]) each.removeAttribute("hidden");
  }
  const hide = () => [tip, cursor].forEach((each) => each.setAttribute("hidden", ""));
  function follow(event) {
    const box = node.getBoundingClientRect();
    const x = event.clientX - box.left;
    const distance = (index) => Math.abs(scale.x(index) - x);
    const reach = event.clientY - box.top <= MARGIN.top + REACH.stem ? REACH.head : REACH.stem;
    const [marker] = markers.filter((index) => distance(index) <= reach).sort((a, b) => distance(a) - distance(b));
    const index = Math.floor(((x - MARGIN.left) / width) * count);
    const [bar] = bars.filter((each) => Math.abs(scale.x(each + 0.5) - x) <= REACH.head).sort((a, b) => Math.abs(a - index) - Math.abs(b - index));
    show(marker ?? bar ?? index);
  }

  onWidth(node, (outer) => {
    width = plotWidth();
    replace(picture, axes({ ...options, top }, scale, outer), draw(scale), cursor);
  });
  return fill(
    node,
    {
      onpointermove: follow,
      onpointerleave: hide,
      onblur: hide,
      onfocus: () => show(at),
      onclick: (event) => {
        follow(event);
        onPick?.(at);
      },
      onkeydown: (event) => {
        if (event.altKey || event.ctrlKey || event.metaKey) return;
        const target = cursorTarget(event, at, count, stops);
        if (target !== null) show(target);
        else if (event.key === "Enter") onPick?.(at);
        else if (event.key === "Escape") hide();
        else return;
        event.preventDefault();
      },
    },
    [],
  );
}

const staircase = (levels, scale) =>
  levels.flatMap((level, index) =>
    [index, index + 1].map((side) => `${scale.x(side).toFixed(1)},${scale.y(level).toFixed(1)}`),
  );

/** One filled staircase for each of `layers` ({color, values}), each on top of the one before. */
function stackedSteps(layers, scale) {
  let floor = layers[0]?.values.map(() => 0);
  return layers.map(({ key, color, values }) => {
    const ceiling = values.map((value, index) => floor[index] + value);
    const points = [...staircase(ceiling, scale), ...staircase(floor, scale).reverse()].join(" ");
    floor = ceiling;
    return svg("polygon", { points, "data-layer": key, style: { fill: `var(--${color})` } });
  });
}

function stackedBars(layers, scale) {
  const slot = scale.x(1) - scale.x(0);
  const width = Math.min(56, slot > 4 ? slot * 0.72 : slot);
  const floor = layers[0]?.values.map(() => 0);
  return layers.map(({ color, values }) =>
    values.map((value, index) => {
      if (!value) return null;
      const y = scale.y(floor[index] + value);
      const box = { x: scale.x(index + 0.5) - width / 2, y, width, height: scale.y(floor[index]) - y };
      floor[index] += value;
      return svg("rect", { ...box, rx: Math.min(2, width / 4), style: { fill: `var(--${color})` } });
    }),
  );
}

function curve(values, scale, attributes) {
  const points = values.map((value, index) => `${scale.x(index + 0.5).toFixed(1)},${scale.y(value).toFixed(1)}`);
  return svg("polyline", { points: points.join(" "), ...attributes });
}

function legend(layers, ...others) {
  const entries = layers.map(({ name, color }) => h("span", null, swatch(color), name));
  return h("div", { class: "row legend" }, entries, others.filter(Boolean).map((text) => h("span", null, text)));
}

// A squarified treemap (Bruls, Huizing and van Wijk, 2000) whose cells are buttons.

/** Lays `items` ({value}, largest first) into `box`, and gives [item, box] pairs. */
function squarify(items, box) {
  const placed = [];
  let { x, y, width, height } = box;
  let remaining = sum(items, (item) => item.value);
  for (let start = 0; start < items.length; ) {
    const side = Math.min(width, height);
    const thickness = (total) => (Math.max(width, height) * total) / remaining;
    const aspect = (item, total) => {
      const ratio = (side * item.value) / total / thickness(total);
      return Math.max(ratio, 1 / ratio);
    };
    const worst = (last, total) => Math.max(aspect(items[start], total), aspect(items[last], total));
    let end = start + 1;
    let total = items[start].value;
    while (end < items.length && worst(end, total + items[end].value) <= worst(end - 1, total)) {
      total += items[end++].value;
    }
    const depth = thickness(total);
    const upright = width >= height;
    let offset = 0;
    for (const item of items.slice(start, end)) {
      const length = (side * item.value) / total;
      const cell = upright ? { x, y: y + offset, width: depth, height: length } : { x: x + offset, y, width: length, height: depth };
      placed.push([item, cell]);
      offset += length;
    }
    if (upright) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
    remaining -= total;
    start = end;
  }
  return placed;
}

/** `items` are {name, group, value, color}, of which `first` may be selected. The map is one tab stop; arrows move through it. */
function treemap(name, items, first, onSelect) {
  const bySize = (a, b) => b.value - a.value;
  const groups = [...new Set(items.map((item) => item.group))]
    .map((group) => items.filter((item) => item.group === group).sort(bySize))
    .map((members) => ({ members, value: sum(members, (item) => item.value) }))
    .sort(bySize);
  const order = groups.flatMap((group) => group.members);
  const cells = new Map(
    order.map((item) => {
      const label = `${item.name}: ${counted(item.value, "token")}`;
      const style = { background: `var(--${item.color})` };
      return [item, h("button", { type: "button", tabindex: -1, title: label, "aria-label": label, style, onclick: () => select(item) })];
    }),
  );
  let selected = first ?? order[0];
  function select(item, isByUser = true) {
    fill(cells.get(selected), { tabindex: -1, "aria-pressed": "false" }, []);
    fill(cells.get((selected = item)), { tabindex: 0, "aria-pressed": "true" }, []);
    onSelect(item, isByUser);
  }
  function onkeydown(event) {
    const steps = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -order.length, End: order.length };
    if (event.altKey || !Object.hasOwn(steps, event.key)) return;
    event.preventDefault();
    select(order[Math.max(0, Math.min(order.length - 1, order.indexOf(selected) + steps[event.key]))]);
    cells.get(selected).focus();
  }
  const node = h("div", { class: "treemap", role: "toolbar", "aria-label": name, onkeydown }, [...cells.values()]);
  onWidth(node, (width) => {
    for (const [group, area] of squarify(groups, { x: 0, y: 0, width, height: node.clientHeight })) {
      for (const [item, box] of squarify(group.members, area)) {
        const [left, top, wide, high] = [box.x, box.y, box.width, box.height].map((value) => `${value}px`);
        const words = box.width > 34 ? [box.height > 26 && item.name.replace(/^.*[\\/](?=.)/, ""), box.height > 44 && short(item.value)] : [];
        const cell = replace(cells.get(item), words.filter(Boolean).map((text) => h("span", null, text)));
        Object.assign(cell.style, { left, top, width: wide, height: high });
      }
    }
  });
  select(selected, false);
  return node;
}
