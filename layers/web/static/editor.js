// A command of the person's own, or an edit of the pending one. Its fields come from the table of commands.
// The dialog is modal, so the command that is being typed over cannot be approved meanwhile.
// Values are kept as JSON text throughout, and only the server's parsing of them is authoritative.

import { sendOnce } from "./acting.js";
import { carryOver } from "./choices.js";
import { bidiTitle, byId, element, setText, tabStorage } from "./dom.js";
import { get, here } from "./server.js";

const AS_JSON = "Any command, as JSON";
const OPEN_AT_FIRST = 5; // calls of a batch
const KEY = `editor ${here.agent}`;
const [dialog, choice, errorLine] = [byId("editor"), byId("command-name"), byId("editor-error")];

// All that a reload needs: what it started from, the command's `name`, what has been `typed`, and the `skipped` calls.
let work = null;

export async function openEditor({ replaces, isAnEdit = false, skipped = [] }) {
  const { commands = [], verbatim: values = {}, calls, error } = await get("commands", isAnEdit ? { name: replaces } : {});
  const name = values.cmd ? JSON.parse(values.cmd) : commands[0]?.name;
  work = { replaces, isAnEdit, commands, values, calls, skipped, name: commandNamed(commands, name) ? name : AS_JSON, typed: {} };
  show();
  setText(errorLine, error);
}

export function reopenTheEditor() {
  if (!(work = tabStorage.get(KEY))) return;
  show();
  setChanged(true);
}

const commandNamed = (commands, wanted) => commands.find(({ name }) => name === wanted);
const asText = (values) => `{${Object.entries(values).map(([key, text]) => `${JSON.stringify(key)}: ${text}`).join(", ")}}`;

// A command that expands to several calls, such as a flow, cannot be swapped for another, so that the numbers of
// the struck-out calls keep their meaning.
const standsForCalls = () => Boolean(commandNamed(work.commands, work.name)?.stands_for_calls);

function show() {
  setText(byId("editor-title"), work.isAnEdit ? "Edit the command" : `Your own command${work.replaces ? ", instead of the one that waits" : ""}`);
  choice.replaceChildren(...[...work.commands.map(({ name }) => name), AS_JSON].map((each) => new Option(each)));
  choice.value = work.name;
  choice.parentElement.hidden = Boolean(work.calls) || standsForCalls();
  showFields();
  dialog.showModal();
}

function showFields() {
  const command = !work.calls && commandNamed(work.commands, work.name);
  const struck = standsForCalls() && work.skipped.length && "The calls that you have struck out stay out.";
  setText(byId("command-help"), struck || command?.help);
  byId("fields").replaceChildren(...(work.calls ? work.calls.map(section) : fieldsOf("", command, work.values)));
}

function section({ title, verbatim: values }, at) {
  const tick = Object.assign(element("input"), { type: "checkbox", checked: !work.skipped.includes(at + 1) });
  tick.addEventListener("input", () => (work.skipped = tick.checked ? work.skipped.filter((each) => each !== at + 1) : [...work.skipped, at + 1]));
  const fields = fieldsOf(`${at} `, commandNamed(work.commands, JSON.parse(values.cmd)), values);
  const node = element("details", "", element("summary", "", `${at + 1}. `, ...bidiTitle(title)), element("div", "stack", element("label", "tick", tick, "Keep this call"), ...fields));
  node.open = work.calls.length <= OPEN_AT_FIRST || Object.keys(work.typed).some((key) => key.startsWith(`${at} `));
  return node;
}

// `prefix` distinguishes one call's fields from another's.
function fieldsOf(prefix, command, values) {
  if (!command) return [textField(prefix, "JSON", asText(values))];
  return Object.entries(command.arguments).map(([key, rule]) => {
    const kind = rule.enum?.join(", ") ?? { array: 'a JSON list, as in ["a", "b"]', object: "a JSON object" }[rule.type];
    const caption = [key, kind, command.optional.includes(key) && "optional"].filter(Boolean).join(" · ");
    const given = values[key] ?? "";
    return textField(prefix + key, caption, rule.type === "string" && given.startsWith('"') ? JSON.parse(given) : given);
  });
}

function textField(key, caption, original) {
  const value = work.typed[key] ?? original;
  // Spell checking would also turn straight quotes into curly ones on a phone.
  const input = Object.assign(element("textarea"), { value, spellcheck: false, autocapitalize: "off", rows: Math.min(value.split("\n").length, 12) });
  // A text field drops carriage returns, so they are put back if every line had one.
  const hasReturns = original.includes("\r\n") && !/(?<!\r)\n/.test(original);
  input.addEventListener("input", () => (work.typed[key] = hasReturns ? input.value.replaceAll("\n", "\r\n") : input.value));
  return element("label", "", caption, input);
}

// A value that was not touched goes back as it came, and so does one that has no field.
function read(prefix, command, values) {
  if (!command) return work.typed[prefix] ?? asText(values);
  const isTheSame = values.cmd === JSON.stringify(command.name);
  const result = { ...(isTheSame ? values : {}), cmd: JSON.stringify(command.name) };
  for (const [key, rule] of Object.entries(command.arguments)) {
    const [typed, isText] = [work.typed[prefix + key], rule.type === "string"];
    if (typed === undefined && key in values) result[key] = values[key];
    else if (!typed && (command.optional.includes(key) || !isText)) delete result[key];
    else result[key] = isText || !isJson(typed) ? JSON.stringify(typed ?? "") : typed;
  }
  return asText(result);
}

function readAll() {
  if (!work.calls) return read("", commandNamed(work.commands, work.name), work.values);
  const calls = work.calls.map(({ verbatim: values }, at) => read(`${at} `, commandNamed(work.commands, JSON.parse(values.cmd)), values));
  return asText({ ...work.values, calls: `[${calls.filter((call, at) => !work.skipped.includes(at + 1)).join(", ")}]` });
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

// A browser may close a dialog against the page's wishes, so the cards are also inert while there is an unused edit.
function setChanged(isChanged) {
  byId("scroller").inert = isChanged;
  isChanged ? tabStorage.set(KEY, work) : tabStorage.remove(KEY);
}

function close() {
  setChanged(false);
  dialog.close();
}

choice.addEventListener("change", () => {
  const before = commandNamed(work.commands, work.name);
  if (before && choice.value === AS_JSON) work.typed[""] = read("", before, work.values);
  work.name = choice.value;
  showFields();
  setChanged(true);
});
dialog.addEventListener("input", () => setChanged(true));
byId("discard").addEventListener("click", close);
// Escape, or a phone's back gesture, must not leave someone believing that their edit took effect.
dialog.addEventListener("close", () => {
  if (!byId("scroller").inert) return;
  dialog.showModal();
  setText(errorLine, "Your command has not been used yet. Preview it, or discard it.");
});
byId("editor-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { skipped, replaces } = work;
  const answer = await sendOnce("offer", { command: readAll(), id: replaces }, errorLine, {
    beforeRefresh: ({ id }) => standsForCalls() && carryOver(id, skipped),
  });
  if (!answer.error) close();
});
