import { LIMITS, tooLong, unreadable } from '../limits.js';
import { folded, NULL, type Fields, type Value } from '../values/value.js';

interface Element {
  shape: Shape;
  fields: Fields | undefined;
  text: string;
  hasChildren: boolean;
  isNil: boolean;
}

const INDENTATION = /^[ \t]*\n\s*/;
const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '"': '&quot;' };

/** What the elements at one path look like across a file, so that their field has one shape in every record. */
export class Shape {
  /** It repeats within some parent. */
  isList = false;
  /** Some have attributes or child elements. */
  isObject = false;
  /** Some mix text with elements, as HTML does. Their content is kept as markup, in its order. */
  isMarkup = false;
  /** Whether a value was already built with this shape. If the shape changes after that, the file is read again. */
  isUsed = false;
  readonly children = new Map<string, Shape>();
  private readonly asSpelled = new Map<string, Shape>();

  constructor(
    /** As it was first spelled. */
    readonly name = '',
    private readonly paths = { count: 0 },
  ) {}

  child(name: string): Shape {
    let child = this.asSpelled.get(name);
    if (child) return child;
    if (++this.paths.count > LIMITS.names)
      throw unreadable(`it has more than ${LIMITS.names} different element paths, which is the limit.`);
    child = this.children.get(folded(name)) ?? new Shape(name, this.paths);
    this.children.set(folded(name), child);
    this.asSpelled.set(name, child);
    return child;
  }

  /** Each shape below this one, with the names that lead to it. */
  *descendants(path: string[] = []): Generator<[path: string[], shape: Shape]> {
    for (const child of this.children.values()) {
      yield [[...path, child.name], child];
      yield* child.descendants([...path, child.name]);
    }
  }
}

const escaped = (text: string, special: RegExp) => text.replace(special, (character) => ESCAPES[character] ?? '');

/** Builds one record after another from XML events. */
export class XmlRecord {
  private readonly elements: Element[] = [];
  /** How deep it is within an element whose content is kept as markup. */
  private markupDepth = 0;
  private isMarkupTagOpen = false;
  private length = 0;
  private line = 0;

  constructor(
    private readonly shape: Shape,
    /** The feed's paths lead through these elements, so they never become markup. */
    private readonly onPaths: Set<string>,
    private readonly onRecord: (record: Fields, line: number) => void,
    /** Called when a shape changes after it was used. */
    private readonly onStale: () => void,
  ) {}

  get isOpen(): boolean {
    return this.elements.length > 0;
  }

  open(name: string, attributes: Record<string, string>, line: number): void {
    const parent = this.elements.at(-1);
    if (!parent) [this.line, this.length] = [line, 0];
    this.count(name.length + 3);
    if (parent?.shape.isMarkup) return this.openMarkup(parent, name, attributes);
    if (parent) parent.hasChildren = true;
    const shape = parent ? parent.shape.child(name) : this.shape;
    const element: Element = { shape, fields: undefined, text: '', hasChildren: false, isNil: false };
    for (const attribute in attributes) {
      const value = attributes[attribute] ?? '';
      this.count(value.length);
      if (attribute.endsWith(':nil')) element.isNil = value === 'true' || value === '1';
      else if (!/^xmlns(:|$)/.test(attribute)) (element.fields ??= new Map()).set(`@${attribute}`, value);
    }
    this.elements.push(element);
  }

  text(text: string, isCdata: boolean): void {
    const element = this.elements.at(-1);
    if (!element) return;
    this.count(text.length);
    this.isMarkupTagOpen = false;
    if (element.shape.isMarkup) element.text += isCdata ? text : escaped(text, /[&<]/g);
    else if (!element.hasChildren || text.trim() !== '') element.text += text;
  }

  close(name: string): void {
    if (this.markupDepth > 0) return this.closeMarkup(name);
    const element = this.elements.pop();
    if (!element) return;
    const parent = this.elements.at(-1);
    if (!parent) return this.onRecord(fieldsOf(element), this.line);
    const { shape } = element;
    const siblings: Fields = (parent.fields ??= new Map());
    const earlier = siblings.get(shape.name);
    if (element.hasChildren && element.text.trim() !== '' && !this.onPaths.has(folded(shape.name)))
      this.learn(shape, 'isMarkup', true);
    else if (element.fields && !shape.isObject) this.learn(shape, 'isObject', shape.isUsed);
    if (earlier !== undefined && !shape.isList) this.learn(shape, 'isList', true);
    shape.isUsed = true;

    const value = valueOf(element);
    if (Array.isArray(earlier)) earlier.push(value);
    else siblings.set(shape.name, shape.isList ? [value] : value);
  }

  private learn(shape: Shape, trait: 'isList' | 'isObject' | 'isMarkup', isLate: boolean): void {
    shape[trait] = true;
    if (trait === 'isMarkup') shape.isObject = false;
    if (isLate) this.onStale();
  }

  private openMarkup(element: Element, name: string, attributes: Record<string, string>): void {
    const written = Object.entries(attributes).map(
      ([attribute, value]) => ` ${attribute}="${escaped(value, /[&<"]/g)}"`,
    );
    this.count(written.join('').length);
    element.text += `<${name}${written.join('')}>`;
    this.markupDepth++;
    this.isMarkupTagOpen = true;
  }

  private closeMarkup(name: string): void {
    const element = this.elements.at(-1)!;
    element.text = this.isMarkupTagOpen ? `${element.text.slice(0, -1)}/>` : `${element.text}</${name}>`;
    this.markupDepth--;
    this.isMarkupTagOpen = false;
  }

  private count(characters: number): void {
    this.length += characters;
    if (this.length > LIMITS.recordBytes) throw tooLong(this.line, ' Check `records`.');
  }
}

function valueOf(element: Element): Value {
  if (element.isNil && !element.fields) return NULL;
  return element.shape.isObject ? fieldsOf(element) : unindented(element.text);
}

function fieldsOf({ fields = new Map(), text }: Element): Fields {
  return text.trim() === '' ? fields : fields.set('#text', unindented(text));
}

/** White space at either end belongs to the file's layout if it holds a line break. */
function unindented(text: string): string {
  if (!text.includes('\n')) return text;
  const trimmed = text.trimEnd();
  return (text.includes('\n', trimmed.length) ? trimmed : text).replace(INDENTATION, '');
}
