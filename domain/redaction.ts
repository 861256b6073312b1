/** A shorter secret would match parts of ordinary words, and the gaps would reveal it. */
const SHORTEST_SECRET = 4;
const secrets = new Set<string>();

/** From now on, `redact` removes this value from whatever this process logs or reports as an error. */
export function hideSecret(secret: string | undefined): void {
  if (secret === undefined || secret.length < SHORTEST_SECRET) return;
  secrets.add(secret);
  secrets.add(JSON.stringify(secret).slice(1, -1));
}

/** The last line of defence: messages are written without secrets, but libraries and servers echo them. */
export function redact(text: string): string {
  const found = [...secrets].filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length);
  return found.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
}
