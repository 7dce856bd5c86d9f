// Requests to Mirror Bot. Each resolves to the answer's object, which has `error` if it failed.

const NO_ANSWER = "No answer from Mirror Bot. The page shows what happened once it is live again.";
const TIMEOUT_MS = 20000;

// Which conversation this tab shows. An empty agent means the server's own, and an empty task the current one.
const given = new URLSearchParams(location.search);
export const here = { agent: given.get("agent") ?? "", task: given.get("task") ?? "" };

const asQuery = (place) => new URLSearchParams(Object.entries(place).filter(([, value]) => value));

// The address of another conversation. What `changes` leaves out stays as it is here.
export function addressOf(changes = {}) {
  const query = String(asQuery({ ...here, ...changes }));
  return query ? `./?${query}` : "./";
}

async function request(path, options) {
  try {
    const response = await fetch(path, options);
    if (response.status !== 401) return await response.json();
    location.replace("./?lapsed");
    return { error: "Your sign-in has lapsed." };
  } catch {
    return { error: NO_ANSWER, isOffline: true };
  }
}

export const routeTo = (route, query) => `api/ui/${route}?${asQuery(here)}&${new URLSearchParams(query)}`;

export function get(route, query = {}) {
  return request(routeTo(route, query), { signal: AbortSignal.timeout(TIMEOUT_MS) });
}

// There is no time limit, since a verb may take minutes.
export function post(route, body = {}, agent = here.agent) {
  return request(`api/ui/${route}?${asQuery({ agent })}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}
