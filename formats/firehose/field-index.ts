import { skipString, textOf } from '../values/json-bytes.js';

export interface Field {
  readonly name: string;
  /** Fields are numbered as they are first seen. */
  readonly number: number;
  /** Its name as a JSON string. */
  readonly token: Buffer;
  /** The field that came after it last time. */
  next: Field | undefined;
  /** Free for the caller, to mark the fields that it has seen. */
  mark: number;
}

/** Finds fields by the bytes of their names. Messages mostly repeat one order, so a guess spares decoding each name. */
export class FieldIndex {
  /** Stands before a message's first field. */
  readonly start = newField('', -1);
  /** Just after the name that `find` last read. */
  end = 0;
  private readonly byName = new Map<string | symbol, Field>();

  get size(): number {
    return this.byName.size;
  }

  /** `at` is a name's opening quote. `skip` finds the end of a name that was not guessed. */
  find(json: Buffer, at: number, previous: Field, skip = skipString): Field {
    const guess = previous.next;
    if (guess !== undefined) {
      const { token } = guess;
      let matched = 1;
      while (matched < token.length && token[matched] === json[at + matched]) matched++;
      this.end = at + matched;
      if (matched === token.length) return guess;
    }
    this.end = skip(json, at);
    return (previous.next = this.named(textOf(json, at, this.end)));
  }

  /** Takes a number that no field will have. */
  reserve(): number {
    return this.byName.set(Symbol(), this.start).size - 1;
  }

  named(name: string): Field {
    let field = this.byName.get(name);
    if (!field) this.byName.set(name, (field = newField(name, this.byName.size)));
    return field;
  }
}

function newField(name: string, number: number): Field {
  return { name, number, token: Buffer.from(JSON.stringify(name)), next: undefined, mark: 0 };
}
