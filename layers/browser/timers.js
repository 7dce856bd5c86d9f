// Runs in each page and each worker before its own scripts. Those often act a moment after a click, on a timer that the
// debugging protocol does not report. This tracks the short timers, so that a call can wait for exactly those.
((window) => {
  const LONGEST_MS = 1000; // Longer timers mostly take something away, such as a "Saved" notice.
  const MAX_DEPTH = 2; // A timer set by a timer set by a timer is a clock or a poll, and never ends.
  const SETTLED = Symbol.for("mirror.settled");
  if (window[SETTLED]) return;
  const pending = new Map();
  let depth = 0;

  function watch(start, cancel) {
    window[start] = new Proxy(window[start], {
      apply(original, self, [callback, ...rest]) {
        if (typeof callback !== "function") return original.call(window, callback, ...rest);
        const ownDepth = depth + 1;
        const id = original.call(window, function (...given) {
          depth = ownDepth;
          try {
            return callback.apply(this, given);
          } finally {
            depth = 0;
            end(start + id);
          }
        }, ...rest);
        if (ownDepth <= MAX_DEPTH && !(rest[0] > LONGEST_MS)) pending.set(start + id, []);
        return id;
      },
    });
    window[cancel] = new Proxy(window[cancel], {
      apply: (original, self, [id]) => (end(start + id), original.call(window, id)),
    });
  }

  function end(timer) {
    pending.get(timer)?.forEach((listener) => listener());
    pending.delete(timer);
  }

  const nextTask = () => new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(0);
  });

  // A hidden frame draws nothing, and `clearInterval` can end a timeout unnoticed, so the wait has a limit.
  const unwatchedTimeout = setTimeout.bind(window);
  const ended = (listeners) => new Promise((resolve) => (listeners.push(resolve), unwatchedTimeout(resolve, LONGEST_MS + 100)));

  async function settled() {
    const trial = Object.assign(new EventTarget(), { isHeard: false });
    trial.addEventListener("trial", () => (trial.isHeard = true));
    trial.dispatchEvent(new Event("trial"));
    if (!trial.isHeard) return; // this page may run no script, so no callback would ever come
    for (let round = 0; round <= MAX_DEPTH; round++) {
      await nextTask().then(nextTask);
      const timers = [...pending];
      if (!timers.length || round === MAX_DEPTH) break;
      await Promise.all(timers.map(([timer, listeners]) => ended(listeners).then(() => pending.delete(timer))));
    }
    const ofTheSameSite = async (at) => window[at][SETTLED]();
    await Promise.race([
      Promise.allSettled(Array.from({ length: window.length }, (_, at) => ofTheSameSite(at))),
      new Promise((resolve) => unwatchedTimeout(resolve, MAX_DEPTH * LONGEST_MS)), // a frame may go away meanwhile
    ]);
  }

  watch("setTimeout", "clearTimeout");
  if (window.requestAnimationFrame) watch("requestAnimationFrame", "cancelAnimationFrame");
  Object.defineProperty(window, SETTLED, { value: settled });
})(globalThis);
