import { partsOf, readsOf, RECORDS, sqlCase, type Expression, type Select, type Table } from './syntax.js';

/**
 * Follows rows and fields through a query. Where each row of the result comes from one record, the result keeps that
 * record's line and place. A field that only passes through is then copied from the record, and DuckDB never sees it.
 */

/** `records`, with one more column that says which record each row is. */
export const NUMBERED = 'quayside:records';
export const ROW = 'quayside:row';

export interface Origin {
  /** The name in `records`. Whether there is such a field is not known here. */
  field: string;
  /** No part of the query names it. */
  isFromStar: boolean;
  /** The name cannot turn out to mean something else, such as a column of a joined table. */
  isCertain: boolean;
}

interface Flow {
  originOf: (name: string) => Origin | undefined;
  /** A row stands for a group of records, and has the number of the first. */
  isGrouped: boolean;
  isOrdered: boolean;
}

export interface Trace extends Flow {
  /** The query, with `ROW` as its last column. */
  query: Select;
}

interface Source extends Flow {
  alias: string;
  isJoined: boolean;
  /** For each list that is unnested beside it, the column that we added for an item's position, and its table. */
  positions: { column: string; table: string }[];
}

type Named = Map<string, { query_node: Select; aliases?: string[] }>;

/** In these, each row has a row of the left side, with its values unchanged. */
const LEFT_JOINS = ['INNER', 'LEFT', 'SEMI', 'ANTI'];

/** Gives nothing where rows cannot be followed, as through UNION or DISTINCT. */
export function trace(original: Select): Trace | undefined {
  const query = structuredClone(original);
  const flow = throughSelect(query, query, new Map());
  return flow && { ...flow, query };
}

/** Adds `ROW` to the columns of `select`. */
function throughSelect(root: Select, select: Select, outer: Named): Flow | undefined {
  const { select_list: items, from_table: from, modifiers = [] } = select;
  const isDistinct = modifiers.some((each) => each.type === 'DISTINCT_MODIFIER' && !each.distinct_on_targets);
  if (!items || !from || isDistinct || (select.group_sets?.length ?? 0) > 1) return undefined;
  const named: Named = new Map([
    ...outer,
    ...(select.cte_map.map ?? []).map((at) => [sqlCase(at.key), at.value] as const),
  ]);
  const source = throughTable(root, from, named);
  if (!source || wouldSeeRow(select, source)) return undefined;

  const isGrouped = Boolean(select.group_expressions) || select.aggregate_handling === 'FORCE_AGGREGATES';
  const originOf = originsIn(structuredClone(items), source, select === root);
  for (const star of items.filter((item) => item.class === 'STAR')) {
    const seen = source.positions.filter(({ table }) => !star.relation_name || sqlCase(star.relation_name) === table);
    const hidden = [...(isStarOf(star, source) ? [ROW] : []), ...seen.map(({ column }) => column)];
    star.exclude_list = [...(star.exclude_list ?? []), ...hidden];
  }
  items.push({ ...(isGrouped ? FIRST_ROW : columnRef(ROW)), alias: ROW });
  const isOrdered = breakTies(select, isGrouped ? [] : source.positions.map(({ column }) => column));
  return { originOf, isGrouped: isGrouped || source.isGrouped, isOrdered: isOrdered || source.isOrdered };
}

const columnRef = (name: string): Expression => ({ class: 'COLUMN_REF', type: 'COLUMN_REF', column_names: [name] });

const FIRST_ROW = {
  class: 'FUNCTION',
  type: 'FUNCTION',
  function_name: 'min',
  order_bys: { type: 'ORDER_MODIFIER' },
  arguments: [{ expression: columnRef(ROW) }],
};

/** Rows that the query's own order leaves equal stay in the file's order. Returns whether `select` has an order. */
function breakTies(select: Select, positions: string[]): boolean {
  const modifiers = (select.modifiers ??= []);
  // A join returns the items of a list in no order.
  if (positions.length > 0 && !modifiers.some(({ orders }) => orders))
    modifiers.splice(modifiers[0]?.distinct_on_targets ? 1 : 0, 0, { type: 'ORDER_MODIFIER', orders: [] });
  const orders = modifiers.find((each) => each.orders)?.orders;
  const ascending = (name: string) => ({ type: 'ASCENDING', null_order: 'ORDER_DEFAULT', expression: columnRef(name) });
  // ORDER BY ALL takes no other term, and includes `ROW` anyway.
  if (orders && orders[0]?.expression.class !== 'STAR') orders.push(...[ROW, ...positions].map(ascending));
  return orders !== undefined;
}

/** Makes an `unnest` in FROM number its items. */
function addPosition(table: Table, taken: number): Source['positions'] {
  const { alias = 'unnest', column_name_alias: [item = alias, ...others] = [] } = table;
  if (sqlCase(table.function?.function_name) !== 'unnest' || table.with_ordinality || others.length > 0) return [];
  const column = `quayside:position${taken}`;
  Object.assign(table, { alias, column_name_alias: [item, column], with_ordinality: 'WITH_ORDINALITY' });
  return [{ column, table: sqlCase(alias) }];
}

