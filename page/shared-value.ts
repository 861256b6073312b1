import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside the components. One that calls `use` is drawn again when the value changes. */
export function sharedValue<Value>(value: Value) {
  const listeners = new Set<() => void>();
  return {
    get: (): Value => value,
    set(next: Value): void {
      value = next;
      for (const listener of listeners) listener();
    },
    use(): Value {
      const [, setSeen] = useState(value);
      useLayoutEffect(() => {
        const listener = () => setSeen(value);
        listeners.add(listener);
        listener();
        return () => void listeners.delete(listener);
      }, []);
      return value;
    },
  };
}
