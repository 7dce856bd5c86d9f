// Requests to Mirror Bot. Each resolves to the answer's object, which has `error` if it failed.

const NO_ANSWER = "No answer from Mirror Bot. The page shows what happened once it is live again.";
const PATIENCE_MS = 20000;

// Whose conversation this tab shows. With none, it is the server's own home, and its inbox.
const agent = new URLSearchParams(location.search).get("agent");
export const ownQuery = agent ? `?${new URLSearchParams({ agent })}` : "";

async function request(path, options) {
  try {
    const response = await fetch(`api/ui/${path}`, options);
    if (response.status !== 401) return await response.json();
    location.replace("./?lapsed");
    return { error: "Your sign-in has lapsed." };
  } catch {
    return { error: NO_ANSWER, isOffline: true };
  }
}

export function get(route, query = {}) {
  return request(`${route}${ownQuery || "?"}&${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

// With no time limit: an approved program may run for minutes.
export function post(route, body = {}) {
  return request(route.includes("?") ? route : route + ownQuery, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}
