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

/** `items` are {name, group, value, color}. The map is one tab stop; arrows move through it. */
function treemap(name, items, onSelect) {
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
  let selected = order[0];
  function select(item) {
    fill(cells.get(selected), { tabindex: -1, "aria-pressed": "false" }, []);
    fill(cells.get((selected = item)), { tabindex: 0, "aria-pressed": "true" }, []);
    onSelect(item);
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
  select(selected);
  return node;
}
