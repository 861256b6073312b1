/** Shorter values would blank out pieces of ordinary words, and so tell the secret rather than hide it. */
const SHORTEST_SECRET = 4;
const SECRET_FIELD = /password|passphrase|private_key|sign_key|token|secret|url|headers|connection_string/i;
/** A feed or a column called `url` is no secret. */
const NAMED_BY_USERS = ['feeds', 'columns'];

const secrets = new Set<string>();

/** From now on, `redact` removes this value from whatever this process logs or reports as an error. */
export function hideSecret(secret: string | undefined): void {
  if (secret === undefined || secret.length < SHORTEST_SECRET) return;
  secrets.add(secret);
  secrets.add(JSON.stringify(secret).slice(1, -1));
}

/** Hides every text that stands, at any depth, under a field whose name marks a secret. */
export function hideSecretsIn(document: unknown, isSecret = false, parent = ''): void {
  if (typeof document === 'string' && isSecret) hideSecret(document);
  if (typeof document !== 'object' || document === null) return;
  for (const [field, value] of Object.entries(document)) {
    hideSecretsIn(value, isSecret || (SECRET_FIELD.test(field) && !NAMED_BY_USERS.includes(parent)), field);
  }
}

/** The last line of defence: messages are written without secrets, but libraries and servers echo them. */
export function redact(text: string): string {
  const found = [...secrets].filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length);
  return found.reduce((rest, secret) => rest.replaceAll(secret, '***'), text);
}