function throughTable(root: Select, table: Table, named: Named): Source | undefined {
  if (table.column_name_alias) return undefined;
  if (table.type === 'JOIN') {
    const isLeft = LEFT_JOINS.includes(table.join_type!) && table.ref_type !== 'POSITIONAL' && !table.alias;
    const left = isLeft ? throughTable(root, table.left!, named) : undefined;
    if (!left) return undefined;
    const added = /INNER|LEFT/.test(table.join_type!) ? addPosition(table.right!, left.positions.length) : [];
    return { ...left, isJoined: true, positions: [...left.positions, ...added] };
  }
  const name = sqlCase(table.table_name);
  const place = { alias: sqlCase(table.alias) || name, isJoined: false, positions: [] };
  if (table.type === 'BASE_TABLE' && name === RECORDS) {
    Object.assign(table, { alias: place.alias, table_name: NUMBERED, qualified_name: { path: [NUMBERED] } });
    const originOf = (field: string) => ({ field, isFromStar: true, isCertain: true });
    return { ...place, originOf, isGrouped: false, isOrdered: false };
  }
  // Another reader of a WITH query would see the new column.
  const definition = table.type === 'BASE_TABLE' && readsOf(root, name).length === 1 ? named.get(name) : undefined;
  const inner = table.type === 'SUBQUERY' ? table.subquery?.node : !definition?.aliases && definition?.query_node;
  const flow = inner ? throughSelect(root, inner, named) : undefined;
  return flow && { ...flow, ...place };
}

const isStarOf = (item: Expression, { alias }: Source): boolean =>
  item.class === 'STAR' && (!item.relation_name || sqlCase(item.relation_name) === alias);

/** Whether the query takes whole rows, or takes columns by a pattern or by their position. */
function wouldSeeRow(select: Select, { alias }: Source): boolean {
  const { select_list, from_table, cte_map: _, modifiers = [], ...clauses } = select;
  const stars: object[] = select_list!.filter((item) => !item.columns && !item.expr);
  // The star of ORDER BY ALL.
  for (const { orders = [] } of modifiers) stars.push(...orders.map((at) => at.expression).filter((at) => !at.expr));
  const joins: Table[] = [];
  for (let join = from_table; join?.type === 'JOIN'; join = join.left) joins.push({ ...join, left: undefined });
  const parts = partsOf([select_list, modifiers, clauses, joins]);
  const inSubqueries = new Set<object>(parts.flatMap((part) => part.select_list ?? []));
  const unnests = joins.flatMap(({ right }) => (right?.with_ordinality ? right : []));
  // Where a table and its column share a name, the name means the column.
  const tables = [
    alias,
    ...unnests.flatMap((at) => (at.column_name_alias?.includes(at.alias!) ? [] : sqlCase(at.alias))),
  ];
  return parts.some((part) =>
    part.class === 'STAR'
      ? !stars.includes(part) && !(inSubqueries.has(part) && sqlCase(part.relation_name) !== alias)
      : part.class === 'POSITIONAL_REFERENCE' ||
        (part.column_names && tables.includes(sqlCase(part.column_names.join('.')))),
  );
}

function originsIn(items: Expression[], source: Source, isOutermost: boolean): Flow['originOf'] {
  const nameOf = (item: Expression) => sqlCase(item.alias ?? item.column_names?.at(-1));
  const isUnnest = (item: Expression) => /^(unnest|unlist)$/.test(sqlCase(item.function_name));
  // Each of these gives columns whose names are not in the query.
  const openItems = items.filter((item) => item.class === 'STAR' || isUnnest(item));

  function ofColumn(item: Expression): Origin | undefined {
    const [name = '', qualifier, ...more] = item.column_names?.toReversed() ?? [];
    if (!name || more.length > 0 || (qualifier && sqlCase(qualifier) !== source.alias)) return undefined;
    const origin = source.originOf(name);
    const mayBeOther = source.isJoined || items.some((at) => at !== item && sqlCase(at.alias) === sqlCase(name));
    return (
      origin && { ...origin, isFromStar: false, isCertain: origin.isCertain && (Boolean(qualifier) || !mayBeOther) }
    );
  }

  /** The source's name for what the star gives under `name`. */
  function underStar(star: Expression, name: string): string | undefined {
    const is = (other: string) => sqlCase(other) === sqlCase(name);
    const renamed = star.rename_list?.find(({ value }) => is(value));
    const taken = [
      ...(star.exclude_list ?? []),
      ...(star.qualified_exclude_list ?? []).map(({ column }) => column),
      ...(star.replace_list ?? []).map(({ key }) => key),
      ...(star.rename_list ?? []).map(({ key }) => key.column),
    ];
    return renamed?.key.column ?? (taken.some(is) ? undefined : name);
  }

  return (name) => {
    const item = items.find((each) => nameOf(each) === sqlCase(name));
    const star = items.find((each) => isStarOf(each, source) && underStar(each, name) !== undefined);
    // Two columns of the result may not share a name. Further in, the first would win, and which that is depends on the file.
    const rivals = openItems.filter((each) => !isStarOf(each, source) || each === star);
    const isAfter = (found: Expression) => rivals.some((rival) => items.indexOf(rival) < items.indexOf(found));
    const found = item ?? star;
    if (!found || (!isOutermost && isAfter(found))) return undefined;
    if (item) return ofColumn(item);
    const inner = underStar(found, name)!;
    const origin = inner === name || isOutermost ? source.originOf(inner) : undefined;
    const isAlone = openItems.length === 1 && !source.isJoined;
    return origin && { ...origin, isCertain: origin.isCertain && isAlone };
  };
}
