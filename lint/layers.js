import { posix, relative, sep } from 'node:path';

/**
 * An oxlint rule: imports between folders run one way. Each list is one folder's subfolders, and each of those may import
 * only the ones before it. A folder's own files and its subfolders count as one, and `import/no-cycle` watches the files.
 */
const ORDER = {
  '': 'domain formats platform connectors jobs activities workflows api page worker client test examples bench lint',
  formats: 'values records unpack table fixed tree xlsx xls diff firehose parquet sql',
  platform: 'schemas http store vault pgp temporal',
  'connectors/sftp': 'wire login transfer',
  jobs: 'sources history events firehose feed past pull status upkeep',
  'jobs/firehose': 'seal intake input delivery',
  'jobs/feed': 'load transform',
  page: 'components views',
  client: 'library config firehose feed pull commands',
};

const OPEN_TO_JOBS = /^connectors\/(contracts\/|registry\.js$)/;
/** A workflow's code is replayed, so it may run nothing that touches the outside. */
const OPEN_TO_WORKFLOWS = /^(domain|workflows)\//;
const NOT_SHIPPED = /^(test|bench|examples)\//;

function faultOf(from, to, isTypeOnly) {
  if (NOT_SHIPPED.test(from)) return undefined;
  if (from.startsWith('workflows/') && !isTypeOnly && !OPEN_TO_WORKFLOWS.test(to))
    return 'A workflow imports only types from outside domain/.';
  if (!from.startsWith('connectors/') && to.startsWith('connectors/') && !OPEN_TO_JOBS.test(to))
    return 'Reach a connector only through connectors/contracts/ and connectors/registry.ts.';

  const [own, other] = [from, to].map((path) => posix.dirname(path).split('/'));
  const depth = own.findIndex((name, level) => name !== other[level]);
  if (depth < 0 || depth >= other.length) return undefined;
  const parent = own.slice(0, depth).join('/');
  if (parent === 'connectors') return other[depth] === 'contracts' ? undefined : 'A connector imports no other one.';
  const order = ORDER[parent]?.split(' ') ?? [];
  const unknown = [own[depth], other[depth]].find((name) => !order.includes(name));
  if (unknown) return `Give the folder ${unknown} its place in lint/layers.js.`;
  if (order.indexOf(other[depth]) < order.indexOf(own[depth])) return undefined;
  return `${own[depth]}/ may not import ${other[depth]}/. The order is: ${order.join(', ')}.`;
}

function create(context) {
  const from = relative(context.cwd, context.filename).replaceAll(sep, '/');
  function check({ source, importKind, exportKind }) {
    if (typeof source?.value !== 'string' || !source.value.startsWith('.')) return;
    const message = faultOf(from, posix.join(posix.dirname(from), source.value), (importKind ?? exportKind) === 'type');
    if (message) context.report({ node: source, message });
  }
  return {
    ImportDeclaration: check,
    ImportExpression: check,
    ExportNamedDeclaration: check,
    ExportAllDeclaration: check,
  };
}

export default { meta: { name: 'layers' }, rules: { 'one-way': { create } } };
