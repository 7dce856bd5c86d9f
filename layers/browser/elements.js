// What elements.py does to an element inside the page. It runs in a world of its own, where the page's scripts can
// neither see nor change it. `this` is the node, and values come only as arguments.
function (task, ...given) {
  const CONTROLS = "a[href], button, input, select, textarea, summary, [role=button], [role=link]";
  const SET_DIRECTLY = ["date", "time", "datetime-local", "month", "week", "color", "range"];
  const TYPED_INTO = ["text", "search", "email", "url", "tel", "password", "number", "textarea"];

  const above = (node) => node.assignedSlot ?? node.parentNode ?? node.host;
  const lineage = (node) => (node ? [node, ...lineage(above(node))] : []);
  const elementOf = (node) => lineage(node).find((each) => each.nodeType === Node.ELEMENT_NODE && each.localName !== "slot");
  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const boxes = (element) => [...element.getClientRects()].filter(({ width, height }) => width > 1 && height > 1);
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true }) && boxes(element).length > 0;

  const element = elementOf(this);
  // A styled checkbox is often hidden behind its label, which is what a person clicks.
  const faces = [element, ...(["checkbox", "radio"].includes(element?.type) ? element.labels : [])];
  const isOurs = (node) => lineage(node).some((each) => faces.includes(each) || each.control === element);

  function inWords(other) {
    const text = tidy(other.getAttribute("aria-label") || other.innerText).slice(0, 60);
    return `<${other.localName}${other.id ? ` id="${other.id.slice(0, 40)}"` : ""}>${text ? ` "${text}"` : ""}`;
  }

  // What a click at this point would hit instead of the element, if anything.
  function inTheWay(x, y) {
    const root = element.getRootNode();
    const hit = root.elementFromPoint(x, y);
    if (!hit) return "is out of view";
    if (hit === root.host) return ""; // text that is slotted into the element counts as its host's
    if (!isOurs(hit)) return `is covered by ${inWords(hit)}`;
    const inner = hit.closest(CONTROLS);
    const isAnother = inner && !faces.some((face) => inner.contains(face)) && inner !== element.control;
    return isAnother && tidy(inner.innerText) !== tidy(element.innerText) ? `is covered by ${inWords(inner)}` : "";
  }

  function points(face) {
    return boxes(face).flatMap((box) => {
      const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
      const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
      return [{ x: (left + right) / 2, y }, { x: left + Math.min(8, (right - left) / 2), y }];
    });
  }

  function set(value) {
    element.value = value;
    for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  }

  function optionFor(text) {
    const lower = (words) => tidy(words).toLowerCase();
    const tests = [(each) => tidy(each.label) === tidy(text), (each) => each.value === text, (each) => lower(each.label) === lower(text)];
    return tests.map((test) => [...element.options].filter(test)).find((found) => found.length) ?? [];
  }

  // Starts to note what comes of the next input. A press that misses the element is stopped before the page gets it.
  function watch(isGuarding) {
    const noted = (window.noted = { press: "", invalid: [], ending: new AbortController() });
    const options = { capture: true, signal: noted.ending.signal };
    element.getRootNode().addEventListener("invalid", (event) => noted.invalid.push(event.target), options);
    const closedHost = lineage(element).findLast((each) => each.mode === "closed")?.host;
    for (const type of isGuarding ? ["pointerdown", "mousedown", "pointerup", "mouseup", "click"] : []) {
      addEventListener(type, (event) => {
        const path = event.composedPath();
        if (event.isTrusted) noted.press ||= isOurs(path[0]) || path.includes(element) || path.includes(closedHost) ? "hit" : "missed";
        if (event.isTrusted && noted.press === "missed") event.preventDefault(), event.stopImmediatePropagation();
      }, options);
    }
  }

  const tasks = {
    isVisible: () => Boolean(element?.isConnected) && faces.some(isShown),

    // A point at which it can be clicked, or the `problem`.
    aim() {
      if (element.matches(":disabled") || element.closest("[aria-disabled=true]")) return { problem: "is disabled" };
      const isEnding = (animation) => animation.playState === "running" && animation.effect.getComputedTiming().endTime < Infinity;
      const moves = (animation) => animation.effect.getKeyframes().some((frame) => /transform|translate|scale|left|top|right|bottom|height|width|margin/.test(Object.keys(frame)));
      if (lineage(element).some((each) => each.getAnimations?.().some((one) => isEnding(one) && moves(one)))) return { problem: "is still moving" };
      let problem = "";
      for (const block of ["nearest", "center"]) { // "nearest" may leave it under a fixed header
        for (const face of faces.filter(isShown)) {
          face.scrollIntoView({ block, inline: "nearest", behavior: "instant" });
          const point = points(face).find(({ x, y }) => !(problem = inTheWay(x, y)));
          if (point) return point;
        }
      }
      return { problem: problem || "is not visible" };
    },

    // For an iframe: where a point inside it lies in the document around it.
    outwards(inner) {
      const [box, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
      const scale = box.width / element.offsetWidth;
      const x = box.left + (element.clientLeft + parseFloat(style.paddingLeft) + inner.x) * scale;
      const y = box.top + (element.clientTop + parseFloat(style.paddingTop) + inner.y) * scale;
      const problem = inTheWay(x, y);
      return problem ? { problem } : { x, y };
    },

    drawn: () => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true)))),

    watch,

    // The browser points at the first field that keeps a form from being sent by giving it the focus.
    noted() {
      const { press, invalid, ending } = window.noted;
      ending.abort();
      const field = invalid.find((each) => each.matches(":focus"));
      const label = field && tidy(field.labels[0]?.innerText || field.ariaLabel || field.name);
      return { press, invalid: field ? `"${label}": ${field.validationMessage}` : "" };
    },

    // Why this text cannot go in, before anything is touched.
    objection(text) {
      if (element.localName === "select") {
        const found = optionFor(text).filter((each) => !each.disabled);
        const listed = [...element.options].slice(0, 20).map((each) => JSON.stringify(tidy(each.label))).join(", ");
        return found.length === 1 ? "" : `has ${found.length || "no"} option${found.length ? "s" : ""} ${JSON.stringify(text)}; it has ${listed}`;
      }
      if (element.isContentEditable) return "";
      if (![...TYPED_INTO, ...SET_DIRECTLY].includes(element.type)) return "is neither a field to type into nor a plain list; click it instead";
      if (element.readOnly) return "is read-only";
      if (element.localName === "input" && text.includes("\n")) return "takes one line only";
      if (element.maxLength >= 0 && text.length > element.maxLength) return `takes ${element.maxLength} characters, not ${text.length}`;
      const trial = Object.assign(document.createElement("input"), { type: element.type, value: text });
      const form = { date: "2026-12-31", time: "23:59", "datetime-local": "2026-12-31T23:59", month: "2026-12", number: "12.5" }[element.type];
      return text && form && !trial.value ? `takes a ${element.type} such as ${form}, not ${JSON.stringify(text)}` : "";
    },

    // Returns whether the text is still to be typed. React ignores a value that a script sets in a text field.
    fill(text) {
      element.focus();
      if (element.localName === "select") {
        optionFor(text).find((each) => !each.disabled).selected = true;
        return set(element.value), false;
      }
      if (SET_DIRECTLY.includes(element.type)) return set(text), false;
      element.select ? element.select() : getSelection().selectAllChildren(element);
      return true;
    },

    hasFocus: () => element.matches(":focus-within") || (element.isContentEditable && element.getRootNode().activeElement?.contains(element)),
    isPassword: () => element.type === "password",
    isEmpty: () => element.isConnected && !(element.value ?? element.innerText),

    // For a document: the element that gets the keys, unless that is in another frame.
    focused() {
      let active = document.activeElement;
      while (active?.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
      return document.hasFocus() && !active?.matches("iframe, frame") ? active : null;
    },

    title: () => document.title,
  };
  return tasks[task](...given);
}
