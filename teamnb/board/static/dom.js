// Components describe elements with h(). patch() changes only what differs, so focus, selection and scroll survive.
// Strings always become text. Only the `html` property is parsed, and it takes only what Python has rendered.
const SVG = new Set(["svg", "path"]);
const PROPERTIES = new Set(["value", "checked"]);
const HOOKS = new Set(["key", "created", "beforePatch", "afterPatch"]);

// Only h() can make one, so data of the same shape is still text.
class Described {
  constructor(fields) {
    Object.assign(this, fields);
  }
}

export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  const kept = children.flat(Infinity).map((child) => (child instanceof Described ? child : text(child)));
  const described = { tag: tag || "div", key: props?.key, props: { ...props, class: names || null }, children: kept };
  return new Described(described);
}

// What is absent still holds its place, so that its siblings keep their elements when it comes and goes.
function text(value) {
  return { tag: "#text", text: value === false || value == null ? "" : String(value) };
}

export function patch(parent, nodes) {
  const hooks = [];
  patchChildren(parent, nodes, hooks);
  hooks.forEach((hook) => hook());
}

function patchChildren(parent, nodes, hooks) {
  const old = parent.drawnChildren ?? new Map();
  const drawn = (parent.drawnChildren = new Map());
  let place = 0;
  const elements = nodes.map((node) => {
    const key = node.key == null ? `${node.tag}@${place++}` : `${node.tag}#${node.key}`;
    const element = old.get(key) ?? create(node, hooks);
    old.delete(key);
    drawn.set(key, element);
    return element;
  });
  old.forEach((element) => element.remove());
  let next = parent.firstChild;
  elements.forEach((element, at) => {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
    update(element, nodes[at], hooks);
  });
}

function create({ tag, props }, hooks) {
  if (tag === "#text") return document.createTextNode("");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (props.created) hooks.push(() => props.created(element));
  return element;
}

function update(element, node, hooks) {
  if (node.tag === "#text") {
    if (element.data !== node.text) element.data = node.text;
    return;
  }
  const old = element.drawnProps ?? {};
  const props = (element.drawnProps = node.props);
  props.beforePatch?.(element);
  if (!("html" in props)) patchChildren(element, node.children, hooks);
  for (const name in old) if (!(name in props)) set(element, name, null, old[name]);
  for (const name in props) set(element, name, props[name], old[name]);
  if (props.afterPatch) hooks.push(() => props.afterPatch(element));
}

function set(element, name, value, old) {
  if (PROPERTIES.has(name)) {
    if (element[name] !== value) element[name] = value;
  } else if (value === old || HOOKS.has(name)) {
    return;
  } else if (name === "html") {
    element.innerHTML = value ?? "";
  } else if (name === "style") {
    for (const each in { ...old, ...value }) element.style.setProperty(each, value?.[each] ?? "");
  } else if (name.startsWith("on")) {
    // A handler that happened to return false would cancel the event.
    element[name] = value && ((event) => void value(event));
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
}
