// A command of the person's own, or an edit of the pending one. Its fields come from the table of commands.
// The dialog is modal, so the command that is being typed over cannot be approved meanwhile.

import { sendAlone } from "./acting.js";
import { byId, element, setText } from "./dom.js";
import { get } from "./server.js";

const AS_JSON = "Any command, as JSON";
const [dialog, choice, errorLine] = [byId("editor"), byId("command-name"), byId("editor-error")];

let commands = [];
let givesReplacedId = null; // of the item that the command takes the place of, if any
let readCommand = null;
let readValues = null;
let isChanged = false;

// `values` are those of the command to start from.
export async function openEditor(givesPendingId, values = {}) {
  const answer = await get("commands");
  [commands, givesReplacedId, isChanged] = [answer.commands ?? [], givesPendingId, false];
  setText(byId("editor-title"), values.cmd ? "Edit the command" : `Your own command${givesPendingId() ? ", instead of the one that waits" : ""}`);
  setText(errorLine, answer.error);
  const names = [...commands.map(({ name }) => name), AS_JSON];
  const name = values.cmd ? JSON.parse(values.cmd) : names[0];
  choice.replaceChildren(...names.map((each) => new Option(each)));
  choice.value = names.includes(name) ? name : AS_JSON;
  showFields(values);
  dialog.showModal();
}

// Values are JSON texts throughout, and the server does the parsing that counts.
const asText = (values) => `{${Object.entries(values).map(([key, text]) => `${JSON.stringify(key)}: ${text}`).join(", ")}}`;

function showFields(values) {
  const command = commands.find(({ name }) => name === choice.value);
  setText(byId("command-help"), command?.help);
  if (!command) {
    const whole = textField("JSON", asText(values));
    [readCommand, readValues] = [() => whole.input.value, () => values];
    return byId("fields").replaceChildren(whole.label);
  }
  const fields = Object.entries(command.arguments).map(([key, rule]) => argumentField(key, rule, command.optional.includes(key), values[key]));
  readValues = () => ({ cmd: JSON.stringify(command.name), ...Object.fromEntries(fields.flatMap((field) => field.read())) });
  readCommand = () => asText(readValues());
  byId("fields").replaceChildren(...fields.map(({ label }) => label));
}

function textField(caption, value) {
  // Spell checking would also turn straight quotes into curly ones on a phone.
  const input = Object.assign(element("textarea"), { value, spellcheck: false, autocapitalize: "off", rows: Math.min(value.split("\n").length, 12) });
  return { input, label: element("label", "", caption, input) };
}

function argumentField(key, rule, isOptional, given) {
  const isText = rule.type === "string";
  const notes = [rule.enum?.join(", ") ?? (!isText && { array: 'a JSON list, as in ["a", "b"]', object: "a JSON object" }[rule.type]), isOptional && "optional"];
  const caption = [key, ...notes].filter(Boolean).join(" · ");
  const { input, label } = textField(caption, given === undefined ? "" : isText && given.startsWith('"') ? JSON.parse(given) : given);
  const atFirst = input.value;

  function read() {
    // A text field drops carriage returns, so a value that was not touched goes back as it came.
    if (given !== undefined && input.value === atFirst && (!isText || given.startsWith('"'))) return [[key, given]];
    if (!input.value && (isOptional || !isText)) return [];
    return [[key, isText || !isJson(input.value) ? JSON.stringify(input.value) : input.value]];
  }
  return { label, read };
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

// A browser may close a dialog whatever the page says, so the cards are also out of reach until it is back.
function setChanged(value) {
  isChanged = byId("scroller").inert = value;
}

function close() {
  setChanged(false);
  dialog.close();
}

choice.addEventListener("change", () => showFields(readValues()));
dialog.addEventListener("input", () => setChanged(true));
byId("discard").addEventListener("click", close);
// Escape, or a phone's back gesture, must not leave someone believing that their edit took effect.
dialog.addEventListener("close", () => {
  if (!isChanged) return;
  dialog.showModal();
  setText(errorLine, "Your command has not been used yet. Preview it, or discard it.");
});
byId("editor-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const answer = await sendAlone("offer", { command: readCommand(), id: givesReplacedId() }, errorLine);
  if (!answer.error) close();
});
