import { QuaysideError } from '../../domain/failures.js';

const MASK = '*';
const JUMP_HOST = ['output.sftp.jump.host', 'output.sftp.jump.port'];
/** Behind another jump host, the same name may be another server. */
const SERVER = ['output.target', ...JUMP_HOST];

/** Each masked field, and the fields that say where it is sent. If those change, it must be given again. */
const MASKED: Record<string, string[]> = {
  'output.sftp.basic_auth.user_id': SERVER,
  'output.sftp.basic_auth.password': SERVER,
  'output.sftp.private_key': SERVER,
  'output.sftp.passphrase': SERVER,
  'output.sftp.jump.username': JUMP_HOST,
  'output.sftp.jump.password': JUMP_HOST,
  'output.sftp.jump.private_key': JUMP_HOST,
  'output.sftp.jump.passphrase': JUMP_HOST,
  'output.sftp.file.pgp.sign_key': [],
  'output.sftp.file.pgp.passphrase': [],
  'input.delta_sharing.config': [],
};

export function masked<Document>(document: Document): Document {
  const copy = structuredClone(document);
  for (const path of Object.keys(MASKED)) if (valueAt(copy, path) !== undefined) setValue(copy, path, MASK);
  return copy;
}

/** Puts the stored values in place of the masks. */
export function unmasked<Document>(document: Document, stored: Document | undefined): Document {
  const copy = structuredClone(document);
  for (const [path, destination] of Object.entries(MASKED)) {
    if (valueAt(copy, path) !== MASK) continue;
    const changed = destination.find((field) => valueAt(copy, field) !== valueAt(stored, field));
    const value = valueAt(stored, path);
    if (value === undefined || changed) {
      const reason = value === undefined ? 'there is no stored value for "*" to keep' : `${changed} has changed`;
      throw new QuaysideError('BadConfiguration', `${path}: give the value itself, since ${reason}.`);
    }
    setValue(copy, path, value);
  }
  return copy;
}

type Fields = Record<string, unknown>;

const valueAt = (document: unknown, path: string): unknown =>
  path.split('.').reduce((value, field) => (value as Fields | undefined)?.[field], document);

function setValue(document: unknown, path: string, value: unknown): void {
  const dot = path.lastIndexOf('.');
  (valueAt(document, path.slice(0, dot)) as Fields)[path.slice(dot + 1)] = value;
}
