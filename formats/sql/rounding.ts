import type { DuckDBConnection } from '@duckdb/node-api';
import { unreadable } from '../limits.js';
import { MOST_DIGITS } from './shapes.js';
import { partsOf, textFrom, type Select } from './syntax.js';

/** The parts of a bound plan, and of a type in a query's text, that we read. */
interface Typed {
  type?: string;
  return_type?: object;
  arguments?: object[];
  width?: number;
  scale?: number;
  type_name?: string;
  children?: { literal?: { text: string } }[];
}

const typedIn = (part: object = {}) => partsOf(part) as Typed[];
const decimalsIn = (type?: object) => typedIn(type).filter((part) => part.type === 'DECIMAL_TYPE_INFO');

/**
 * Where CASE, UNION or a list unites two decimal types that need more than 38 digits together, DuckDB silently rounds to
 * fewer decimals. Only the plan shows that. DuckDB cannot describe the plan of a query that reads a file, so `records` must
 * still be a stand-in with the right types.
 */
export async function refuseRounding(db: DuckDBConnection, sql: string, query: Select): Promise<void> {
  const plan = await textFrom(db, 'json_serialize_plan($1::VARCHAR, optimize := false, skip_default := true)', sql);
  const written = typedIn(query).flatMap(({ type_name, children = [] }) =>
    type_name ? `${children[0]?.literal?.text},${children[1]?.literal?.text ?? 0}` : [],
  );
  for (const cast of typedIn(JSON.parse(plan) as object).filter(({ type }) => type === 'OPERATOR_CAST')) {
    const before = decimalsIn(cast.arguments?.[0]);
    for (const [position, { width, scale = 0 }] of decimalsIn(cast.return_type).entries()) {
      const needed = before[position]?.scale ?? 0;
      if (width !== MOST_DIGITS || scale >= needed || written.includes(`${width},${scale}`)) continue;
      throw unreadable(
        `\`sql\` combines numbers of two types, and DuckDB would round them from ${needed} decimals to ${scale}. ` +
          `Cast both sides of the CASE, coalesce or UNION to one type, such as DECIMAL(${width}, ${needed}).`,
      );
    }
  }
}
