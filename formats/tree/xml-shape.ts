import { LIMITS, unreadable } from '../limits.js';
import { folded } from '../value.js';

/** What the elements at one path look like across a file, so that their field has one shape in every record. */
export class Shape {
  /** It repeats within some parent. */
  isList = false;
  /** Some have attributes or child elements. */
  isObject = false;
  /** Some mix text with elements, as HTML does. Their content is kept as markup, in its order. */
  isMarkup = false;
  /** Whether one was given a value, which learning more would make wrong. */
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
