// What elements.py does to an element inside the page. It runs in an isolated world, where the page's scripts can
// neither see nor change it. `this` is the node, and values come only as arguments.
function (task, ...given) {
  const ROLES = "button link checkbox radio switch tab option menuitem menuitemcheckbox menuitemradio".split(" ");
  const CONTROLS = `a[href], button, input, select, textarea, summary, ${ROLES.map((role) => `[role=${role}]`)}`;
  const SET_DIRECTLY = ["date", "time", "datetime-local", "month", "week", "color", "range"];
  const TICKED = ["checkbox", "radio"];
  const TYPED_INTO = ["text", "search", "email", "url", "tel", "password", "number", "textarea"];

  // Alerts, and the usual markup of Bootstrap, Django, Rails, ASP.NET and WordPress.
  const MESSAGES = `[role=alert], [aria-live=assertive], .alert-danger, .alert-success, .invalid-feedback, .errorlist,
    #error_explanation, .field-validation-error, .validation-summary-errors, .notice-error, .notice-success`;

  const MOST_MATCHES = 200;

  const parentOf = (node) => node.assignedSlot ?? node.parentNode ?? node.host;
  // The node itself, and then its ancestors, across shadow roots and slots.
  const ancestry = (node) => (node ? [node, ...ancestry(parentOf(node))] : []);
  const elementOf = (node) => ancestry(node).find((each) => each.nodeType === Node.ELEMENT_NODE && each.localName !== "slot");
  const oneLine = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const hasArea = ({ width, height }) => width > 1 && height > 1;
  const isShown = (each) => each.checkVisibility({ visibilityProperty: true }) && [...each.getClientRects()].some(hasArea);
  const descendants = (root) => [...root.querySelectorAll("*")].flatMap((each) => [each, ...(each.shadowRoot ? descendants(each.shadowRoot) : [])]);

  const typedInto = () => (window.typedInto ??= new WeakSet()); // the fields that our calls have filled in

  const node = this;
  const element = elementOf(node);
  const labels = TICKED.includes(element?.type) ? [...element.labels] : [];

  // What a person would click: a styled checkbox hides behind its label, and a link may have no box but its picture's.
  function clickableParts() {
    const own = [element, ...labels].filter(isShown);
    return own.length ? own : [...element.querySelectorAll("*")].filter(isShown).slice(0, 3);
  }

  function describe(other) {
    const text = oneLine(other.getAttribute("aria-label") || other.innerText).slice(0, 60);
    return `<${other.localName}${other.id ? ` id="${other.id.slice(0, 40)}"` : ""}>${text ? ` "${text}"` : ""}`;
  }

  // Returns what would receive a click on `hit` instead of the element, if anything: an unrelated element, or another
  // control inside it.
  function interceptor(hit) {
    const chain = ancestry(hit);
    const ours = chain.findIndex((each) => each === element || each.control === element);
    if (ours < 0) return hit;
    const saysTheSame = (inner) => oneLine(inner.innerText) && oneLine(inner.innerText) === oneLine(element.innerText);
    const isHarmless = (inner) => inner === element.control || TYPED_INTO.includes(inner.type) || saysTheSame(inner);
    return chain.slice(0, ours).find((each) => each.matches?.(CONTROLS) && !isHarmless(each));
  }

  // Returns why a click at this point would miss the element, or "".
  function obstruction(x, y) {
    const root = element.getRootNode();
    const hit = root.elementFromPoint(x, y);
    if (!hit) return "is out of view";
    const other = hit !== root.host && interceptor(hit); // text that is slotted into the element counts as its host's
    return other ? `is covered by ${describe(other)}` : "";
  }

  // The points at which to try a click: the middle of each box, and a point near its left edge.
  function points(clickable) {
    const words = new Range();
    if (node.nodeType === Node.TEXT_NODE) words.selectNodeContents(node);
    return [...(words.collapsed ? clickable : words).getClientRects()].filter(hasArea).flatMap((box) => {
      const [left, right] = [Math.max(box.left, 0), Math.min(box.right, innerWidth)];
      const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
      return [{ x: (left + right) / 2, y }, { x: left + Math.min(8, (right - left) / 2), y }];
    });
  }

  function dispatchChange() {
    for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  }

  // Whether a table's cell, given to a checkbox or radio button, means "checked". Undefined if it is not a yes or no.
  function meansChecked(text) {
    if (text === element.value || /^(on|yes|y|true|1|x)$/i.test(text.trim())) return true;
    return element.type === "checkbox" && /^(off|no|n|false|0|)$/i.test(text.trim()) ? false : undefined;
  }

  function optionFor(text) {
    const lower = (words) => oneLine(words).toLowerCase();
    const tests = [(each) => oneLine(each.label) === oneLine(text), (each) => each.value === text, (each) => lower(each.label) === lower(text)];
    return tests.map((test) => [...element.options].filter((each) => test(each) && !each.matches(":disabled"))).find((found) => found.length) ?? [];
  }

  // In a list that takes several, the first choice replaces the page's own, and each further one is added.
  function choose(option) {
    if (element.multiple && typedInto().has(element)) option.selected = true;
    else element.selectedIndex = option.index;
    typedInto().add(element);
  }

  // Starts to record the effects of the next input. A press that misses the element is stopped before the page gets it.
  function watch(isGuarding) {
    const noted = (window.noted = { press: "", invalid: [], isSubmitted: false, ending: new AbortController() });
    const options = { capture: true, signal: noted.ending.signal };
    element.getRootNode().addEventListener("invalid", (event) => noted.invalid.push(event.target), options);
    element.getRootNode().addEventListener("submit", () => (noted.isSubmitted = true), options);
    const closedHost = ancestry(element).findLast((each) => each.mode === "closed")?.host;
    for (const type of isGuarding ? ["pointerdown", "mousedown", "pointerup", "mouseup", "click"] : []) {
      addEventListener(type, (event) => {
        if (!event.isTrusted) return;
        const path = event.composedPath();
        const isSlottedText = path.includes(element) && path[0].localName === "slot";
        noted.press ||= path[0] === closedHost || isSlottedText || !interceptor(path[0]) ? "hit" : "missed";
        if (noted.press === "missed") event.preventDefault(), event.stopImmediatePropagation();
      }, options);
    }
    if (!listenersRun()) noted.press = "hit";
    const button = ancestry(element).find((each) => each.matches?.("button, [role=button], input:is([type=submit], [type=image], [type=button])"));
    const submits = Boolean(button?.form) && ["submit", "image"].includes(button.type);
    return { formState: formState(), isButton: Boolean(button), submits, isInAForm: element.localName === "input" && Boolean(element.form) };
  }

  // The page's fields, and the messages with which it answers a form.
  function formState() {
    const all = descendants(document);
    const shown = (selector) => all.filter((each) => each.matches(selector) && isShown(each));
    const pointedAt = (field) => `${field.getAttribute("aria-errormessage")} ${field.getAttribute("aria-describedby")}`.split(" ").map((id) => field.getRootNode().getElementById(id));
    const styleOf = (each) => {
      const names = [each, ...each.children].map((part) => `${part.className} ${part.id}`).join(" ");
      return /error|danger|invalid/i.test(names) ? "error" : /success/i.test(names) ? "success" : "";
    };
    return {
      fields: shown("input, select, textarea, [aria-invalid]").map((each) => ({
        name: oneLine(each.ariaLabel || each.name || each.id || each.labels?.[0]?.innerText || each.localName),
        value: TYPED_INTO.includes(each.type) && each.type !== "password" ? each.value : "",
        isChanged: each.value !== each.defaultValue || typedInto().has(each),
        isInvalid: each.matches("[aria-invalid]:not([aria-invalid=false], [aria-invalid=''])"),
        explanation: pointedAt(each).map((other) => (other && isShown(other) ? oneLine(other.innerText) : "")).join(" ").trim(),
      })),
      messages: shown(MESSAGES).map((each) => ({ text: oneLine(each.innerText).slice(0, 300), style: styleOf(each) })).filter((each) => each.text),
    };
  }

  // Whether event listeners are called. They are not in a page that may run no script.
  function listenersRun() {
    const trial = Object.assign(new EventTarget(), { isHeard: false });
    trial.addEventListener("trial", () => (trial.isHeard = true));
    trial.dispatchEvent(new Event("trial"));
    return trial.isHeard;
  }

  const isMasked = (each) => each.localName === "input" && (each.type === "password" || getComputedStyle(each).webkitTextSecurity !== "none");

  // Blacks the target out with an animation, which leaves the page's elements unchanged. If the page's own style
  // overrules the black, the target is hidden instead. Returns whether either worked.
  function cover(target) {
    const looks = () => getComputedStyle(target);
    const apply = (style) => (window.covers ??= []).push(target.animate([style, style], { fill: "both" }));
    apply({ filter: "brightness(0)", backgroundColor: "#000" });
    if (looks().filter === "brightness(0)" && looks().backgroundColor === "rgb(0, 0, 0)") return true;
    apply({ opacity: 0, clipPath: "inset(50%)" });
    return looks().opacity === "0" || looks().clipPath === "inset(50%)";
  }

  const tasks = {
    isVisible: () => Boolean(element?.isConnected) && clickableParts().length > 0,

    // A point at which it can be clicked, or the `problem`, once it is scrolled to the "nearest" edge or the "center".
    aim(scrolledTo) {
      if (element.matches(":disabled") || element.closest("[aria-disabled=true]")) return { problem: "is disabled" };
      const isEnding = (animation) => animation.playState === "running" && animation.effect.getComputedTiming().endTime < Infinity;
      const moves = (animation) => animation.effect.getKeyframes().some((frame) => /transform|translate|scale|left|top|right|bottom|height|width|margin/.test(Object.keys(frame)));
      if (ancestry(element).some((each) => each.getAnimations?.().some((one) => isEnding(one) && moves(one)))) return { problem: "is still moving" };
      let problem = "";
      for (const clickable of clickableParts()) {
        clickable.scrollIntoView({ block: scrolledTo, inline: scrolledTo, behavior: "instant" });
        const point = points(clickable).find(({ x, y }) => !(problem = obstruction(x, y)));
        if (point) return point;
      }
      return { problem: problem || "is not visible" };
    },

    // For an iframe: where a point inside it lies in the document around it.
    outwards(inner) {
      const [box, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
      const scale = box.width / element.offsetWidth;
      const x = box.left + (element.clientLeft + parseFloat(style.paddingLeft) + inner.x) * scale;
      const y = box.top + (element.clientTop + parseFloat(style.paddingTop) + inner.y) * scale;
      const problem = obstruction(x, y);
      return problem ? { problem } : { x, y };
    },

    // Resolves once the browser has drawn a frame.
    drawn: () => listenersRun() && new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve(true)))),

    watch,
    formState,

    // Ends the recording that `watch` began, and returns it. If an invalid field stopped a form from being sent, the
    // browser has given that field the focus.
    noted() {
      const { press, invalid, isSubmitted, ending } = window.noted;
      ending.abort();
      const field = !isSubmitted && invalid.find((each) => each.matches(":focus"));
      const label = field && oneLine(field.labels[0]?.innerText || field.ariaLabel || field.name);
      return { press, invalid: field ? `"${label}": ${field.validationMessage}` : "" };
    },

    // Returns why the element cannot take this text, or "". It changes nothing.
    objection(text, mustBeAList) {
      if (element.localName === "select") {
        const found = optionFor(text);
        const listed = [...element.options].slice(0, 20).map((each) => JSON.stringify(oneLine(each.label))).join(", ");
        return found.length === 1 ? "" : `has ${found.length || "no"} option${found.length ? "s" : ""} ${JSON.stringify(text)}; it has ${listed}`;
      }
      if (mustBeAList) return "is not a plain list; click it, and then the option";
      if (element.isContentEditable) return "";
      if (TICKED.includes(element.type)) return meansChecked(text) === undefined ? `takes ${element.type === "radio" ? "only yes" : "yes or no"}, not ${JSON.stringify(text)}` : "";
      if (![...TYPED_INTO, ...SET_DIRECTLY].includes(element.type)) return "is neither a field to type into nor a plain list; click it instead";
      if (element.readOnly) return "is read-only";
      if (element.localName === "input" && text.includes("\n")) return "takes one line only";
      if (element.maxLength >= 0 && text.length > element.maxLength) return `takes ${element.maxLength} characters, not ${text.length}`;
      const { type, min, max, step } = element;
      const trial = Object.assign(document.createElement("input"), { type, min, max, step, value: text });
      if (type === "range" && trial.value !== text) return `takes a step from ${min || 0} to ${max || 100}, not ${JSON.stringify(text)}`;
      if (type === "color" && trial.value !== text.toLowerCase()) return `takes a colour such as #00ff00, not ${JSON.stringify(text)}`;
      const form = { date: "2026-12-31", time: "23:59", "datetime-local": "2026-12-31T23:59", month: "2026-12", week: "2026-W53", number: "12.5" }[type];
      return text && form && !trial.value ? `takes a ${type} such as ${form}, not ${JSON.stringify(text)}` : "";
    },

    // Returns whether the text is still to be typed. React ignores a value that a script sets in a text field.
    fill(text) {
      element.focus();
      if (element.localName === "select" || SET_DIRECTLY.includes(element.type)) {
        if (element.localName === "select") choose(optionFor(text)[0]);
        else element.value = text;
        dispatchChange();
        return false;
      }
      typedInto().add(element);
      element.select ? element.select() : getSelection().selectAllChildren(element);
      return true;
    },

    chosenOfSeveral: () => (element.multiple ? [...element.selectedOptions].map((each) => oneLine(each.label)) : null),
    hasFocus: () => element.matches(":focus-within") || (element.isContentEditable && element.getRootNode().activeElement?.contains(element)),
    isPassword: () => element.type === "password",
    isEmpty: () => element.isConnected && !(element.value ?? element.innerText),

    isChecked: () => (TICKED.includes(element.type) ? element.checked : null),
    meansChecked,
    isAChoice: () => element.matches("select, [type=checkbox], [type=radio]") || Boolean(element.control),
    isTypedInto: () => element.isContentEditable || [...TYPED_INTO, ...SET_DIRECTLY].includes(element.type),
    isInside: (outer) => ancestry(node).includes(outer),

    // The button around it, or the field that it labels. A recording often names the control but selects a part of it.
    control: () => ancestry(element).map((each) => each.control ?? (each.matches?.(CONTROLS) && each)).find(Boolean) ?? null,

    // What a person reads on it or beside it.
    wordings() {
      const withoutFields = (label) => [...label.childNodes].filter((each) => !each.matches?.("select, textarea")).map((each) => each.innerText ?? each.textContent).join("");
      if (element.matches("input:is([type=submit], [type=button], [type=reset])")) return [element.value];
      return element.matches("input, select, textarea") ? [...element.labels ?? []].map(withoutFields) : [element.innerText ?? element.textContent];
    },

    // The elements inside it that match one link of a recorded selector chain.
    matching(link) {
      const [, kind, rest] = link.match(/^(xpath\/|pierce\/|text\/)?([^]*)$/);
      const roots = [node, node.shadowRoot].filter(Boolean);
      const holdsIt = (each) => each.textContent.includes(rest);
      try {
        if (kind === "pierce/") return roots.flatMap(descendants).filter((each) => each.matches(rest)).slice(0, MOST_MATCHES);
        if (kind === "text/") return roots.flatMap(descendants).filter((each) => holdsIt(each) && ![...each.children].some(holdsIt)).slice(0, MOST_MATCHES);
        if (!kind) return roots.flatMap((root) => [...root.querySelectorAll(rest)]).slice(0, MOST_MATCHES);
        const found = document.evaluate(rest, node, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
        return Array.from({ length: Math.min(found.snapshotLength, MOST_MATCHES) }, (_, at) => found.snapshotItem(at));
      } catch {
        return []; // a selector that this browser cannot read finds nothing, and the next one is tried
      }
    },

    // For a document: the element that gets the keys, unless that is in another frame.
    focused() {
      let active = document.activeElement;
      while (active?.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
      return document.hasFocus() && !active?.matches("iframe, frame") ? active : null;
    },

    // For a document: what its masked fields hold, seen or not.
    passwords: () => descendants(document)
      .filter((each) => isMasked(each) && each.value)
      .map((each) => each.value),

    // A line of text may continue in other elements, so its whole block is covered.
    cover: () => cover(node === element ? element : ancestry(element).find((each) => each.style && !/^(inline|contents)$/.test(getComputedStyle(each).display))),
    coverPasswords: () => descendants(document).filter((each) => isMasked(each) && isShown(each)).every(cover),
    uncover: () => (window.covers ?? []).splice(0).forEach((each) => each.cancel()),

    // The file field that it is, or that it labels.
    fileField: () => [element, element.closest("label")?.control].find((each) => each?.type === "file" && !each.disabled) ?? null,
    takesAnotherFile: () => element.multiple && element.files.length > 0,

    // For a document: the middle of the window, and how far down the page is.
    view: () => ({ x: innerWidth / 2, y: innerHeight / 2, height: innerHeight, top: scrollY, whole: document.documentElement.scrollHeight }),

    // For a document. What `content-visibility: auto` has not drawn yet is missing from the accessibility tree. An
    // animation overrides that without changing the page's elements.
    drawEverything() {
      for (const each of descendants(document)) {
        if (getComputedStyle(each).contentVisibility === "auto") each.animate({ contentVisibility: ["visible", "visible"] }, { fill: "forwards" }).persist();
      }
    },

    body: () => document.body,
    title: () => document.title,
  };
  return tasks[task](...given);
}
