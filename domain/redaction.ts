/** A shorter secret would match parts of ordinary words, and the gaps would reveal it. */
const SHORTEST_SECRET = 4;
const MOST_TOKENS = 512;
const secrets = new Set<string>();
/** The one that was used longest ago comes first. */
const tokens = new Set<string>();

/** From now on, `redact` removes this value from whatever this process logs or reports as an error. */
export function hideSecret(secret: string | undefined): void {
  if (secret === undefined || secret.length < SHORTEST_SECRET) return;
  secrets.add(secret);
  secrets.add(JSON.stringify(secret).slice(1, -1));
}

/** For a secret that is renewed again and again. Call it at each use: only the latest ones are remembered. */
export function hideToken(token: string | undefined): void {
  if (token === undefined || token.length < SHORTEST_SECRET) return;
  tokens.delete(token);
  tokens.add(token);
  if (tokens.size > MOST_TOKENS) tokens.delete(tokens.values().next().value!);
}

/** The last line of defence: messages are written without secrets, but libraries and servers echo them. */
export function redact(text: string): string {
  const found = [...secrets, ...tokens].filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length);
  return found.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
}
